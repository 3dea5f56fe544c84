#include "app/cli/console.h"

#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include "model/analysis/printable.h"
#include "model/format/error.h"

namespace stepscope {

void print_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw Error("cannot write the output: " + std::generic_category().message(errno) + "; send it elsewhere");
}

void print_error(std::string_view message) {
  std::fprintf(stderr, "stepscope: %s\n", printable(message).c_str());
}

void print_warning(std::string_view message) { print_error("warning: " + std::string(message)); }

}  // namespace stepscope
