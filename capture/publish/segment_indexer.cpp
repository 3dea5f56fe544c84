#include "capture/publish/segment_indexer.h"

#include <utility>

#include "model/index/segment_index.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostDescribed = 1024;  // While the disk is behind.

}  // namespace

void SegmentIndexer::describe(const Detail& detail, std::span<const Frame> its_frames) {
  if (its_frames.size() != 1) return;  // A batch of a million records is rare enough to be scanned.
  const std::uint64_t sequence = its_frames.front().header.sequence;
  IndexedPage page = IndexedPage::of(detail, sequence);
  const std::scoped_lock lock(mutex_);
  if (described_.size() < kMostDescribed) described_.emplace(sequence, std::move(page));
}

std::optional<IndexedPage> SegmentIndexer::take(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  described_.erase(described_.begin(), described_.lower_bound(frame.header.sequence));
  auto found = described_.extract(frame.header.sequence);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

void SegmentIndexer::add(std::optional<IndexedPage> frame, FileExtent extent) {
  lacks_a_frame_ = lacks_a_frame_ || !frame;
  if (lacks_a_frame_) return;
  frame->extent = extent;
  frame->last_frame_at_bytes = extent.begin_bytes;
  if (!pages_.empty() && pages_.back().facts.end_sequence == frame->facts.first_sequence &&
      pages_.back().facts.memory_bytes < page_bytes_) {
    pages_.back().extend(*frame);
  } else {
    pages_.push_back(std::move(*frame));
  }
}

void SegmentIndexer::begin_segment() {
  pages_.clear();
  lacks_a_frame_ = false;
}

std::vector<Frame> SegmentIndexer::seal(std::uint64_t offset_bytes) const {
  std::uint64_t memory_bytes = 0;
  for (const IndexedPage& page : pages_) memory_bytes += page.facts.memory_bytes;
  if (lacks_a_frame_ || memory_bytes < page_bytes_ / 4) return {};
  return seal_index(stream_, pages_, offset_bytes);
}

}  // namespace stepscope
