// The part of `stepscope report` that compares the ranks of each job.
#pragma once

#include <string>

#include "model/analysis/json_values.h"
#include "model/store/snapshot.h"

namespace stepscope {

Json jobs_json(const Snapshot& snapshot);
std::string jobs_text(const Snapshot& snapshot);  // Empty without a job.

}  // namespace stepscope
