#include "model/sources/frame_adapter.h"

#include <algorithm>
#include <limits>

#include "model/format/payloads.h"
#include "model/format/retention_codec.h"
#include "model/format/tensor_codec.h"
#include "model/sources/wording.h"

namespace stepscope {
namespace {

constexpr std::size_t kMaxHeldBytes = std::size_t{64} << 20;

bool is_ordered(FrameKind kind) { return kind == FrameKind::Definitions || kind == FrameKind::Summary; }

bool has_records(FrameKind kind) {
  return is_ordered(kind) || kind == FrameKind::Detail || kind == FrameKind::Tensor;
}

std::uint64_t count_missing(const SequenceSet& taken, std::uint64_t expected) {
  return std::max(expected, taken.end()) - taken.size();
}

}  // namespace

const SequenceSet& FrameAdapter::Stream::taken_of(FrameKind kind) const {
  static const SequenceSet none;
  const auto found = taken.find(kind);
  return found == taken.end() ? none : found->second;
}

bool FrameAdapter::Stream::is_known(const FrameHeader& header) const {
  const SequenceSet& sequences = taken_of(header.kind);
  // Once a gap in an ordered kind has been passed, it is too late to fill it.
  return (is_ordered(header.kind) ? header.sequence < sequences.end()
                                  : sequences.contains(header.sequence)) ||
         held.contains({header.kind, header.sequence});
}

bool FrameAdapter::Stream::is_due(const FrameHeader& header) const {
  return header.definition_frames <= taken_of(FrameKind::Definitions).end() &&
         (!is_ordered(header.kind) || header.sequence == taken_of(header.kind).end());
}

void FrameAdapter::add(const FrameView& frame, const DetailPlace& place) {
  const FrameHeader& header = frame.header;
  if (header.is_newer_format()) {
    ++newer_format_frames_;
    return;
  }
  // An index is about the file that it ends, so no copy may have it.
  if (!is_stream_kind(header.kind) || header.kind == FrameKind::Index) return;
  if (header.sequence == std::numeric_limits<std::uint64_t>::max()) {
    ++undecodable_frames_;
    return;
  }
  Stream& stream = streams_[header.stream];
  if (header.kind == FrameKind::History || header.kind == FrameKind::Evicted)
    return add_retained(stream, frame);
  if (is_restatement(header)) pass_over(stream, header.kind, header.sequence);
  if (stream.is_known(header)) return;
  if (stream.is_due(header)) {
    deliver(stream, frame, place);
    if (is_ordered(header.kind)) deliver_held(stream, false);
    return;
  }
  stream.held.emplace(std::pair(header.kind, header.sequence), Frame::copy_of(frame));
  if (header.kind == FrameKind::Detail) stream.held_places[header.sequence] = place;
  stream.held_bytes += frame.bytes.size();
  if (stream.held_bytes > kMaxHeldBytes) deliver_held(stream, true);
}

bool FrameAdapter::add_pages(StreamId stream, std::span<const IndexedPage> pages,
                             const std::shared_ptr<const DetailOrigin>& origin) {
  SequenceSet& taken = streams_[stream].taken[FrameKind::Detail];
  bool has_all = true;
  for (const IndexedPage& page : pages) {
    const std::uint64_t first = page.facts.first_sequence;
    const std::uint64_t end = page.facts.end_sequence;
    if (taken.first_missing(first) >= end) continue;
    const auto later = taken.ranges().upper_bound(first);
    if (taken.contains(first) || (later != taken.ranges().end() && later->first < end)) {
      has_all = false;
      continue;
    }
    taken.insert(first, end);
    sink_.add_page(stream, page, {origin, page.extent, first});
    has_delivered_ = true;
  }
  return has_all;
}

void FrameAdapter::release(StreamId stream) {
  if (const auto found = streams_.find(stream); found != streams_.end()) deliver_held(found->second, true);
}

void FrameAdapter::release_all() {
  for (auto& [id, stream] : streams_) deliver_held(stream, true);
}

// Gaps among Tensor frames are no loss: a job removes those that are over their budget.
void FrameAdapter::report_gaps() {
  std::uint64_t missing = 0;
  for (const auto& [id, stream] : streams_) {
    missing += count_missing(stream.taken_of(FrameKind::Definitions), stream.expected_definitions) +
               count_missing(stream.taken_of(FrameKind::Summary), 0) + stream.lost_before_compaction +
               count_missing(stream.taken_of(FrameKind::Detail), stream.expected_details);
  }
  if (missing > 0) {
    sink_.add(Repair{"missing_frame", missing,
                     "the capture lacks " + counted(missing, "frame") + "; the rest is shown"});
  }
  if (undecodable_frames_ > 0) {
    sink_.add(Repair{
        "damaged_frame", undecodable_frames_,
        "skipped " + counted(undecodable_frames_, "frame") + " with impossible contents; the rest is shown"});
  }
  if (newer_format_frames_ > 0) {
    sink_.add(Repair{"newer_format", newer_format_frames_,
                     "skipped " + counted(newer_format_frames_, "frame") +
                         " in a newer format; update Stepscope to see everything"});
  }
}

Cursor FrameAdapter::cursor(StreamId stream) const {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return {};
  return {found->second.taken_of(FrameKind::Definitions).end(),
          found->second.taken_of(FrameKind::Summary).end(), found->second.taken_of(FrameKind::Detail),
          found->second.taken_of(FrameKind::Tensor)};
}

bool FrameAdapter::has_all(StreamId stream, FrameKind kind, std::uint64_t begin, std::uint64_t end) const {
  const auto found = streams_.find(stream);
  return found != streams_.end() && found->second.held.empty() &&
         found->second.taken_of(kind).first_missing(begin) >= end;
}

// In key order: definitions, summaries, detail, tensors.
void FrameAdapter::deliver_held(Stream& stream, bool even_if_early) {
  auto entry = stream.held.begin();
  while (entry != stream.held.end()) {
    const FrameHeader& header = entry->second.header;
    if (even_if_early || stream.is_due(header)) {
      auto place = header.kind == FrameKind::Detail ? stream.held_places.extract(header.sequence)
                                                    : decltype(stream.held_places)::node_type();
      deliver(stream, entry->second.view(), place ? place.mapped() : DetailPlace{});
      stream.held_bytes -= entry->second.bytes.size();
      entry = stream.held.erase(entry);
    } else {
      // Later frames of this kind wait for at least as much.
      entry = stream.held.upper_bound({header.kind, std::numeric_limits<std::uint64_t>::max()});
    }
  }
}

void FrameAdapter::deliver(Stream& stream, const FrameView& frame, DetailPlace place) {
  place.sequence = frame.header.sequence;
  stream.taken[frame.header.kind].insert(frame.header.sequence);
  stream.expected_definitions = std::max(stream.expected_definitions, frame.header.definition_frames);
  const bool is_skipped = skips_tensors_ && frame.header.kind == FrameKind::Tensor;
  if (has_records(frame.header.kind) && !is_skipped) {
    if (!decode(stream, frame, place)) {
      ++undecodable_frames_;
      return;
    }
    has_delivered_ = true;
  }
  if (on_frame_) on_frame_(frame);
}

bool FrameAdapter::decode(Stream& stream, const FrameView& frame, const DetailPlace& place) {
  const auto payload = decompressor_.payload(frame);
  if (!payload) return false;
  const auto pass_on = [&](auto records) {
    if (records) sink_.add(frame.header.stream, std::move(*records));
    return records.has_value();
  };
  if (frame.header.kind == FrameKind::Definitions) return pass_on(decode_definitions(*payload));
  if (frame.header.kind == FrameKind::Detail) {
    auto detail = decode_detail(*payload);
    if (detail) sink_.add_placed(frame.header.stream, std::move(*detail), place);
    return detail.has_value();
  }
  if (frame.header.kind == FrameKind::Tensor) {
    auto batch = decode_tensors(*payload);
    if (!batch) return false;
    sink_.add_tensors(frame.header.stream, std::move(*batch));
    return true;
  }
  auto summary = decode_summary(*payload);
  if (summary) stream.expected_details = std::max(stream.expected_details, summary->detail_frames);
  return pass_on(std::move(summary));
}

}  // namespace stepscope
