// What a click on a collective selects: its operator in a detailed step, and otherwise its time.
#pragma once

#include <algorithm>

#include "model/analysis/ranks/matching.h"
#include "widgets/shared/session.h"

namespace stepscope {

inline Selection subject_of_call(const Process& process, const Collective& call) {
  if (const auto view = span_of(process, call)) return {.process = process.stream, .span = view->span.ref()};
  return {.process = process.stream,
          .step = step_of_call(process, call.begin_ns),
          .range = TimeRange{clamp_time(call.begin_ns), clamp_time(std::max(call.begin_ns, call.end_ns))}};
}

}  // namespace stepscope
