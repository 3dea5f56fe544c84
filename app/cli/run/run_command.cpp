#include "app/cli/run/run_command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <utility>

#include "app/cli/installation.h"
#include "app/cli/run/closing_lines.h"
#include "app/cli/run/network_service.h"
#include "app/cli/run/process.h"
#include "app/cli/run/run_options.h"
#include "app/cli/run/signal_relay.h"
#include "app/cli/run/viewer_process.h"
#include "app/cli/viewer_program.h"
#include "capture/publish/background_thread.h"
#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "model/format/user_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kDiskPatience{5};  // One that hangs must not keep the exit code back.

void say(const std::string& line) { std::fputs(("stepscope: " + line + "\n").c_str(), stderr); }

// So that a suggested command can be pasted.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-+:@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

// Leaves nothing behind but a capture with something in it.
struct RunFolders {
  std::string capture;
  std::string sockets;
  bool is_joined = false;  // Another node may be about to write to it.

  RunFolders() = default;
  RunFolders(const RunFolders&) = delete;
  RunFolders& operator=(const RunFolders&) = delete;
  ~RunFolders() {
    std::error_code ignored;
    if (!sockets.empty()) fs::remove_all(sockets, ignored);
    if (!capture.empty() && !is_joined)
      wait_at_most(kDiskPatience, [path = capture] { rmdir(path.c_str()); });
  }
};

pid_t start_command(const RunOptions& options, const RunFolders& folders, const SignalRelay& signals) {
  std::map<std::string, std::string> variables = {{"STEPSCOPE_CAPTURE", folders.capture},
                                                  {"STEPSCOPE_SOCKETS", folders.sockets},
                                                  {"STEPSCOPE_DETAIL", options.detail},
                                                  {"STEPSCOPE_WATCH_NAN", options.watch_nan ? "1" : "0"},
                                                  {"STEPSCOPE_SNAPSHOT", options.snapshot_patterns},
                                                  {"STEPSCOPE_SNAPSHOT_EVERY", options.snapshot_every},
                                                  {"STEPSCOPE_MAX_SIZE", options.max_size}};
  if (const auto search = python_path()) {
    variables["PYTHONPATH"] = *search;
  } else {
    say(kNoPythonPackage);
  }
  const pid_t supervisor = getpid();
  return start_process(options.command, variables, [&] {
    die_with_parent(supervisor);  // The only way to pass on a SIGKILL.
    signals.restore_in_child();
  });
}

// The command is running by now, so a window that fails is only worth a line.
std::optional<ViewerProcess> open_window(const std::string& capture_path, const SignalRelay& signals) {
  try {
    return ViewerProcess(capture_path, signals);
  } catch (const std::exception& error) {
    say(std::string("recording without a window: ") + error.what());
    return std::nullopt;
  }
}

// Serves viewers for as long as the command runs, and returns its status from waitpid.
int supervise(const RunOptions& options, const RunFolders& folders, const SignalRelay& signals,
              NetworkService* network) {
  const std::string address = options.address.empty() ? directory_address(folders.sockets) : options.address;
  const RunDirectory directory(address, folders.sockets, folders.capture);
  const AdvertisedAddress advertised(folders.capture, address, options.join);
  say("recording to " + folders.capture);
  say("live at " + address);
  if (network != nullptr) {
    network->start(folders.capture);
    say("and, for the allowed keys, at " + network->public_address());
  }
  note_program();

  const pid_t child = start_command(options, folders, signals);
  std::optional<ViewerProcess> viewer;
  if (options.gui && has_display()) viewer = open_window(folders.capture, signals);
  return signals.relay_until_exit(child, [&] {
    if (const auto failure = viewer ? viewer->take_failure() : std::nullopt) {
      say("the window ended with " + *failure + "; to open it again: stepscope " +
          shell_word(folders.capture));
    }
  });
}

void say_outcome(const std::string& capture_path, ClosingLines& findings, int status) {
  const auto answer = std::make_shared<std::promise<std::pair<bool, std::error_code>>>();
  auto answered = answer->get_future();
  wait_at_most(kDiskPatience, [answer, capture_path] {
    std::error_code error;
    const bool is_empty = fs::is_empty(capture_path, error);
    answer->set_value({is_empty, error});
  });
  const auto [is_empty, error] = answered.wait_for(std::chrono::seconds(0)) == std::future_status::ready
                                     ? answered.get()
                                     : std::pair(false, std::make_error_code(std::errc::timed_out));
  if (is_empty) {
    say("nothing was recorded: recording starts when the command imports torch or uses stepscope/capture.h");
  } else if (error) {
    say("the capture " + capture_path + " can no longer be read: " + error.message());
  } else {
    const bool failed = WIFEXITED(status) && WEXITSTATUS(status) != 0;
    for (const std::string& line : findings.take(failed)) say(line);
    say("the capture is in " + capture_path);
    say("  to open it:   stepscope " + shell_word(capture_path));
    say("  for a report: stepscope report " + shell_word(capture_path));
  }
}

int record(const RunOptions& options) {
  if (!options.address.empty()) check_listen_address(options.address);
  const SignalRelay signals;
  RunFolders folders;
  auto network =
      options.tcp_address.empty() ? nullptr : std::make_shared<NetworkService>(options.tcp_address);
  folders.is_joined = options.join;
  folders.capture = options.join ? join_capture_folder(options.capture_path)
                                 : create_capture_folder(options.capture_path, options.name_hint);
  folders.sockets = create_socket_folder();
  ClosingLines findings(folders.capture);
  const int status = supervise(options, folders, signals, network.get());
  say_outcome(folders.capture, findings, status);
  // It reads the capture's disk, which may have hung.
  if (network)
    wait_at_most(NetworkService::kLongestLinger + kDiskPatience,
                 [last = std::move(network)]() mutable { last.reset(); });
  return status;
}

}  // namespace

int run_command(std::span<char* const> arguments) {
  const RunOptions options = parse_run_options(arguments);
  if (options.help) {
    std::fwrite(run_usage().data(), 1, run_usage().size(), stdout);
    return 0;
  }
  return exit_like(record(options));
}

}  // namespace stepscope
