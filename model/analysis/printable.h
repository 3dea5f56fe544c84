#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Untrusted text as one line of valid UTF-8 that a terminal will only display: the bytes of control
// characters, of those that reorder text, and of invalid sequences are written as `\x1b`.
std::string printable(std::string_view text);

}  // namespace stepscope
