// The process and the detailed step that a command works on. These throw Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/store/snapshot.h"

namespace stepscope {

// Without a rank, the first.
const Process& choose_process(const Snapshot& snapshot, const std::string& source,
                              std::optional<std::int32_t> rank);

// For any other step, the error names the nearest detailed one.
const Step& detailed_step(const History& history, std::int64_t number);

// Returns whether it had to.
bool warn_if_partial(const Process& process, std::int64_t step);

// Throws Error if none of its operators are left in the capture.
void refuse_if_evicted(const Process& process, std::int64_t step);

}  // namespace stepscope
