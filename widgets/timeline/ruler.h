// Round times along the axis, labelled so that they can be told apart at any zoom.
#pragma once

#include <QString>

#include <vector>

#include "widgets/timeline/time_axis.h"

namespace stepscope {

// Every digit that is not a trailing zero: "345.678 ms", "1 h 2 min 3.000000004 s".
QString exact_time_text(std::int64_t time_ns);

struct RulerTick {
  std::int64_t time_ns = 0;
  QString label;  // "1.5 s", or "+200 ns" from the base.
};

struct Ruler {
  QString base;  // Empty when the labels count from the origin.
  std::vector<RulerTick> ticks;
};

Ruler ruler_for(const TimeAxis& axis, std::int64_t origin_ns);

}  // namespace stepscope
