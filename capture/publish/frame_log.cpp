#include "capture/publish/frame_log.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "model/format/error.h"
#include "model/format/retention_codec.h"
#include "model/format/stream_files.h"
#include "model/index/segment_index.h"

namespace stepscope {
namespace {

FramePtr shared(std::optional<Frame> frame) {
  return frame ? std::make_shared<const Frame>(std::move(*frame)) : nullptr;
}

Frame with_version(std::uint8_t version, const Frame& frame) {
  FrameHeader header = frame.header;
  header.version = version;
  return seal_frame(header, std::string_view(frame.bytes).substr(kHeaderBytes));
}

}  // namespace

FrameLog::FrameLog(const PublisherOptions& options, StreamId stream)
    : folder_(options.capture_path),
      stream_(stream),
      most_segment_bytes_(options.segment_bytes),
      indexer_(stream, options.page_bytes),
      summaries_(folder_, stream, FrameKind::Summary, options.segment_bytes),
      details_(folder_, stream, FrameKind::Detail, options.segment_bytes),
      tensors_(folder_, stream, options.tensor_budget_bytes, options.recent_bytes),
      keeper_(folder_, stream, options.max_bytes) {
  details_.index_with(indexer_);
  summaries_.write_definitions(definitions_);
}

void FrameLog::append(const FramePtr& frame) {
  written_bytes_ += frame->bytes.size();
  if (frame->header.kind == FrameKind::Definitions) definitions_.add(frame);
  admit(*frame);
  if (frame->header.kind == FrameKind::Definitions) {
    summaries_.write_definitions(definitions_);
  } else if (frame->header.kind == FrameKind::Summary) {
    append_summary(*frame);
  } else {
    append_detail(*frame);
  }
}

bool FrameLog::append(const TensorFrame& frame) {
  admit(*frame.frame);
  return tensors_.append(frame, definitions_, keeper_.allowance().tensor_bytes(frame.reason));
}

std::uint64_t FrameLog::total_bytes() const {
  return std::min(written_bytes_ + tensors_.kept_bytes(), keeper_.allowance().share_bytes);
}

void FrameLog::admit(const Frame& frame) {
  // The definitions that new segments repeat count too.
  const std::uint64_t repeated_bytes =
      summaries_.take_repeated_bytes() + details_.take_repeated_bytes() + tensors_.take_repeated_bytes();
  keeper_.admit(frame.bytes.size() + repeated_bytes);
  const std::uint64_t passes = keeper_.passes();
  if (std::exchange(passes_seen_, passes) != passes) read_evicted();
}

void FrameLog::append_summary(const Frame& frame) {
  const Allowance allowance = keeper_.allowance();
  summaries_.set_segment_bytes(std::min(most_segment_bytes_, allowance.summary_segment_bytes()));
  const bool has_summary = frame.header.sequence > summary_segment_;
  if (summaries_.is_full() || (has_summary && unjudged_detail_bytes_ >= allowance.unjudged_detail_bytes())) {
    summaries_.close();
    summary_segment_ = frame.header.sequence;
    unjudged_detail_bytes_ = 0;
  }
  if (summary_segment_ == 0) {
    summaries_.append(frame, definitions_);
    return;
  }
  // The segments before it may go, and then a reader of version 1 would number its steps from 0.
  summaries_.append(with_version(kRetentionVersion, frame), definitions_);
  if (frame.header.sequence != summary_segment_) return;
  summaries_.forget_removed();
  keeper_.ask_for_pass();
}

void FrameLog::append_detail(const Frame& frame) {
  details_.set_segment_bytes(std::min(most_segment_bytes_, keeper_.allowance().segment_bytes()));
  unjudged_detail_bytes_ += frame.bytes.size();
  if (details_.append(frame, definitions_).segment == frame.header.sequence) details_.forget_removed();
}

void FrameLog::read_evicted() const {
  if (FramePtr frame = shared(read_evicted_frame(folder_, stream_))) evicted_ = std::move(frame);
}

FramePtr FrameLog::find_summary(std::uint64_t sequence, Bookmark& bookmark) const {
  if (!bookmark.summaries) bookmark.summaries.emplace(folder_, stream_);
  return shared(bookmark.summaries->next(sequence));
}

FramePtr FrameLog::find_detail(std::uint64_t sequence, Bookmark& bookmark) const {
  const std::vector<std::uint64_t>& segments = details_.segments();
  auto segment = std::ranges::upper_bound(segments, sequence);
  if (segment != segments.begin()) --segment;
  FramePtr frame;
  for (; !frame && segment != segments.end(); ++segment)
    frame = find_in_segment(*segment, sequence, bookmark);
  if (!frame || frame->header.sequence != sequence) read_evicted();
  return frame;
}

FramePtr FrameLog::find_index(std::uint64_t sequence, std::uint64_t& end) const {
  const std::vector<std::uint64_t>& segments = details_.segments();
  const auto next = std::ranges::upper_bound(segments, sequence);
  if (next == segments.begin() || next == segments.end() || next[-1] != sequence || *next > end)
    return nullptr;
  auto index = read_segment_index(details_.path_of(sequence));
  if (!index || index->frame.header.sequence != sequence || index->pages.back().facts.end_sequence > *next)
    return nullptr;
  end = index->pages.back().facts.end_sequence;
  return shared(std::move(index->frame));
}

FramePtr FrameLog::find_in_segment(std::uint64_t segment, std::uint64_t sequence, Bookmark& bookmark) const {
  try {
    if (!bookmark.file || bookmark.segment != segment || bookmark.next_sequence > sequence) {
      bookmark.file.emplace(details_.path_of(segment));
      bookmark.segment = bookmark.next_sequence = segment;
    }
    while (const auto frame = bookmark.file->next()) {
      if (frame->header.kind != FrameKind::Detail) continue;
      bookmark.next_sequence = frame->header.sequence + 1;
      if (frame->header.sequence >= sequence) return shared(Frame::copy_of(*frame));
    }
  } catch (const Error&) {
    bookmark.file.reset();  // The segment is gone. Unless it was evicted, the viewer reports the gap.
  }
  return nullptr;
}

}  // namespace stepscope
