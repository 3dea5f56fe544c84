#include "app/cli/viewer_program.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "model/format/error.h"

namespace stepscope {

std::string viewer_path() {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  std::string path = (folder / "stepscope-viewer").string();
  if (folder.empty() || access(path.c_str(), X_OK) != 0) {
    throw Error("the viewer is not installed at " + path +
                "; build it with -DSTEPSCOPE_VIEWER=ON, or use `stepscope report`");
  }
  return path;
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
