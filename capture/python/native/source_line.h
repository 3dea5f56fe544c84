#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stepscope::python {

// Code under these folders is not the user's. Call while nothing records.
void enable_source_lines(std::vector<std::string> folders);

// The innermost line of the user's own code on this thread, as an interned "path:line", or 0.
// Works without the GIL, which torch releases before it dispatches an operator.
std::uint32_t current_source_line();

}  // namespace stepscope::python
