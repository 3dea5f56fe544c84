// What `stepscope report` prints. Both depend only on the records, not on the order in which details came.
#pragma once

#include <string>

#include "model/store/snapshot.h"

namespace stepscope {

// The keys are listed in docs/commands.md.
std::string report_json(const Snapshot& snapshot);

std::string report_text(const Snapshot& snapshot);

}  // namespace stepscope
