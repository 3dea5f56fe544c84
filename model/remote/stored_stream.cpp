#include "model/remote/stored_stream.h"

#include <utility>

#include "model/format/error.h"
#include "model/format/stream_files.h"
#include "model/index/segment_index.h"

namespace stepscope {
namespace {

bool insert_new(SequenceSet& set, std::uint64_t sequence) {
  if (set.contains(sequence)) return false;
  set.insert(sequence);
  return true;
}

bool advance(std::uint64_t& next, std::uint64_t sequence) {
  if (sequence < next) return false;
  next = sequence + 1;
  return true;
}

}  // namespace

StoredStream::StoredStream(std::string capture_path, StreamId stream, Subscribe request)
    : capture_path_(std::move(capture_path)), stream_(stream), request_(std::move(request)) {}

std::optional<Frame> StoredStream::next_frame() {
  // The folder is listed once more after the backlog, so that "none" is true of the moment of the call.
  for (bool has_listed = false; true;) {
    if (must_list_ || (unread_.empty() && request_.follow && !has_listed)) {
      list_unread();
      has_listed = true;
    }
    if (unread_.empty()) return std::nullopt;
    if (auto frame = next_of(unread_.front())) return frame;
    unread_.pop_front();
  }
}

void StoredStream::list_unread() {
  must_list_ = false;
  unread_.clear();
  const Cursor& cursor = request_.cursor;
  const StreamFiles files = list_stream(capture_path_, stream_);
  bytes_on_disk_ = files.bytes();
  std::set<std::string> lacking;
  const auto add = [&](const std::vector<StreamFile>& list, FrameKind kind, const auto& has_all) {
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (has_all(list[i].number, i + 1 < list.size() ? list[i + 1].number : UINT64_MAX)) continue;
      lacking.insert(list[i].path);
      if (!finished_.contains(list[i].path)) unread_.push_back({list[i].path, kind});
    }
  };
  const StreamFile* history =
      files.history_for(cursor.next_summary, request_.follow ? kExactBytesToOpen : UINT64_MAX);
  const bool skips_tensors = cursor.tensors.first_missing() == UINT64_MAX;
  add(files.histories, FrameKind::History,
      [&](auto first, auto) { return !history || first != history->number; });
  add(files.summaries, FrameKind::Summary, [&](auto, auto end) {
    return cursor.next_summary >= end ||
           (history && !finished_.contains(history->path) && history->number >= end);
  });
  add(files.evicted, FrameKind::Evicted, [](auto, auto) { return false; });
  add(files.details, FrameKind::Detail,
      [&](auto first, auto end) { return cursor.details.first_missing(first) >= end; });
  add(files.tensors, FrameKind::Tensor, [&](auto, auto) { return skips_tensors; });
  std::erase_if(finished_, [&](const std::string& path) { return !lacking.contains(path); });
  std::erase_if(begun_, [&](const auto& entry) { return !lacking.contains(entry.first); });
}

std::optional<Frame> StoredStream::index_in_place_of(const std::string& path) {
  auto index = read_segment_index(path);
  if (!index) return std::nullopt;
  SequenceSet sent = request_.cursor.details;
  for (const IndexedPage& page : index->pages) {
    const std::uint64_t before = sent.size();
    sent.insert(page.facts.first_sequence, page.facts.end_sequence);
    if (sent.size() != before + page.facts.frames()) return std::nullopt;  // The viewer has part of it.
  }
  request_.cursor.details = std::move(sent);
  finished_.insert(path);
  return std::move(index->frame);
}

std::optional<Frame> StoredStream::next_of(const Unread& file) {
  if (finished_.contains(file.path)) return std::nullopt;
  try {
    if (file.kind == FrameKind::Detail && request_.takes_indexes && !begun_.contains(file.path)) {
      if (auto index = index_in_place_of(file.path)) return index;
    }
    FrameFile& frames = begun_.try_emplace(file.path, file.path).first->second;
    const auto next_lacking = [&]() -> std::optional<Frame> {
      while (const auto frame = frames.next()) {
        if (take_if_lacking(frame->header)) return Frame::copy_of(*frame);
      }
      return std::nullopt;
    };
    if (auto frame = next_lacking()) return frame;
    // A file is made before it is locked, so an empty one is not finished either.
    if (frames.bytes_read() == 0 || is_being_written(file.path)) return std::nullopt;
    if (auto frame = next_lacking()) return frame;
  } catch (const Error&) {
    must_list_ = file.kind != FrameKind::Evicted;  // It may have been replaced by a compacted one.
  }
  begun_.erase(file.path);
  // The list of evictions is written again under the same name.
  if (file.kind != FrameKind::Evicted) finished_.insert(file.path);
  return std::nullopt;
}

bool StoredStream::take_if_lacking(const FrameHeader& header) {
  Cursor& cursor = request_.cursor;
  if (header.stream != stream_) return false;
  switch (header.kind) {
    case FrameKind::Definitions:
      return advance(cursor.next_definitions, header.sequence);
    case FrameKind::Summary:
    case FrameKind::History:
      return advance(cursor.next_summary, header.sequence);
    case FrameKind::Detail:
      return insert_new(cursor.details, header.sequence);
    case FrameKind::Tensor:
      return insert_new(cursor.tensors, header.sequence);
    case FrameKind::Evicted:
      return std::exchange(evictions_checksum_, header.payload_checksum) != header.payload_checksum;
    case FrameKind::Index:
      return false;
    default:
      return is_stream_kind(header.kind);
  }
}

}  // namespace stepscope
