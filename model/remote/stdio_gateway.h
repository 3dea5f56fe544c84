// A gateway on standard input and output: the far end of `stepscope ssh://HOST`.
#pragma once

#include <string>

namespace stepscope {

// Until the viewer goes.
void serve_over_stdio(const std::string& capture_path);

}  // namespace stepscope
