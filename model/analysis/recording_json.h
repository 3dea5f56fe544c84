// The report's keys for how a process was recorded: pauses, cost, sampling and limits.
#pragma once

#include "model/analysis/json_values.h"
#include "model/store/snapshot.h"

namespace stepscope {

void add_recording_json(const Process& process, Json& report);
Json detail_reason_json(const Step& step);  // Null for a light step, and where it is not known.

}  // namespace stepscope
