#include "capture/publish/live_log.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace stepscope {
namespace {

// The same thread writes the capture, so each read is short.
constexpr std::size_t kReadAheadBytes = std::size_t{1} << 20;

std::uint64_t sequence_of(const FramePtr& frame) { return frame->header.sequence; }

// It stands for every summary up to its own number, and so may reach beyond those that were asked for.
bool is_history(const FramePtr& frame) { return frame->header.kind == FrameKind::History; }

// Where the run of numbers that `sent` lacks ends.
std::uint64_t end_of_gap(const SequenceSet& sent, std::uint64_t missing, std::uint64_t limit) {
  const auto next = sent.ranges().upper_bound(missing);
  return next == sent.ranges().end() ? limit : std::min(limit, next->first);
}

}  // namespace

void LiveLog::add(FramePtr frame) {
  if (frame->header.kind == FrameKind::Definitions) return definitions_.add(std::move(frame));
  Recent& recent = recent_[frame->header.kind];
  recent.bytes += frame->bytes.size();
  recent.frames.push_back(std::move(frame));
  while (recent.frames.size() > 1 && recent.bytes > recent_limit_bytes_) {
    recent.bytes -= recent.frames.front()->bytes.size();
    recent.frames.pop_front();
  }
}

std::uint64_t LiveLog::count(FrameKind kind) const {
  const auto found = recent_.find(kind);
  return found == recent_.end() ? 0 : sequence_of(found->second.frames.back()) + 1;
}

FramePtr LiveLog::take_next(FrameKind kind, std::uint64_t begin, std::uint64_t end, SequenceSet& sent,
                            Reader& reader) const {
  end = std::min(end, count(kind));
  reader.is_waiting_ = false;
  for (std::uint64_t wanted = sent.first_missing(begin); wanted < end; wanted = sent.first_missing(wanted)) {
    if (FramePtr frame = reader.reads_only_disk ? nullptr : find_recent(kind, wanted)) {
      sent.insert(wanted);
      return frame;
    }
    reader.is_waiting_ = !finish_read(reader);
    if (!reader.is_waiting_ && (wanted < reader.begin_ || wanted >= reader.end_)) {
      const std::uint64_t oldest_recent = sequence_of(recent_.at(kind).frames.front());
      const std::uint64_t limit = wanted < oldest_recent ? std::min(end, oldest_recent) : end;
      begin_read(kind, wanted, end_of_gap(sent, wanted, limit), reader);
      reader.is_waiting_ = true;
    }
    if (reader.is_waiting_) return nullptr;

    std::deque<FramePtr>& frames = reader.frames_;
    while (!frames.empty() && sequence_of(frames.front()) < wanted) frames.pop_front();
    reader.begin_ = wanted + 1;
    if (!frames.empty() && (sequence_of(frames.front()) == wanted || is_history(frames.front()))) {
      FramePtr frame = std::move(frames.front());
      frames.pop_front();
      sent.insert(wanted, sequence_of(frame) + 1);
      return frame;
    }
    sent.insert(wanted, std::min(end, frames.empty() ? reader.end_ : sequence_of(frames.front())));
  }
  return nullptr;
}

FramePtr LiveLog::find_recent(FrameKind kind, std::uint64_t sequence) const {
  const std::deque<FramePtr>& frames = recent_.at(kind).frames;
  const auto found = std::ranges::lower_bound(frames, sequence, {}, sequence_of);
  return found != frames.end() && sequence_of(*found) == sequence ? *found : nullptr;
}

// The result ends with a null frame if it reaches `end`.
void LiveLog::begin_read(FrameKind kind, std::uint64_t begin, std::uint64_t end, Reader& reader) const {
  if (!reader.bookmark_) reader.bookmark_ = std::make_shared<FrameLog::Bookmark>();
  reader.frames_.clear();
  reader.begin_ = begin;
  reader.end_ = end;
  reader.read_ = disk_.read([kind, begin, end, takes_indexes = reader.takes_indexes,
                             bookmark = reader.bookmark_](const FrameLog& log) {
    std::vector<FramePtr> frames;
    std::size_t bytes = 0;
    for (std::uint64_t next = begin; bytes < kReadAheadBytes || frames.size() < 2;) {
      FramePtr frame = next < end ? first_from(log, kind, next, *bookmark) : nullptr;
      if (frame) next = sequence_of(frame) + 1;
      std::uint64_t index_end = end;
      if (FramePtr index = takes_indexes && frame ? log.find_index(sequence_of(frame), index_end) : nullptr) {
        frame = std::move(index);
        next = index_end;
      }
      if (frame && sequence_of(frame) >= end && !is_history(frame)) frame = nullptr;
      if (!frames.emplace_back(std::move(frame))) break;
      bytes += frames.back()->bytes.size();
    }
    return frames;
  });
}

// False while a read is pending.
bool LiveLog::finish_read(Reader& reader) {
  if (!reader.read_.valid()) return true;
  if (reader.read_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
  for (FramePtr& frame : reader.read_.get()) {
    if (!frame) return true;
    reader.frames_.push_back(std::move(frame));
  }
  if (reader.frames_.empty()) return true;
  reader.end_ = sequence_of(reader.frames_.back()) + 1;
  // How far an index reaches shows only in the frame after it, so the next read begins with it again.
  if (reader.frames_.back()->header.kind == FrameKind::Index) {
    reader.frames_.pop_back();
    --reader.end_;
  }
  return true;
}

}  // namespace stepscope
