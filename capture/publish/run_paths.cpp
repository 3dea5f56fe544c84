#include "capture/publish/run_paths.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <memory>
#include <utility>

#include "capture/publish/background_thread.h"
#include "model/format/address.h"
#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kProcessSocketPrefix = "process-";
// Leaves room for a process's socket within the 107 bytes of a socket path.
constexpr std::size_t kMaxSocketFolderBytes = 80;
constexpr std::size_t kMaxStemBytes = 64;
constexpr std::chrono::seconds kDiskPatience{3};  // One that hangs must not hold up the exit.

// "runs/train.py" gives "train-20260131-142501".
std::string new_capture_stem(const std::string& name_hint) {
  std::string stem = fs::path(name_hint).stem().string().substr(0, kMaxStemBytes);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '-'; }, '_');
  if (stem.empty() || stem.front() == '-') stem = "run" + stem;

  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "-%Y%m%d-%H%M%S", &local);
  return stem + time.data();
}

// False if something of that name exists.
bool create_private_folder(const std::string& path) {
  if (::mkdir(path.c_str(), S_IRWXU) == 0) return true;
  if (errno == EEXIST) return false;
  const std::string cause = errno_text();
  throw Error("cannot create the capture " + path + ": " + cause + "; choose another place");
}

std::string create_unnamed_capture_folder(const std::string& name_hint) {
  const std::string stem = new_capture_stem(name_hint);
  for (int attempt = 1;; ++attempt) {
    std::string path = stem + (attempt == 1 ? "" : "-" + std::to_string(attempt)) + ".stepscope";
    if (create_private_folder(path)) return path;
  }
}

}  // namespace

std::string create_capture_folder(const std::string& path, const std::string& name_hint) {
  if (!path.empty() && !create_private_folder(path)) {
    throw Error(path + " already exists; choose another name for the capture, or remove it first");
  }
  const std::string created = path.empty() ? create_unnamed_capture_folder(name_hint) : path;
  std::error_code error;
  std::string absolute = fs::canonical(created, error);
  if (error)
    throw Error("cannot use the capture " + created + ": " + error.message() + "; choose another place");
  return absolute;
}

std::string join_capture_folder(const std::string& path) {
  create_private_folder(path);
  std::error_code error;
  bool is_empty = true;
  bool is_capture = false;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    is_empty = false;
    is_capture = is_capture || name.ends_with(".frames") || name.starts_with(kAddressNoteName);
  }
  if (error == std::errc::not_a_directory || (!error && !is_empty && !is_capture))
    throw Error(path + " exists and is not a capture folder; choose another name for the capture");
  std::string absolute = error ? "" : fs::canonical(path, error).string();
  if (error)
    throw Error("cannot join the capture " + path + ": " + error.message() + "; choose another place");
  struct stat status{};
  if (::stat(absolute.c_str(), &status) != 0 || status.st_uid != ::geteuid())
    throw Error(path + " belongs to another user; choose another name for the capture");
  ::chmod(absolute.c_str(), S_IRWXU);  // The job's script may have made it.
  return absolute;
}

std::string create_socket_folder() {
  const std::array<const char*, 3> parents{std::getenv("TMPDIR"), "/tmp", std::getenv("XDG_RUNTIME_DIR")};
  for (const char* parent : parents) {
    if (parent == nullptr || parent[0] != '/') continue;
    std::string folder = fs::path(parent) / "stepscope-XXXXXX";
    if (folder.size() <= kMaxSocketFolderBytes && ::mkdtemp(folder.data()) != nullptr) return folder;
  }
  throw Error("cannot create a folder for sockets; set TMPDIR to a writable folder with a short path");
}

std::string process_address(const std::string& socket_folder) {
  return std::string(kIpcScheme) + socket_folder + "/" + std::string(kProcessSocketPrefix) +
         to_hex(random_stream_id());
}

std::vector<std::string> list_process_addresses(const std::string& socket_folder) {
  std::vector<std::string> addresses;
  std::error_code error;
  for (fs::directory_iterator entry(socket_folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(kProcessSocketPrefix)) {
      addresses.push_back(std::string(kIpcScheme) + entry->path().string());
    }
  }
  std::ranges::sort(addresses);
  return addresses;
}

std::string directory_address(const std::string& socket_folder) {
  return std::string(kIpcScheme) + socket_folder + "/run";
}

void check_listen_address(const std::string& address) { require_free_address(address); }

AdvertisedAddress::AdvertisedAddress(const std::string& capture_path, const std::string& address,
                                     bool is_one_of_several)
    : note_path_(fs::absolute(capture_path) / (is_one_of_several
                                                   ? std::string(kNodeNotePrefix) + to_hex(random_stream_id())
                                                   : std::string(kAddressNoteName))),
      run_note_(capture_path) {
  const std::string line = std::string(kIpcScheme) + socket_path(address) + "\n";
  // Renamed into place, so that a reader never sees half an address.
  const std::string draft_path = note_path_ + ".part";
  FileDescriptor draft(::open(draft_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (draft && is_one_of_several) ::flock(draft.get(), LOCK_EX | LOCK_NB);
  if (!draft || ::write(draft.get(), line.data(), line.size()) != std::ssize(line) ||
      std::rename(draft_path.c_str(), note_path_.c_str()) != 0) {
    const std::string cause = errno_text();
    ::unlink(draft_path.c_str());
    throw Error("cannot write the capture " + capture_path + ": " + cause + "; choose another place");
  }
  if (is_one_of_several) locked_note_ = std::move(draft);
}

AdvertisedAddress::~AdvertisedAddress() {
  wait_at_most(kDiskPatience,
               [note = std::make_shared<FileDescriptor>(std::move(locked_note_)), path = note_path_] {
                 *note = {};  // First, or NFS would keep the file under another name.
                 ::unlink(path.c_str());
               });
}

}  // namespace stepscope
