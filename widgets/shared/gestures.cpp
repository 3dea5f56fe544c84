#include "widgets/shared/gestures.h"

#include <QApplication>
#include <QToolTip>
#include <QWheelEvent>

#include <cmath>

namespace stepscope {

WheelGesture wheel_gesture(const QWheelEvent& event) {
  constexpr double kZoomPerNotch = 1.3;
  constexpr double kPanPerNotchPx = 80;
  const QPointF notches = QPointF(event.angleDelta()) / QWheelEvent::DefaultDeltasPerStep;
  if (std::abs(notches.x()) > std::abs(notches.y())) return {.pan_px = -notches.x() * kPanPerNotchPx};
  if (event.modifiers().testFlag(Qt::ShiftModifier)) return {.pan_px = -notches.y() * kPanPerNotchPx};
  return {.zoom = std::pow(kZoomPerNotch, notches.y())};
}

bool Press::update(QPointF position) {
  dragging = dragging || (position - origin).manhattanLength() >= QApplication::startDragDistance() / 2.0;
  return dragging;
}

void show_hover_text(const QMouseEvent& event, const QString& html, QWidget* widget) {
  QToolTip::showText(event.globalPosition().toPoint() + QPoint(10, 0), html, widget);
}

}  // namespace stepscope
