// The names of the files in a capture folder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/format/frame.h"

namespace stepscope {

// Holds the address of the run while it is going.
inline constexpr std::string_view kAddressNoteName = "live-address";
// The same for each node that has joined the capture. Sixteen random digits follow.
inline constexpr std::string_view kNodeNotePrefix = "live-address.node-";

struct SegmentName {
  StreamId stream{};
  FrameKind kind{};  // Summary, Detail, Tensor, History or Evicted.
  std::uint64_t first_sequence = 0;

  // "00c0ffee12345678.detail.0000000412.frames"
  std::string file_name() const;
  static std::optional<SegmentName> parse(std::string_view file_name);

  bool operator==(const SegmentName&) const = default;
};

// Never None. Draws from the system, so no generator that training uses is touched.
StreamId random_stream_id();

// Sixteen digits.
std::string to_hex(StreamId stream);

}  // namespace stepscope
