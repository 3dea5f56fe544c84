// Reads a snapshot as a view would, so that what the store made of odd records is exercised too.
#pragma once

#include <cstdlib>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline void look_at(const Snapshot& snapshot) {
  constexpr std::int64_t kPixels = 100;
  for (const auto& process : snapshot.processes) {
    const TimeRange time = process->time;
    require(time.begin_ns <= time.end_ns);
    for (const Coverage& part : process->coverage(time)) require(part.time.begin_ns <= part.time.end_ns);
    process->history.nearest_detailed_step(process->history.step_holding(time.end_ns));
    for (const auto& [key, lane] : process->lanes) {
      std::vector<LaneCell> cells;
      lane.query(time, 1 + ((time.end_ns - time.begin_ns) / kPixels), cells);
      lane.for_each(kAllTime, [&](const SpanView& view) {
        require(view.span.begin_ns <= view.span.end_ns);
        process->span_name(view.span);
        return true;
      });
    }
  }
}

}  // namespace stepscope
