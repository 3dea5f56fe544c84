#include "capture/retention/folder_keeper.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <system_error>
#include <utility>

#include "capture/publish/signals_blocked.h"
#include "capture/retention/compaction.h"
#include "capture/retention/trimming.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

// So many processes can start at once, none knowing of the others, and stay within the limit.
constexpr std::uint64_t kMostStartingStreams = 2048;

std::uint64_t bytes_of(const std::map<StreamId, StreamFiles>& streams) {
  std::uint64_t bytes = 0;
  for (const auto& [id, files] : streams) bytes += files.bytes();
  return bytes;
}

bool is_compaction_due(const StreamOnDisk& stream) {
  return uncompacted_bytes(stream.files) >= stream.allowance.summary_segment_bytes() ||
         stream.files.bytes() >= stream.allowance.share_bytes / 4;
}

}  // namespace

FolderKeeper::FolderKeeper(std::string folder, StreamId stream, std::uint64_t max_bytes)
    : folder_(std::move(folder)), stream_(stream), max_bytes_(max_bytes), share_bytes_(max_bytes) {
  const SignalsBlocked blocked;
  try {
    thread_ = std::jthread([this](std::stop_token stop) { run(std::move(stop)); });
  } catch (const std::system_error& error) {
    throw Error("cannot start publishing: " + error.code().message() + "; raise the limit on threads");
  }
  pthread_setname_np(thread_.native_handle(), "stepscope-trim");
}

void FolderKeeper::admit(std::uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (admitted_bytes_ - asked_at_bytes_ >= bytes_between_passes()) ask_for_pass_while_locked();
  changed_.wait(lock, [this] {
    return checked_bytes_ >= asked_at_bytes_ || admitted_bytes_ - checked_bytes_ < 2 * bytes_between_passes();
  });
  admitted_bytes_ += bytes;  // Even if refused, so that there is a next pass.
  if (!refusal_.empty()) throw Error(refusal_);
}

void FolderKeeper::ask_for_pass() {
  const std::scoped_lock lock(mutex_);
  ask_for_pass_while_locked();
}

void FolderKeeper::ask_for_pass_while_locked() {
  asked_at_bytes_ = admitted_bytes_;
  is_pass_due_ = true;
  changed_.notify_all();
}

// It doubles at first, while the other ranks turn up.
std::uint64_t FolderKeeper::bytes_between_passes() const {
  return std::min(std::max(checked_bytes_, max_bytes_ / kMostStartingStreams), allowance().segment_bytes());
}

void FolderKeeper::run(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return is_pass_due_; }) && !stop.stop_requested()) {
    is_pass_due_ = false;
    const std::uint64_t began_at_bytes = admitted_bytes_;
    lock.unlock();
    std::string refusal = pass(stop);
    lock.lock();
    refusal_ = std::move(refusal);
    checked_bytes_ = began_at_bytes;
    ++passes_;
    changed_.notify_all();
  }
}

// Returns the refusal. A failure matters only once it leaves the folder over its limit.
std::string FolderKeeper::pass(std::stop_token stop) {
  std::string failure;
  const auto attempt = [&failure](const auto& action) {
    try {
      action();
    } catch (const std::exception& error) {
      failure = error.what();
    }
  };
  std::uint64_t bytes = 0;
  attempt([&] {
    std::map<StreamId, StreamFiles> streams = list_streams(folder_);
    bytes = bytes_of(streams);
    const StreamFiles& files = streams[stream_];
    StreamOnDisk own{folder_, stream_, files, allowance_of(files, streams, max_bytes_), stop};
    share_bytes_ = own.allowance.share_bytes;
    if (is_compaction_due(own)) compact_sealed(own);
    bytes = bytes - files.bytes() + own.files.bytes();
  });
  if (bytes > trimmed_bytes(max_bytes_)) attempt([&] { bytes = trim_folder(folder_, max_bytes_, stop); });
  if (bytes <= max_bytes_) return {};
  if (!failure.empty()) return failure;
  return "the capture " + folder_ + " does not fit in its size limit, so it is incomplete; raise --max-size";
}

}  // namespace stepscope
