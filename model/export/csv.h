// One row a span, in time order. The columns are listed in docs/commands.md.
#pragma once

#include <string>
#include <string_view>

#include "model/export/output_file.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Commits the file. Throws Error.
void export_csv(const Snapshot& snapshot, OutputFile& file);

// Untrusted text as a field that stays on its line and that no spreadsheet takes for a formula.
std::string csv_field(std::string_view text);

}  // namespace stepscope
