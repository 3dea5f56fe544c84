#include "app/cli/installation.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <ranges>
#include <string_view>
#include <vector>

#include "app/cli/run/process.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

bool is_executable_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

fs::path program_folder() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored).parent_path();
}

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_executable_file(name) ? std::optional(name) : std::nullopt;
  const char* search_path = std::getenv("PATH");
  for (const auto folder :
       std::string_view(search_path != nullptr ? search_path : "/bin:/usr/bin") | std::views::split(':')) {
    const fs::path path = fs::path(folder.begin(), folder.end()) / name;
    if (is_executable_file(path)) return path.string();
  }
  return std::nullopt;
}

std::optional<std::string> find_python() {
  const char* own = std::getenv("STEPSCOPE_OWN_PYTHON");  // From pip's launcher.
  for (const char* name : {own, "python", "python3"}) {
    if (name != nullptr && find_program(name)) return name;
  }
  return std::nullopt;
}

std::optional<std::string> python_path() {
  // In a build folder, in a wheel, and after `cmake --install`.
  for (const char* place : {"python/stepscope/_boot", "_boot", "lib/stepscope/python/stepscope/_boot"}) {
    const std::string boot = program_folder().parent_path() / place;
    if (std::error_code ignored; !fs::is_directory(boot, ignored)) continue;
    const char* inherited = std::getenv("PYTHONPATH");
    return inherited != nullptr && *inherited != '\0' ? boot + ":" + inherited : boot;
  }
  return std::nullopt;
}

void yield_to_copy_with_package(std::span<char* const> arguments) {
  const std::optional<std::string> python = find_python();
  if (python_path() || !python) return;
  int status = -1;
  const pid_t probe =
      start_process({*python, "-c", "import stepscope.__main__"}, {}, [] { close(STDERR_FILENO); });
  if (waitpid(probe, &status, 0) < 0 || status != 0) return;
  if (const char* path = std::getenv("PATH"); path != nullptr && !find_program("stepscope-viewer"))
    setenv("PATH", (std::string(path) + ':' + program_folder().string()).c_str(), 1);  // It may be beside us.
  std::vector<const char*> words{python->c_str(), "-m", "stepscope"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execvp(words.front(), const_cast<char* const*>(words.data()));
}

}  // namespace stepscope
