// What the wheel and the mouse mean, the same in every chart.
#pragma once

#include <QPointF>
#include <QString>

class QMouseEvent;
class QWheelEvent;
class QWidget;

namespace stepscope {

inline constexpr double kKeyZoomFactor = 1.5;

// The wheel zooms; with Shift, or turned sideways, it pans.
struct WheelGesture {
  double zoom = 1;    // Above 1 brings closer.
  double pan_px = 0;  // Positive moves the view to the right.
};

WheelGesture wheel_gesture(const QWheelEvent& event);

// Tells a click from a drag.
struct Press {
  QPointF origin;
  bool dragging = false;

  bool update(QPointF position);  // Returns `dragging`.
};

// Shows the tooltip beside the pointer at once, or hides it if empty.
void show_hover_text(const QMouseEvent& event, const QString& html, QWidget* widget);

}  // namespace stepscope
