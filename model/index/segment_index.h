// The two Index frames that end a sealed detail segment: the index, and a trailer that says where it is.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/index/page.h"

namespace stepscope {

// To be written at that offset. None if the index would be too large for a frame.
std::vector<Frame> seal_index(StreamId stream, std::span<const IndexedPage> pages,
                              std::uint64_t offset_bytes);

// What the segment's detail would take in memory. Reads only the trailer; empty without one.
std::optional<std::uint64_t> indexed_memory_bytes(const std::string& path);

struct SegmentIndex {
  Frame frame;
  std::vector<IndexedPage> pages;
};

// Empty if there is none, or if it is damaged or does not fit the file. The segment must then be scanned.
std::optional<SegmentIndex> read_segment_index(const std::string& path);

std::optional<std::vector<IndexedPage>> decode_index_frame(const FrameView& frame);

}  // namespace stepscope
