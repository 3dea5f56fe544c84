// The window is a separate program, so that this one runs where Qt is not installed.
#pragma once

#include <string>
#include <vector>

namespace stepscope {

// The `stepscope-viewer` beside this program, or else on PATH. Throws Error if it is missing.
std::string viewer_path();

// Whether the environment names somewhere for a window to go.
bool has_display();

// A path that the viewer cannot mistake for an option.
inline std::string as_operand(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

// Replaces this process with the viewer. Throws Error if it cannot.
[[noreturn]] void exec_viewer(std::vector<std::string> arguments);

}  // namespace stepscope
