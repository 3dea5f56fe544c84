// Turns one process's records into frames, writes them to the capture folder and serves them to viewers.
// Called from one thread, the recorder's drain, but for tensors. The files have a thread of their own, and so
// has the socket, so no other call waits for a disk or a viewer. In a forked child, leak it: neither call nor
// destroy it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/format/commands.h"
#include "model/format/definitions.h"
#include "model/format/detail.h"
#include "model/format/size_limit.h"
#include "model/format/summary.h"
#include "model/format/tensor_limits.h"

namespace stepscope {

struct PublisherOptions {
  std::string capture_path;                      // An existing folder, shared by the processes of a run.
  std::string address;                           // Where viewers connect; empty for none.
  std::function<void(const std::string&)> warn;  // Once for each kind of failure, from any thread.
  std::uint64_t max_bytes = kDefaultMaxBytes;    // Of the whole folder.

  std::size_t segment_bytes = std::size_t{16} << 20;  // A new file is begun after this much.
  std::size_t recent_bytes = std::size_t{4} << 20;    // Of summaries, and of detail, served from memory.
  std::size_t queue_bytes = std::size_t{64} << 20;    // Waiting for the disk; beyond it, detail is dropped.
  std::chrono::milliseconds viewer_expiry{10'000};    // A viewer silent for this long must subscribe again.
  std::uint64_t (*tensor_budget_bytes)(CopyReason) = capture_budget_bytes;
  std::chrono::milliseconds disk_patience{5'000};  // A disk that finishes nothing in this long has hung.
  std::size_t page_bytes = std::size_t{8} << 20;   // What a page of the index takes in a viewer's memory.
};

class Publisher {
 public:
  // Throws Error if the folder cannot be written. A socket that cannot be bound is only a warning.
  explicit Publisher(PublisherOptions options);
  // Writes what is queued, unless the disk has hung, and closes. Waits at most a moment for viewers: they
  // finish from the folder.
  ~Publisher();

  void publish(const Definitions& definitions);
  void publish(Summary summary);  // Fills in the frame counts.
  // False if the detail was dropped: the queue is full, or (with a warning) its times or counts are
  // impossible.
  [[nodiscard]] bool publish(const Detail& detail);

  // From one other thread, after the definitions that the batch uses. Waits while the disk is slow. With
  // `replaces`, the capture loses the earlier copies of this reason.
  void publish(const TensorBatch& batch, CopyReason reason, bool replaces);

  // What viewers have asked since the last call, up to a limit.
  std::vector<Command> take_commands();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
