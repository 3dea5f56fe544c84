// The check for faults with which a run ends: `stepscope report --closing`.
#pragma once

#include <string>

namespace stepscope {

// Follows the folder sparingly until standard input brings a byte or ends. Then prints the main findings
// within a fifth of a second of processor time, and ends the process. It takes longer only to explain a NaN,
// or if that byte is kCommandFailed.
[[noreturn]] void run_closing_check(const std::string& capture_folder);

inline constexpr char kCommandFailed = '!';

}  // namespace stepscope
