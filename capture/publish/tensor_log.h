// The Tensor frames of a stream, on disk. Each reason for a copy has its own segments and its own budget.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "capture/publish/segment_writer.h"
#include "model/format/sequence_set.h"
#include "model/format/tensor_limits.h"

namespace stepscope {

// How a frame relates to the earlier ones of its reason.
enum class TensorPlacement : std::uint8_t {
  Continues,  // It stays in the same segment, and so lasts as long as the head of its tiles.
  Begins,
  Replaces,  // The earlier ones are removed.
};

struct TensorFrame {
  FramePtr frame;
  CopyReason reason{};
  TensorPlacement placement{};
};

class TensorLog {
 public:
  using Budgets = std::uint64_t (*)(CopyReason);

  TensorLog(const std::string& folder, StreamId stream, Budgets budget_bytes, std::size_t recent_bytes);

  // Returns whether older frames had to make room. Throws Error if the frame did not reach the disk; viewers
  // still get it while it is recent. `allowed_bytes` is the reason's part of the capture's size limit.
  bool append(const TensorFrame& tensors, const DefinitionLog& definitions, std::uint64_t allowed_bytes);
  std::size_t take_repeated_bytes();  // As in SegmentWriter.

  std::uint64_t count() const { return count_; }  // Those that were removed included.
  std::uint64_t kept_bytes() const { return kept_bytes_; }

  // The first frame numbered in [begin, end) that is still kept and that `sent` lacks; null if there is none.
  // Adds it to `sent`, with the numbers passed over.
  FramePtr take_next(std::uint64_t begin, std::uint64_t end, SequenceSet& sent) const;

 private:
  struct Location {
    CopyReason reason{};
    SegmentPlace place;
    std::size_t frame_bytes = 0;
    std::uint64_t charge_bytes = 0;
  };

  struct Drawer {
    SegmentWriter writer;
    std::uint64_t charged_bytes = 0;
    std::uint64_t open_bytes = 0;  // Of those, in the open segment.
  };

  void keep_unwritten(FramePtr frame);
  void remove_segment(Drawer& drawer, std::uint64_t segment);
  FramePtr read(const Location& location) const;

  Budgets budget_bytes_;
  std::size_t recent_bytes_;
  std::vector<Drawer> drawers_;  // By reason.
  std::map<std::uint64_t, Location> written_;
  std::map<std::uint64_t, FramePtr> unwritten_;
  std::size_t unwritten_bytes_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t kept_bytes_ = 0;
};

}  // namespace stepscope
