// Small pieces of painting that several views share.
#pragma once

#include <QColor>
#include <QRect>
#include <QString>

class QPainter;

namespace stepscope {

// Centres why a view is empty, with how to fill it underneath. Both are plain text. Paints no background.
void paint_empty_message(QPainter& painter, const QRect& area, const QString& reason, const QString& remedy);

// A one-line label on a rounded plate, centred on a point but kept within the bounds.
QRectF badge_area(const QPainter& painter, const QString& text, QPointF centre, const QRectF& bounds);
void paint_badge(QPainter& painter, const QRectF& area, const QString& text, const QColor& fill,
                 const QColor& ink);

// A filled triangle that points along `direction`, whose length is its size.
void paint_arrow_head(QPainter& painter, QPointF tip, QPointF direction, const QColor& colour);

// The area with its sides on whole device pixels, and at least one wide, so that neighbours tile exactly.
QRectF snapped(const QPainter& painter, const QRectF& area);

QColor with_alpha(QColor colour, float alpha);
QColor blend(const QColor& from, const QColor& to, float share_of_to);

}  // namespace stepscope
