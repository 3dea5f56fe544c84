#include "app/cli/run/closing_lines.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <optional>
#include <utility>

#include "app/cli/closing_check.h"
#include "app/cli/run/process.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

using Clock = std::chrono::steady_clock;

// The check limits its own work; this is for a disk or a machine that hangs.
constexpr auto kPatience = std::chrono::seconds(20);

// The child's status, or none if it had to be ended. Signals are blocked in this process.
std::optional<int> wait_unless_interrupted(pid_t child) {
  sigset_t awaited{};
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP}) sigaddset(&awaited, number);
  const timespec tick{.tv_sec = 0, .tv_nsec = 100'000'000};
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    const int number = sigtimedwait(&awaited, nullptr, &tick);
    if (number > 0 && number != SIGCHLD) break;
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) return status;
  }
  kill(child, SIGKILL);  // Not waited for: it may be stuck on the disk.
  return std::nullopt;
}

}  // namespace

ClosingLines::ClosingLines(const std::string& capture_path) : output_(memfd_create("findings", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!output_ || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const FileDescriptor its_input(ends[0]);
  input_ = FileDescriptor(ends[1]);
  const pid_t supervisor = getpid();
  try {
    // It keeps our blocked signals, so that it outlives a Ctrl-C that ends the command.
    checker_ = start_process({"/proc/self/exe", "report", "--closing", capture_path}, {}, [&] {
      die_with_parent(supervisor);
      dup2(its_input.get(), STDIN_FILENO);
      dup2(output_.get(), STDOUT_FILENO);
      dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    });
  } catch (const Error&) {
    input_ = FileDescriptor();
  }
}

ClosingLines::~ClosingLines() {
  if (checker_ != 0) kill(checker_, SIGKILL);
}

std::vector<std::string> ClosingLines::take(bool command_failed) {
  if (checker_ == 0) return {};
  const char word = command_failed ? kCommandFailed : '\n';
  [[maybe_unused]] const auto written = write(input_.get(), &word, 1);
  const std::optional<int> status = wait_unless_interrupted(std::exchange(checker_, 0));
  if (!status || !WIFEXITED(*status)) return {"the check for faults was cut short"};
  std::vector<std::string> lines;
  std::ifstream text("/proc/self/fd/" + std::to_string(output_.get()));
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

}  // namespace stepscope
