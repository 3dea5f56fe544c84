#pragma once

#include <string>
#include <vector>

#include "model/export/output_file.h"
#include "model/sources/source.h"

namespace stepscope {

// Writes the frames of `source` (for a live run, those so far) as one file. Returns the damage met on the
// way. Throws Error. When stopped, leaves no file.
std::vector<Repair> pack_capture(const std::string& source, const std::string& output_path,
                                 Overwrite overwrite, const ReadOptions& options = {});

}  // namespace stepscope
