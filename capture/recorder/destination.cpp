#include "capture/recorder/destination.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "capture/recorder/clock.h"
#include "model/format/host_name.h"
#include "model/format/size_limit.h"

namespace stepscope {
namespace {

std::string text_or_empty(const char* text) { return text ? text : ""; }
std::string from_environment(const char* name) { return text_or_empty(std::getenv(name)); }

std::string command_line(pid_t process) {
  std::ifstream file("/proc/" + std::to_string(process) + "/cmdline");
  std::string command(std::istreambuf_iterator<char>(file), {});
  if (!command.empty()) command.pop_back();
  std::ranges::replace(command, '\0', ' ');
  return command;
}

// That of a spawned Python process is the same boilerplate in every run; its parent's names the script.
std::string telling_command_line() {
  const std::string own = command_line(getpid());
  return own.ends_with(" --multiprocessing-fork") ? command_line(getppid()) : own;
}

template <typename Number>
Number number_from_environment(const char* name, Number otherwise) {
  const std::string text = from_environment(name);
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

std::optional<std::int32_t> rank_from_launcher() {
  const auto rank = number_from_environment<std::int32_t>("RANK", -1);
  return rank >= 0 ? std::optional(rank) : std::nullopt;
}

// A time namespace shifts the monotonic clock of the processes in it.
std::string clock_identity() {
  std::string boot;
  std::string offset;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::ifstream offsets("/proc/self/timens_offsets");
  for (std::string word; offsets >> word && word != "boottime";) offset += ' ' + word;
  return boot.empty() ? "" : boot + offset;
}

RecordingSettings settings_of(const ss_options& options) {
  RecordingSettings settings{
      .detail = options.detail_all || options.watch_nan ? DetailMode::All : DetailMode::Auto,
      .watch_nan = options.watch_nan};
  std::istringstream patterns(text_or_empty(options.snapshot_patterns));
  for (std::string pattern; std::getline(patterns, pattern);) settings.snapshot_patterns.push_back(pattern);
  if (options.snapshot_every > 0) settings.snapshot_every_steps = options.snapshot_every;
  return settings;
}

RecordingSettings settings_from_supervisor() {
  return settings_of(
      {.detail_all = from_environment("STEPSCOPE_DETAIL") == "all",
       .watch_nan = from_environment("STEPSCOPE_WATCH_NAN") == "1",
       .snapshot_patterns = std::getenv("STEPSCOPE_SNAPSHOT"),
       .snapshot_every = number_from_environment<std::int64_t>("STEPSCOPE_SNAPSHOT_EVERY", 0)});
}

}  // namespace

Destination::Destination(const ss_options& options) : capture_path(from_environment("STEPSCOPE_CAPTURE")) {
  if (!capture_path.empty()) {
    const std::string socket_folder = from_environment("STEPSCOPE_SOCKETS");
    if (!socket_folder.empty()) address = process_address(socket_folder);
    settings = settings_from_supervisor();
    max_bytes = parse_size_limit(from_environment("STEPSCOPE_MAX_SIZE"));
    return;
  }
  settings = settings_of(options);
  max_bytes = parse_size_limit(text_or_empty(options.max_size));
  address = text_or_empty(options.address);
  if (!address.empty()) check_listen_address(address);
  capture_path = create_capture_folder(text_or_empty(options.capture_path), program_invocation_short_name);
  if (address.empty()) {
    own_socket_folder_ = create_socket_folder();
    address = process_address(own_socket_folder_);
  }
  advertised_.emplace(capture_path, address);
}

Destination::~Destination() {
  std::error_code ignored;
  if (!own_socket_folder_.empty()) std::filesystem::remove_all(own_socket_folder_, ignored);
}

// Nodes may call the master by different names, but not by different ports.
std::string job_from_launcher() {
  const std::string port = from_environment("MASTER_PORT");
  return port.empty() ? "" : from_environment("TORCHELASTIC_RUN_ID") + ':' + port;
}

ProcessInfo describe_this_process(const char* torch_version, const RecordingSettings& settings) {
  const std::int64_t begin_ns = now_ns();
  const std::chrono::nanoseconds unix_time = std::chrono::system_clock::now().time_since_epoch();
  return {.host = host_name(),
          .command = telling_command_line(),
          .torch_version = torch_version,
          .pid = getpid(),
          .rank = rank_from_launcher(),
          .begin_ns = begin_ns,
          .wall_clock_ns = unix_time.count(),
          .detail = settings.detail,
          .watch_nan = settings.watch_nan,
          .world_size = std::max(0, number_from_environment<std::int32_t>("WORLD_SIZE", 0)),
          .job = job_from_launcher(),
          .clock = clock_identity()};
}

}  // namespace stepscope
