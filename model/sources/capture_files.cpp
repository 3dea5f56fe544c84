#include "model/sources/capture_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"
#include "model/format/pack_repair.h"
#include "model/format/payloads.h"
#include "model/format/stream_files.h"
#include "model/sources/detail_origins.h"
#include "model/sources/indexed_segments.h"
#include "model/sources/joined_nodes.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// A file with no frame in this many bytes is taken for something else, unless it begins like a frame.
constexpr std::uint64_t kForeignAfterBytes = std::uint64_t{1} << 20;

struct Segment {
  SegmentName name;
  std::string path;
  std::uint64_t bytes = 0;
};

std::vector<fs::directory_entry> list_folder(const std::string& folder, std::error_code& error) {
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    entries.push_back(*entry);
  return entries;
}

// By stream, then in the order they were written.
std::vector<Segment> list_segments(const std::string& folder, FrameKind kind,
                                   const std::function<bool(StreamId)>& is_wanted) {
  std::vector<Segment> segments;
  std::error_code error;
  for (const fs::directory_entry& entry : list_folder(folder, error)) {
    const auto name = SegmentName::parse(entry.path().filename().string());
    if (!name || name->kind != kind || (is_wanted && !is_wanted(name->stream))) continue;
    const std::uint64_t bytes = entry.file_size(error);
    // Opening a pipe would wait for ever.
    if (!entry.is_other(error))
      segments.push_back({*name, entry.path(), bytes == static_cast<std::uint64_t>(-1) ? 0 : bytes});
  }
  std::ranges::sort(segments, {}, [](const Segment& segment) {
    return std::tuple(segment.name.stream, segment.name.first_sequence);
  });
  return segments;
}

