// The frames that a capture gains as it is kept under its size limit. See docs/format.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/format/digest.h"
#include "model/format/evicted_detail.h"
#include "model/format/frame.h"
#include "model/store/time_range.h"

namespace stepscope {

// Of these frames, and of any Summary frame that may come to be the first that a capture still has.
inline constexpr std::uint8_t kRetentionVersion = 2;

// Such a frame holds every definition so far, so the earlier ones are not needed.
inline bool is_restatement(const FrameHeader& header) {
  return header.kind == FrameKind::Definitions && header.version >= kRetentionVersion;
}

// What a History frame holds.
struct Checkpoint {
  CompactedHistory history;
  std::vector<TimeRange> kept_times;  // Whose detail is worth keeping, the most important first.
  std::uint64_t lost_frames = 0;      // Of those that it stands for: they were missing or damaged.
  bool operator==(const Checkpoint&) const = default;
};

// The Detail frames [first_frame, end_frame). An Evicted frame lists them in order.
struct EvictedStretch {
  std::uint64_t first_frame = 0;
  std::uint64_t end_frame = 0;
  TimeRange time;
  bool operator==(const EvictedStretch&) const = default;
};

// Stands for the stream's first `summary_frames`, at least one. Throws Error if it is too large for a frame.
Frame history_frame(StreamId stream, std::uint64_t summary_frames, const Checkpoint& checkpoint);
Frame evicted_frame(StreamId stream, const std::vector<EvictedStretch>& stretches);

// As in payloads.h.
std::optional<Checkpoint> decode_checkpoint(std::string_view payload);
std::optional<std::vector<TimeRange>> decode_kept_times(std::string_view payload);  // Of a checkpoint.
std::optional<std::vector<EvictedStretch>> decode_evicted(std::string_view payload);

std::vector<EvictedStretch> stretches_of(const FrameView& evicted);  // None if it is damaged.
EvictedDetail evicted_detail(const std::vector<EvictedStretch>& stretches);

}  // namespace stepscope
