// The JSON report's keys on a process's place in a distributed job. Private to the report.
#pragma once

#include "model/analysis/json_values.h"
#include "model/store/snapshot.h"

namespace stepscope {

void add_distributed_json(const Snapshot& snapshot, const Process& process, Json& entry);
Json placement_json(const Process& process,
                    ParameterId parameter);  // At its latest reading. Null without one.

}  // namespace stepscope
