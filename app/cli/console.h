#pragma once

#include <string_view>

namespace stepscope {

// Throws Error if stdout does not take it all.
void print_output(std::string_view text);

// One line on stderr. The message may quote untrusted text.
void print_error(std::string_view message);
void print_warning(std::string_view message);

}  // namespace stepscope
