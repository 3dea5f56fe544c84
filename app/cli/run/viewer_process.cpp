#include "app/cli/run/viewer_process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "app/cli/run/process.h"
#include "app/cli/viewer_program.h"

namespace stepscope {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    descriptors.push_back(std::stoi(entry.path().filename().string()));
  }
  return descriptors;
}

}  // namespace

ViewerProcess::ViewerProcess(const std::string& capture_path, const SignalRelay& signals) {
  // Whoever reads a pipe that we inherited would otherwise wait until the window is closed.
  const std::vector<int> inherited = open_descriptors();
  pid_ = start_process({viewer_path(), capture_path}, {}, [&] {
    setsid();
    for (const int descriptor : inherited) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    const int nowhere = open("/dev/null", O_RDWR);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
    if (nowhere > STDERR_FILENO) close(nowhere);
    signals.restore_in_child();
  });
}

std::optional<std::string> ViewerProcess::take_failure() {
  int status = 0;
  if (pid_ < 0 || waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  pid_ = -1;
  return status == 0 ? std::nullopt : std::optional(describe_exit(status));
}

}  // namespace stepscope
