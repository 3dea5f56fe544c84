#pragma once

#include <string>

namespace stepscope {

// Whether the newest summaries in a capture folder hold a loss or an applied gradient that is NaN or
// infinite. Decodes only those, however long the run. False if they cannot be read.
bool last_summaries_hold_non_finite(const std::string& capture_folder);

}  // namespace stepscope
