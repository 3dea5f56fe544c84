#include "widgets/shared/painting.h"

#include <QApplication>
#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/shared/theme.h"

namespace stepscope {

void paint_empty_message(QPainter& painter, const QRect& area, const QString& reason, const QString& remedy) {
  constexpr int kFlags = Qt::AlignHCenter | Qt::AlignTop | Qt::TextWordWrap;
  constexpr int kMaxWidth = 460;
  constexpr int kGap = 4;
  const int width = std::clamp(area.width() - 24, 1, kMaxWidth);
  const QRect column(area.center().x() - (width / 2), 0, width, area.height());
  const QFont plain = QApplication::font();
  QFont bold = plain;
  bold.setWeight(QFont::DemiBold);
  const int reason_height = QFontMetrics(bold).boundingRect(column, kFlags, reason).height();
  const int remedy_height = QFontMetrics(plain).boundingRect(column, kFlags, remedy).height();
  const int top = area.top() + std::max(0, (area.height() - reason_height - kGap - remedy_height) / 2);

  painter.save();
  painter.setFont(bold);
  painter.setPen(theme().text);
  painter.drawText(column.translated(0, top), kFlags, reason);
  painter.setFont(plain);
  painter.setPen(theme().muted_text);
  painter.drawText(column.translated(0, top + reason_height + kGap), kFlags, remedy);
  painter.restore();
}

QRectF badge_area(const QPainter& painter, const QString& text, QPointF centre, const QRectF& bounds) {
  const QFontMetrics metrics = painter.fontMetrics();
  const double width = std::min<double>(metrics.horizontalAdvance(text) + 12, bounds.width());
  const double height = metrics.height() + 2;
  const double left = std::max(bounds.left(), std::min(centre.x() - (width / 2), bounds.right() - width));
  const double top = std::max(bounds.top(), std::min(centre.y() - (height / 2), bounds.bottom() - height));
  return {std::floor(left), std::floor(top), width, height};
}

void paint_badge(QPainter& painter, const QRectF& area, const QString& text, const QColor& fill,
                 const QColor& ink) {
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(fill);
  painter.drawRoundedRect(area, 3, 3);
  painter.setPen(ink);
  painter.drawText(
      area, Qt::AlignCenter,
      painter.fontMetrics().elidedText(text, Qt::ElideMiddle, static_cast<int>(area.width()) - 8));
  painter.restore();
}

void paint_arrow_head(QPainter& painter, QPointF tip, QPointF direction, const QColor& colour) {
  const QPointF side = QPointF(-direction.y(), direction.x()) * 0.7;
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(colour);
  painter.drawPolygon(QPolygonF{tip, tip - direction + side, tip - direction - side});
  painter.restore();
}

QRectF snapped(const QPainter& painter, const QRectF& area) {
  const double ratio = painter.device()->devicePixelRatio();
  const double left = std::round(area.left() * ratio);
  const double right = std::max(left + 1, std::round(area.right() * ratio));
  return {left / ratio, area.top(), (right - left) / ratio, area.height()};
}

QColor with_alpha(QColor colour, float alpha) {
  colour.setAlphaF(alpha);
  return colour;
}

QColor blend(const QColor& from, const QColor& to, float share_of_to) {
  return QColor::fromRgbF(std::lerp(from.redF(), to.redF(), share_of_to),
                          std::lerp(from.greenF(), to.greenF(), share_of_to),
                          std::lerp(from.blueF(), to.blueF(), share_of_to));
}

}  // namespace stepscope
