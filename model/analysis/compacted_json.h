// The compacted steps of a process, in the JSON report.
#pragma once

#include "model/analysis/json_values.h"
#include "model/store/snapshot.h"

namespace stepscope {

// "compacted_steps", "compacted_history" and "forgotten_records".
void add_compacted_json(const Process& process, Json& report);

// One entry for each run of compacted steps. The buckets of thousands of parameters would swamp the report.
Json compacted_gradients_json(const History& history, ParameterId parameter);

}  // namespace stepscope
