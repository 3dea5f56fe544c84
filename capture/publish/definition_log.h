// The Definitions frames that a stream's other frames need. A script may define the same thing anew in every
// step, as by freezing parameters in turn, so now and then one frame restates them all and takes their place.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/format/stream_encoder.h"

namespace stepscope {

using FramePtr = std::shared_ptr<const Frame>;

class DefinitionLog {
 public:
  void add(FramePtr frame);  // In order.

  std::uint64_t count() const { return frames_.empty() ? 0 : frames_.back()->header.sequence + 1; }
  // The frame with this number, which is below count(), or the one that took its place.
  const FramePtr& first_from(std::uint64_t sequence) const;

  // Once the frames have doubled, and grown by `least_growth_bytes`, since the last time: the stream's next
  // frame, which restates them. Otherwise none. Throws Error.
  std::vector<Frame> restate_if_due(StreamEncoder& encoder, std::uint64_t least_growth_bytes);

 private:
  std::vector<FramePtr> frames_;
  std::uint64_t bytes_ = 0;
  std::uint64_t restated_bytes_ = 0;
};

}  // namespace stepscope
