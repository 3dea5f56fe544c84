// The frames that stand for what a capture has given up to stay under its size limit.
#include <algorithm>
#include <utility>

#include "model/format/retention_codec.h"
#include "model/sources/frame_adapter.h"

namespace stepscope {

// Each says all that earlier ones of its kind said, so none waits for its turn.
void FrameAdapter::add_retained(Stream& stream, const FrameView& frame) {
  const FrameHeader& header = frame.header;
  const bool is_history = header.kind == FrameKind::History;
  if (header.sequence < stream.taken_of(is_history ? FrameKind::Summary : header.kind).end()) return;
  const auto payload = decompressor_.payload(frame);
  if (!payload ||
      !(is_history ? take_history(stream, header, *payload) : take_evicted(stream, header, *payload))) {
    ++undecodable_frames_;
    return;
  }
  has_delivered_ = true;
  if (on_frame_) on_frame_(frame);
  deliver_held(stream, false);
}

void FrameAdapter::pass_over(Stream& stream, FrameKind kind, std::uint64_t end) {
  stream.taken[kind].insert(0, end);
  std::erase_if(stream.held, [&](const auto& entry) {
    const bool is_replaced = entry.first.first == kind && entry.first.second < end;
    if (is_replaced) stream.held_bytes -= entry.second.bytes.size();
    return is_replaced;
  });
}

bool FrameAdapter::take_history(Stream& stream, const FrameHeader& header, std::string_view payload) {
  std::optional<Checkpoint> checkpoint = decode_checkpoint(payload);
  if (!checkpoint) return false;
  pass_over(stream, FrameKind::Summary, header.sequence + 1);
  stream.expected_definitions = std::max(stream.expected_definitions, header.definition_frames);
  stream.expected_details = std::max(stream.expected_details, checkpoint->history.records.detail_frames);
  stream.lost_before_compaction = std::min(checkpoint->lost_frames, header.sequence + 1);
  sink_.add_history(header.stream, std::move(checkpoint->history));
  return true;
}

bool FrameAdapter::take_evicted(Stream& stream, const FrameHeader& header, std::string_view payload) {
  const auto stretches = decode_evicted(payload);
  if (!stretches) return false;
  stream.taken[FrameKind::Evicted].insert(0, header.sequence + 1);
  for (const EvictedStretch& stretch : *stretches)
    stream.taken[FrameKind::Detail].insert(stretch.first_frame, stretch.end_frame);
  sink_.add_evicted(header.stream, evicted_detail(*stretches));
  return true;
}

}  // namespace stepscope
