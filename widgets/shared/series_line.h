#pragma once

#include <QColor>

#include <functional>
#include <span>

#include "widgets/shared/step_axis.h"

class QPainter;

namespace stepscope {

struct LineStyle {
  QColor colour;
  double width_px = 1.4;
  bool dots = true;  // On every point, where there is room.
};

// Draws a reduced series with every minimum and maximum. The line breaks at a bucket that has only marks, and
// crosses one that has nothing, as between values that are logged every tenth step. Usable on any thread.
void paint_series_line(QPainter& painter, const StepAxis& axis, const StepBuckets& buckets,
                       std::span<const Extent> extents, const std::function<double(double)>& y_of,
                       const LineStyle& style);

}  // namespace stepscope
