// What the reports say of work that had not ended. Private to the report.
#pragma once

#include <string>

#include "model/analysis/json_values.h"
#include "model/store/snapshot.h"

namespace stepscope {

Json open_json(const Process& process);

// Each is whole lines, and empty when there is nothing to say.
std::string open_text(const Process& process);
std::string ending_text(const Snapshot& snapshot);  // Ctrl-C, and where processes seem to hang.

}  // namespace stepscope