std::string first_bytes(const std::string& path, std::size_t count) {
  std::string bytes(count, '\0');
  std::ifstream file(path, std::ios::binary);
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

Error foreign_error(const std::string& path) {
  return Error(path + " is not a Stepscope capture or a Chrome JSON trace; record one with " +
               "`stepscope run SCRIPT.py`");
}

// A cut that falls between two frames shows only in the frames that open and close a packed file.
class PackCheck {
 public:
  void observe(const FrameView& frame, Reading& reading) {
    const FrameHeader& header = frame.header;
    if (header.is_newer_format()) return;
    if (header.kind == FrameKind::PackBegin) {
      is_open_ = true;
      frames_ = 0;
    } else if (header.kind == FrameKind::PackEnd) {
      lacks_frames_ = lacks_frames_ || frames_ < header.sequence;
      is_open_ = false;
    } else {
      ++frames_;
      if (header.kind == FrameKind::PackLoss) reading.was_packed_with_loss = true;
      if (auto repair = decode_repair(frame)) reading.packed_repairs.push_back(std::move(*repair));
    }
  }

  void amend(ScanDamage& damage) const {
    damage.cut_off = damage.cut_off || is_open_;
    if (lacks_frames_ && damage.regions == 0) damage.regions = 1;
  }

 private:
  bool is_open_ = false;
  bool lacks_frames_ = false;
  std::uint64_t frames_ = 0;
};

// False if the file held no frame. An error while reading is noted, and what came before it stands.
bool scan_file(const std::string& path, Reading& reading, std::uint64_t give_up_after_bytes) {
  const std::uint64_t bytes_before = reading.progress.bytes_done;
  std::optional<FrameFile> file;
  const auto read_more = [&] {
    try {
      if (!file) file.emplace(path);
      return file->read_more();
    } catch (const Error& error) {
      reading.unreadable_files[path] = error.what();
      return false;
    }
  };

  reading.unreadable_files.erase(path);
  PackCheck pack;
  bool has_frame = false;
  DetailPlace place{file_origin(path)};
  for (std::uint64_t block_begin = 0; read_more(); block_begin = file->bytes_read()) {
    while (const auto frame = file->next_buffered()) {
      has_frame = true;
      pack.observe(*frame, reading);
      // It ends in this block.
      place.extent = {block_begin - std::min<std::uint64_t>(block_begin, frame->bytes.size()),
                      file->bytes_read()};
      reading.adapter.add(*frame, place);
    }
    if (!has_frame && file->bytes_read() > give_up_after_bytes) break;
    if (reading.progress.state == SourceState::Loading && reading.progress.bytes_total > 0) {
      reading.progress.bytes_done = std::min(bytes_before + file->bytes_read(), reading.progress.bytes_total);
    }
    reading.check_in();
  }
  if (file && !file->has_partial_frame()) reading.scanned_bytes[path] = file->bytes_read();
  ScanDamage damage = file ? file->damage() : ScanDamage{};
  pack.amend(damage);
  reading.damaged_files.erase(path);
  if (damage.cut_off || damage.regions > 0) reading.damaged_files[path] = damage;
  return has_frame;
}

bool is_unchanged(const Segment& segment, const Reading& reading) {
  const auto scanned = reading.scanned_bytes.find(segment.path);
  return scanned != reading.scanned_bytes.end() && scanned->second == segment.bytes;
}

// False if a running job has removed the file since it was listed.
bool scan_unless_removed(const std::string& path, Reading& reading) {
  scan_file(path, reading, UINT64_MAX);
  std::error_code error;
  if (!reading.unreadable_files.contains(path) ||
      fs::symlink_status(path, error).type() != fs::file_type::not_found)
    return true;
  reading.unreadable_files.erase(path);
  return false;
}

// Their sequence numbers interleave, and a running job may remove one at any time.
void read_tensor_segments(const std::vector<Segment>& segments, Reading& reading) {
  for (const Segment& segment : segments) {
    if (is_unchanged(segment, reading)) continue;
    scan_unless_removed(segment.path, reading);
  }
}

// False if it stopped at a summary segment that has been removed.
bool read_segments(const std::vector<Segment>& segments, Reading& reading) {
  // The streams take turns, since a rank's gradient shards wait in memory for those of the others.
  std::vector<std::size_t> order(segments.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return segments[i].name.first_sequence; });
  for (const std::size_t i : order) {
    if (is_unchanged(segments[i], reading)) continue;
    const SegmentName& name = segments[i].name;
    const bool is_last = i + 1 == segments.size() || segments[i + 1].name.stream != name.stream;
    if (is_last || !reading.adapter.has_all(name.stream, name.kind, name.first_sequence,
                                            segments[i + 1].name.first_sequence)) {
      if (!scan_unless_removed(segments[i].path, reading) && name.kind == FrameKind::Summary) return false;
    }
  }
  return true;
}

// False if the history has been removed. After one that is damaged, another may do.
bool read_history(StreamId stream, StreamFiles& files, std::uint64_t most_exact_bytes, Reading& reading) {
  const auto next_summary = [&] { return reading.adapter.cursor(stream).next_summary; };
  while (const StreamFile* history = files.history_for(next_summary(), most_exact_bytes)) {
    if (!scan_unless_removed(history->path, reading)) return false;
    if (next_summary() >= history->number) break;
    files.histories.erase(files.histories.begin() + (history - files.histories.data()));
  }
  return true;
}

// A history is made from one rank's files, so it lacks the norms that only all ranks' shards give.
bool has_sharded_gradients(const StreamFile& history) {
  const auto is_sharded = [](const PlacementDefinition& each) { return !each.shard_ranks.empty(); };
  try {
    FrameFile file(history.path);
    Decompressor decompressor;
    for (auto frame = file.next(); frame && frame->header.kind == FrameKind::Definitions;
         frame = file.next()) {
      const auto payload = decompressor.payload(*frame);
      const auto definitions = payload ? decode_definitions(*payload) : std::nullopt;
      if (definitions && std::ranges::any_of(definitions->placements, is_sharded)) return true;
    }
  } catch (const Error&) {
    return false;  // Reading it will say what is wrong.
  }
  return false;
}

