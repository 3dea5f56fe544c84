// Findings as the reports and the end of a run write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/analysis/findings/finding.h"
#include "model/store/snapshot.h"

namespace stepscope {

std::string_view severity_key(Severity severity);  // "warning"

bool has_warning_or_error(const Diagnosis& diagnosis);

// Each finding in full, then what was not checked, wrapped for a terminal.
std::string findings_text(const Snapshot& snapshot, const Diagnosis& diagnosis);

// How much of the source a snapshot holds. With EveryStep, some of their operators are lacking.
enum class Extent : std::uint8_t { Start, EveryStep, Whole };

// The first few warnings and errors, a line or two each; or one line that says there are none.
std::string findings_in_brief(const Snapshot& snapshot, const Diagnosis& diagnosis, Extent extent);

}  // namespace stepscope
