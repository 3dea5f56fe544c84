// The one thread that touches a stream's files. Its callers wait for it only while it makes progress, so a
// disk that hangs holds up neither viewers nor the exit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "capture/publish/frame_log.h"
#include "capture/publish/publisher.h"
#include "capture/publish/warnings.h"

namespace stepscope {

class DiskThread {
 public:
  using Read = std::function<std::vector<FramePtr>(const FrameLog&)>;

  // Throws Error if the folder cannot be written. `on_read` is called on the thread after reads, until
  // close().
  DiskThread(const PublisherOptions& options, StreamId stream, std::shared_ptr<Warnings> warnings,
             std::function<void()> on_read);
  ~DiskThread() { close(); }
  DiskThread(const DiskThread&) = delete;
  DiskThread& operator=(const DiskThread&) = delete;

  SegmentIndexer& indexer();  // Until close().
  void write(FramePtr frame);
  void write(TensorFrame frame);
  bool wait_for_tensor_room();  // False if the disk has hung.

  // Runs `read` once all that was queued before it is written. The result is empty if it throws.
  std::future<std::vector<FramePtr>> read(Read read);

  bool has_hung() const;             // Its present task has lasted beyond the patience.
  std::size_t queued_bytes() const;  // Without tensors.
  std::uint64_t total_bytes() const;
  FramePtr evicted() const;  // As in FrameLog, as of the last finished read or write.

  // Writes what is queued. If the disk has hung, says so and leaves the thread behind.
  void close();

 private:
  class Work;
  std::shared_ptr<Work> work_;
  std::thread thread_;
};

// The frame of this kind with this number; if that is gone, the first one after it; null if there is none.
FramePtr first_from(const FrameLog& log, FrameKind kind, std::uint64_t sequence,
                    FrameLog::Bookmark& bookmark);

}  // namespace stepscope
