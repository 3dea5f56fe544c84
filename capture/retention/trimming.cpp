#include "capture/retention/trimming.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>

#include "capture/retention/compaction.h"
#include "capture/retention/detail_eviction.h"
#include "capture/retention/whole_file.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

constexpr const char* kLockName = "/trimming-lock";
constexpr std::chrono::milliseconds kLockInterval{2};
constexpr int kMostLockAttempts = 1500;
// Locks may not reach across nodes, so a writer is also known by its writing.
constexpr std::chrono::seconds kSilenceOfEnded{10};

// One trimmer at a time, so that none overwrites another's Evicted frame. A holder that was stopped must not
// hold up the others, and some file systems have no locks: then the worst is evicted detail reported as lost.
class FolderLock {
 public:
  FolderLock(const std::string& folder, std::stop_token stop)
      : file_(::open((folder + kLockName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    for (int attempt = 0; attempt < kMostLockAttempts && !stop.stop_requested(); ++attempt) {
      if (::flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
      std::this_thread::sleep_for(kLockInterval);
    }
  }
  ~FolderLock() { ::flock(file_.get(), LOCK_UN); }  // Closing would not do if training has forked meanwhile.
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  FileDescriptor file_;
};

bool may_have_writer(const StreamFiles& files) {
  if (files.summaries.empty()) return false;
  const StreamFile& last = files.summaries.back();
  if (std::chrono::system_clock::now() - last.written_at < kSilenceOfEnded) return true;
  const FileDescriptor file(::open(last.path.c_str(), O_RDONLY | O_CLOEXEC));
  if (::flock(file.get(), LOCK_SH | LOCK_NB) != 0) return true;
  ::flock(file.get(), LOCK_UN);
  return false;
}

class StreamTrimmer {
 public:
  explicit StreamTrimmer(StreamOnDisk stream) : stream_(std::move(stream)), bytes_(stream_.files.bytes()) {}
  StreamTrimmer(const StreamTrimmer&) = delete;
  StreamTrimmer& operator=(const StreamTrimmer&) = delete;

  std::uint64_t bytes() const { return bytes_; }

  // False if nothing more can go.
  bool evict_something() {
    const bool has_evicted = evict_in_order();
    bytes_ = stream_.files.bytes();
    return has_evicted;
  }

 private:
  // Detail goes first, until the steps take half of the room: recent detail is worth more than old steps.
  bool evict_in_order() {
    StreamFiles& files = stream_.files;
    const bool steps_take_half = bytes_of(files.summaries) + bytes_of(files.histories) > bytes_ / 2;
    if (steps_take_half && evict_oldest_summaries(stream_)) return true;
    if (detail_.evict_oldest() || evict_oldest_summaries(stream_)) return true;
    if (may_have_writer(files)) return detail_.evict_any(true);  // It keeps its tensors within their part.
    if (files.tensors.empty()) return detail_.evict_any(false) || compact_all(stream_);
    remove_file(files.tensors.front());
    files.tensors.erase(files.tensors.begin());
    return true;
  }

  StreamOnDisk stream_;
  DetailEviction detail_{stream_};
  std::uint64_t bytes_;
};

}  // namespace

std::uint64_t trim_folder(const std::string& folder, std::uint64_t max_bytes, std::stop_token stop) {
  const FolderLock lock(folder, stop);
  remove_abandoned_drafts(folder);
  const std::map<StreamId, StreamFiles> streams = list_streams(folder);
  std::list<StreamTrimmer> trimmers;
  std::uint64_t bytes = 0;
  for (const auto& [id, files] : streams) {
    bytes +=
        trimmers.emplace_back(StreamOnDisk{folder, id, files, allowance_of(files, streams, max_bytes), stop})
            .bytes();
  }
  while (bytes > trimmed_bytes(max_bytes) && !trimmers.empty() && !stop.stop_requested()) {
    const auto largest = std::ranges::max_element(trimmers, {}, &StreamTrimmer::bytes);
    bytes -= largest->bytes();
    const bool has_evicted = largest->evict_something();
    bytes += largest->bytes();
    if (!has_evicted) trimmers.erase(largest);
  }
  return bytes;
}

}  // namespace stepscope
