// Small pieces of painting that several views share.
#pragma once

#include <QColor>
#include <QRect>
#include <QString>

class QPainter;

namespace stepscope {

// Centres why a view is empty, with how to fill it underneath. Both are plain text. Paints no background.
void paint_empty_message(QPainter& painter, const QRect& area, const QString& reason, const QString& remedy);

// Diagonal lines: nothing is known here.
void paint_hatching(QPainter& painter, const QRectF& area, const QColor& colour);

QColor with_alpha(QColor colour, float alpha);
QColor blend(const QColor& from, const QColor& to, float share_of_to);

}  // namespace stepscope
