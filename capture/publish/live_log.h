// A stream as the socket's thread sees it: the definitions and the latest frames of each kind in memory, and
// the rest read ahead by the disk's thread. No call waits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <vector>

#include "capture/publish/disk_thread.h"
#include "model/format/sequence_set.h"

namespace stepscope {

class LiveLog {
 public:
  // One pass over one kind, mostly in rising order.
  class Reader {
   public:
    // Whether the last take_next() gave nothing only because the disk has yet to answer.
    bool is_waiting() const { return is_waiting_; }

    // For old frames of a kind that the capture removes, so that what was removed is not served.
    bool reads_only_disk = false;
    bool takes_indexes = false;  // In place of the Detail frames that they list.

   private:
    friend class LiveLog;

    bool is_waiting_ = false;
    std::shared_ptr<FrameLog::Bookmark> bookmark_;  // Used on the disk's thread.
    std::future<std::vector<FramePtr>> read_;
    // All that is left of the numbers in [begin_, end_). While `read_` is pending, the range asked for.
    std::deque<FramePtr> frames_;
    std::uint64_t begin_ = 0;
    std::uint64_t end_ = 0;
  };

  LiveLog(DiskThread& disk, std::size_t recent_limit_bytes)
      : disk_(disk), recent_limit_bytes_(recent_limit_bytes) {}

  // In rising order within a kind, and after the disk's thread was given it.
  void add(FramePtr frame);

  const DefinitionLog& definitions() const { return definitions_; }
  std::uint64_t count(FrameKind kind) const;  // Of any kind but definitions; those that are gone included.
  std::uint64_t total_bytes() const { return disk_.total_bytes(); }
  DiskThread& disk() const { return disk_; }

  // The first frame numbered in [begin, end) that still exists and that `sent` lacks. Adds it to `sent`, with
  // the numbers passed over. Null if there is none, or if `reader` is now waiting.
  FramePtr take_next(FrameKind kind, std::uint64_t begin, std::uint64_t end, SequenceSet& sent,
                     Reader& reader) const;

 private:
  struct Recent {
    std::deque<FramePtr> frames;
    std::size_t bytes = 0;
  };

  FramePtr find_recent(FrameKind kind, std::uint64_t sequence) const;
  void begin_read(FrameKind kind, std::uint64_t begin, std::uint64_t end, Reader& reader) const;
  static bool finish_read(Reader& reader);

  DiskThread& disk_;
  std::size_t recent_limit_bytes_;
  DefinitionLog definitions_;
  std::map<FrameKind, Recent> recent_;
};

}  // namespace stepscope
