#pragma once

#include <string>

namespace stepscope {

// Writes one line to stderr, unless the same one was written before.
void warn_once(const std::string& message);

}  // namespace stepscope
