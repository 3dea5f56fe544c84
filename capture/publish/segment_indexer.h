// Builds the index that ends a detail segment, from what is learnt of each frame while its records are at
// hand.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "model/index/page.h"

namespace stepscope {

class SegmentIndexer {
 public:
  SegmentIndexer(StreamId stream, std::size_t page_bytes) : stream_(stream), page_bytes_(page_bytes) {}

  // From the thread that encodes, before the frames go to be written.
  void describe(const Detail& detail, std::span<const Frame> its_frames);

  // The rest is for the thread that writes. take() comes first, so that a failed write leaves nothing behind.
  std::optional<IndexedPage> take(const Frame& frame);
  void begin_segment();
  void add(std::optional<IndexedPage> frame, FileExtent extent);
  // What ends the segment, at that offset. Nothing for a segment that is quickly
  // scanned, or of whose frames one was not described.
  std::vector<Frame> seal(std::uint64_t offset_bytes) const;

 private:
  const StreamId stream_;
  const std::size_t page_bytes_;

  std::mutex mutex_;
  std::map<std::uint64_t, IndexedPage> described_;  // By sequence.

  std::vector<IndexedPage> pages_;
  bool lacks_a_frame_ = false;
};

}  // namespace stepscope
