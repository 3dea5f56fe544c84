#include "model/sources/joined_nodes.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <thread>
#include <vector>

#include "model/format/address.h"
#include "model/format/capture_layout.h"
#include "model/format/file_descriptor.h"
#include "model/sources/capture_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPollInterval{30};
constexpr std::chrono::seconds kFolderInterval{1};

std::vector<std::string> running_node_addresses(const std::string& folder) {
  std::vector<std::string> addresses;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kNodeNotePrefix) || !entry->is_regular_file(error))
      continue;
    const FileDescriptor note(::open(entry->path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!note || ::flock(note.get(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) continue;
    std::array<char, 256> bytes{};
    const std::string text(bytes.data(),
                           std::max<ssize_t>(0, ::read(note.get(), bytes.data(), bytes.size())));
    addresses.push_back(text.substr(0, text.find('\n')));
  }
  std::ranges::sort(addresses);
  return addresses;
}

}  // namespace

bool has_running_node(const std::string& folder) { return !running_node_addresses(folder).empty(); }

std::optional<std::string> local_node_address(const std::string& folder) {
  for (const std::string& address : running_node_addresses(folder)) {
    std::error_code error;
    if (address.starts_with(kIpcScheme) && fs::is_socket(address.substr(kIpcScheme.size()), error))
      return address;
  }
  return std::nullopt;
}

bool follow_nodes_through_folder(const std::string& folder, Reading& reading) {
  if (!has_running_node(folder)) return false;
  reading.progress.state = SourceState::Live;
  do {
    read_capture_folder(folder, reading);
    const auto due = std::chrono::steady_clock::now() + kFolderInterval;
    for (; std::chrono::steady_clock::now() < due; std::this_thread::sleep_for(kPollInterval))
      reading.check_in();
  } while (!running_node_addresses(folder).empty());
  read_capture_folder(folder, reading);
  return true;
}

}  // namespace stepscope