// The segments are listed first: if one is gone by then, the history that stands for it is there after.
bool read_summaries(const std::string& folder, Reading& reading,
                    const std::function<bool(StreamId)>& is_wanted) {
  const std::vector<Segment> segments = list_segments(folder, FrameKind::Summary, is_wanted);
  std::map<StreamId, StreamFiles> streams = list_streams(folder);
  std::erase_if(streams, [](const auto& entry) { return entry.second.histories.empty(); });
  for (auto& [stream, files] : streams) {
    if (is_wanted && !is_wanted(stream)) continue;
    const std::uint64_t most_exact_bytes =
        has_sharded_gradients(files.histories.back())
            ? UINT64_MAX
            : reading.options.most_exact_bytes.value_or(kExactBytesToOpen) / streams.size();
    if (!read_history(stream, files, most_exact_bytes, reading)) return false;
  }
  return read_segments(segments, reading);
}

void read_evictions(const std::string& folder, Reading& reading,
                    const std::function<bool(StreamId)>& is_wanted) {
  for (const Segment& file : list_segments(folder, FrameKind::Evicted, is_wanted))
    scan_unless_removed(file.path, reading);
}

std::vector<std::string> unread_paths(const std::vector<Segment>& segments, const Reading& reading) {
  std::vector<std::string> paths;
  for (const Segment& segment : segments) {
    if (!is_unchanged(segment, reading)) paths.push_back(segment.path);
  }
  return paths;
}

}  // namespace

void read_capture_file(const std::string& path, Reading& reading) {
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  const std::string head = first_bytes(path, kHeaderBytes);
  const bool begins_like_a_frame =
      !head.empty() && kSyncMarker.starts_with(head.substr(0, kSyncMarker.size()));

  reading.progress.bytes_total = error ? 0 : bytes;
  const bool has_frame = scan_file(path, reading, begins_like_a_frame ? UINT64_MAX : kForeignAfterBytes);
  if (has_frame || begins_like_a_frame || !reading.unreadable_files.empty()) return;
  if (head.empty()) throw Error(path + " is empty; record a capture with `stepscope run SCRIPT.py`");
  if (head.starts_with("\x1f\x8b"))
    throw Error(path + " is a gzip file with no Chrome JSON trace in it; unpack it if it is a capture");
  throw foreign_error(path);
}

void read_capture_folder(const std::string& folder, Reading& reading,
                         const std::function<bool(StreamId)>& is_wanted) {
  if (reading.progress.state == SourceState::Loading && reading.progress.bytes_total == 0) {
    for (const FrameKind kind : {FrameKind::Summary, FrameKind::Detail, FrameKind::Tensor}) {
      for (const Segment& segment : list_segments(folder, kind, is_wanted))
        reading.progress.bytes_total += segment.bytes;
    }
  }
  read_indexes(unread_paths(list_segments(folder, FrameKind::Detail, is_wanted), reading), reading);
  while (!read_summaries(folder, reading, is_wanted)) reading.check_in();
  // Listed only now: a running job may have begun another segment with detail that those summaries count.
  read_segments(list_segments(folder, FrameKind::Detail, is_wanted), reading);
  // Detail is noted as evicted before it is removed, so this explains whatever was gone.
  read_evictions(folder, reading, is_wanted);
  read_tensor_segments(list_segments(folder, FrameKind::Tensor, is_wanted), reading);
}

bool holds_capture(const std::string& folder) {
  std::error_code error;
  return std::ranges::any_of(list_folder(folder, error), [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return SegmentName::parse(name) || name.starts_with(kAddressNoteName);
  });
}

void require_capture_folder(const std::string& folder) {
  std::error_code error;
  const std::vector<fs::directory_entry> entries = list_folder(folder, error);
  if (error)
    throw Error("cannot read " + folder + ": " + error.message() + "; check the path and its permissions");
  if (!entries.empty() && !holds_capture(folder)) throw foreign_error(folder);
}

std::optional<std::string> advertised_address(const std::string& folder) {
  const fs::path note = fs::path(folder) / kAddressNoteName;
  std::error_code error;
  if (!fs::is_regular_file(note, error)) return local_node_address(folder);
  const std::string text = first_bytes(note, 256);
  return text.substr(0, text.find('\n'));
}

}  // namespace stepscope
