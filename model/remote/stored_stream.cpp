#include "model/remote/stored_stream.h"

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <utility>

#include "model/format/error.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

int turn_of(FrameKind kind) {
  if (kind == FrameKind::History) return 0;
  if (kind == FrameKind::Summary) return 1;
  if (kind == FrameKind::Evicted) return 2;
  return kind == FrameKind::Detail ? 3 : 4;
}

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

std::vector<SegmentName> segments_in(const std::string& capture_path) {
  std::vector<SegmentName> names;
  std::error_code error;
  for (fs::directory_iterator entry(capture_path, error), end; entry != end; entry.increment(error)) {
    const auto name = SegmentName::parse(entry->path().filename().string());
    if (name && entry->is_regular_file(error)) names.push_back(*name);
  }
  std::ranges::sort(names, {}, [](const SegmentName& name) {
    return std::tuple(name.stream, turn_of(name.kind), name.first_sequence);
  });
  return names;
}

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
  bytes_on_disk_ = 0;
  std::vector<SegmentName> names = segments_in(capture_path_);
  std::erase_if(names, [&](const SegmentName& name) { return name.stream != stream_; });
  std::set<std::string> present;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string path = *present.insert(capture_path_ + '/' + names[i].file_name()).first;
    std::error_code error;
    if (const std::uint64_t bytes = fs::file_size(path, error); !error) bytes_on_disk_ += bytes;
    const bool has_next = i + 1 < names.size() && names[i + 1].kind == names[i].kind;
    if (!finished_.contains(path) && !has_all(names[i], has_next ? names[i + 1].first_sequence : UINT64_MAX))
      unread_.push_back({path, names[i].kind});
  }
  std::erase_if(finished_, [&](const std::string& path) { return !present.contains(path); });
  std::erase_if(begun_, [&](const auto& entry) {
    return std::ranges::count(unread_, entry.first, &Unread::path) == 0;
  });
}

bool StoredStream::has_all(const SegmentName& name, std::uint64_t end_sequence) const {
  const Cursor& cursor = request_.cursor;
  if (name.kind == FrameKind::Summary) return cursor.next_summary >= end_sequence;
  if (name.kind == FrameKind::History) return cursor.next_summary >= name.first_sequence;
  if (name.kind == FrameKind::Detail)
    return cursor.details.first_missing(name.first_sequence) >= end_sequence;
  return name.kind == FrameKind::Tensor && cursor.tensors.first_missing() == UINT64_MAX;
}

std::optional<Frame> StoredStream::next_of(const Unread& file) {
  try {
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
    must_list_ = finished_.insert(file.path).second;  // It may have been replaced by a compacted one.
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
