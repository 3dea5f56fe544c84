#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/format/stream_files.h"

namespace stepscope {

// Readers, and whoever comes after a crash, find the old file or all of the new one. Throws Error.
StreamFile write_whole_file(const std::string& folder, const std::string& name,
                            const std::vector<std::string_view>& parts);

// What processes that were killed during the above have left.
void remove_abandoned_drafts(const std::string& folder);

// Throws Error, unless it is gone already.
void remove_file(const StreamFile& file);

}  // namespace stepscope
