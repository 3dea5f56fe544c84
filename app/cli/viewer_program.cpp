#include "app/cli/viewer_program.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "app/cli/installation.h"
#include "model/format/error.h"

namespace stepscope {

std::string viewer_path() {
  const std::string name = "stepscope-viewer";
  if (const auto beside = find_program(program_folder() / name)) return *beside;
  if (const auto elsewhere = find_program(name)) return *elsewhere;
  throw Error(name + " is not installed in " + program_folder().string() +
              " or on PATH; install it, or use `stepscope report`");
}

bool has_display() {
  return std::ranges::any_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                             [](const char* name) {
                               const char* value = std::getenv(name);
                               return value != nullptr && *value != '\0';
                             });
}

void exec_viewer(std::vector<std::string> arguments) {
  std::string path = viewer_path();
  std::vector<char*> words{path.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  execv(path.c_str(), words.data());
  const std::string cause = std::generic_category().message(errno);
  throw Error("cannot start " + path + ": " + cause + "; build or install it again");
}

}  // namespace stepscope
