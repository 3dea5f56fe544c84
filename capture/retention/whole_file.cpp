#include "capture/retention/whole_file.h"

#include <fcntl.h>

#include <chrono>
#include <cstdio>
#include <filesystem>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDraftEnding = ".draft";
constexpr std::chrono::minutes kAbandonedAfter{10};

bool write_all(const FileDescriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

[[noreturn]] void fail(const std::string& path, const std::string& cause) {
  throw Error("cannot keep the capture under its size limit: " + path + ": " + cause +
              "; record to a writable disk with room");
}

}  // namespace

StreamFile write_whole_file(const std::string& folder, const std::string& name,
                            const std::vector<std::string_view>& parts) {
  StreamFile written{.path = folder + "/" + name, .written_at = std::chrono::system_clock::now()};
  const std::string draft = folder + "/" + to_hex(random_stream_id()) + kDraftEnding;
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  bool is_good = static_cast<bool>(file);
  for (const std::string_view part : parts) {
    is_good = is_good && write_all(file, part);
    written.bytes += part.size();
  }
  if (!is_good || ::fdatasync(file.get()) != 0 || std::rename(draft.c_str(), written.path.c_str()) != 0) {
    const std::string cause = errno_text();
    ::unlink(draft.c_str());
    fail(written.path, cause);
  }
  // The new name must last before the caller removes what it replaces.
  ::fsync(FileDescriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
  return written;
}

void remove_abandoned_drafts(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != kDraftEnding) continue;
    const fs::file_time_type written_at = entry->last_write_time(error);
    if (!error && written_at + kAbandonedAfter < fs::file_time_type::clock::now()) fs::remove(*entry, error);
  }
}

void remove_file(const StreamFile& file) {
  if (::unlink(file.path.c_str()) != 0 && errno != ENOENT) fail(file.path, errno_text());
}

}  // namespace stepscope
