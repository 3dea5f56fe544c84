// Time across the timeline. Times are subtracted as integers first, so nanoseconds stay exact after days.
#pragma once

#include <QRectF>

#include <algorithm>
#include <cmath>

#include "model/store/time_range.h"

namespace stepscope {

struct TimeAxis {
  TimeRange view{0, 1};
  double left_px = 0;
  double width_px = 1;

  double right_px() const { return left_px + width_px; }
  double ns_per_px() const { return static_cast<double>(view.duration_ns()) / width_px; }
  std::int64_t ns_in(double distance_px) const {
    return std::llround(std::clamp(distance_px * ns_per_px(), -1e18, 1e18));
  }
  double width_of(TimeRange time) const { return static_cast<double>(time.duration_ns()) / ns_per_px(); }
  double x_of(std::int64_t time_ns) const { return left_px + width_of({view.begin_ns, time_ns}); }
  std::int64_t time_at(double x) const { return view.begin_ns + ns_in(x - left_px); }

  // Cut to the view, since Qt cannot draw at huge coordinates.
  QRectF area_of(TimeRange time, double top, double height) const {
    const double left = std::clamp(x_of(time.begin_ns), left_px, right_px());
    return {left, top, std::clamp(x_of(time.end_ns), left, right_px()) - left, height};
  }
};

}  // namespace stepscope
