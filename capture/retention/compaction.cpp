#include "capture/retention/compaction.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "capture/retention/whole_file.h"
#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"
#include "model/format/payloads.h"
#include "model/format/retention_codec.h"
#include "model/store/history_compactor.h"

namespace stepscope {
namespace {

// Reads a history and the segments after it, and writes the history that stands for them all.
class Compaction {
 public:
  explicit Compaction(const StreamOnDisk& stream) : stream_(stream) {
    compactor_.emplace(stream.allowance.history_bytes());
  }

  std::uint64_t next_summary() const { return next_summary_; }

  // False if it was asked to stop, or another process has removed the file.
  bool read(const StreamFile& segment) {
    try {
      FrameFile file(segment.path);
      while (const auto frame = file.next()) {
        if (stream_.stop.stop_requested()) return false;
        take(*frame);
      }
      is_cut_off_ = file.damage().cut_off;
      return true;
    } catch (const Error&) {
      std::error_code error;
      if (std::filesystem::exists(segment.path, error)) throw;
      return false;
    }
  }

  StreamFile write(std::uint64_t summary_frames) {
    const std::uint64_t lost_at_end = std::max<std::uint64_t>(
        summary_frames - std::min(summary_frames, next_summary_), is_cut_off_ ? 1 : 0);
    Checkpoint checkpoint{.history = compactor_->save(), .lost_frames = lost_frames_ + lost_at_end};
    checkpoint.kept_times = compactor_->kept_times();
    compactor_.reset();
    const Frame frame = history_frame(stream_.id, summary_frames, checkpoint);

    std::vector<std::string_view> parts;
    parts.reserve(definitions_.size() + 1);
    for (const auto& [sequence, bytes] : definitions_) parts.emplace_back(bytes);
    parts.emplace_back(frame.bytes);
    StreamFile file = write_whole_file(
        stream_.folder, SegmentName{stream_.id, FrameKind::History, summary_frames}.file_name(), parts);
    file.number = summary_frames;
    return file;
  }

 private:
  void take(const FrameView& frame) {
    const FrameHeader& header = frame.header;
    const bool is_new = header.kind == FrameKind::Definitions
                            ? definitions_.empty() || header.sequence > definitions_.rbegin()->first
                            : header.sequence >= next_summary_;
    if (header.is_newer_format())
      throw Error("a newer Stepscope writes to " + stream_.folder + "; update this one");
    const auto payload = is_new ? decompressor_.payload(frame) : std::nullopt;
    if (!payload) return;
    if (header.kind == FrameKind::Definitions) {
      if (is_restatement(header)) definitions_.clear();
      definitions_[header.sequence] = frame.bytes;
      const auto definitions = decode_definitions(*payload);
      if (definitions && definitions->process) begin_ns_ = definitions->process->begin_ns;
    } else if (header.kind == FrameKind::History) {
      auto checkpoint = decode_checkpoint(*payload);
      if (!checkpoint) return;
      compactor_->add(std::move(checkpoint->history));
      lost_frames_ = checkpoint->lost_frames;
      next_summary_ = header.sequence + 1;
    } else if (header.kind == FrameKind::Summary) {
      auto summary = decode_summary(*payload);
      if (!summary) return;
      if (!begin_ns_) begin_ns_ = header.begin_ns;
      compactor_->add(std::move(*summary), *begin_ns_);
      lost_frames_ += header.sequence - next_summary_;
      next_summary_ = header.sequence + 1;
    }
  }

  const StreamOnDisk& stream_;
  std::optional<HistoryCompactor> compactor_;
  Decompressor decompressor_;
  std::map<std::uint64_t, std::string> definitions_;  // Frames, by sequence number.
  std::optional<std::int64_t> begin_ns_;
  std::uint64_t next_summary_ = 0;
  std::uint64_t lost_frames_ = 0;
  bool is_cut_off_ = false;
};

// Of the segments that begin before `end`, or of all. False if nothing was written.
bool write_history(StreamOnDisk& stream, std::optional<std::uint64_t> end) {
  Compaction compaction(stream);
  std::vector<StreamFile>& histories = stream.files.histories;
  for (const StreamFile& history : histories | std::views::reverse) {
    if (!compaction.read(history)) return false;
    if (compaction.next_summary() > 0) break;  // Otherwise it is damaged, and the one before it will do.
  }
  const std::uint64_t begin = compaction.next_summary();
  for (const StreamFile& segment : stream.files.summaries) {
    const bool is_wanted = segment.number >= begin && (!end || segment.number < *end);
    if (is_wanted && !compaction.read(segment)) return false;
  }
  const std::uint64_t summary_frames = end.value_or(compaction.next_summary());
  // Another process may have been quicker, and removed segments while the folder was being listed.
  const auto newest = [](const std::vector<StreamFile>& files) {
    return files.empty() ? 0 : files.back().number;
  };
  if (summary_frames == 0 || newest(list_stream(stream.folder, stream.id).histories) > newest(histories))
    return false;
  StreamFile written = compaction.write(summary_frames);
  std::erase_if(histories, [&](const StreamFile& history) { return history.number == summary_frames; });
  histories.insert(std::ranges::upper_bound(histories, summary_frames, {}, &StreamFile::number),
                   std::move(written));
  return true;
}

// The oldest first, so that what remains is always unbroken.
void remove_before(std::uint64_t end, std::vector<StreamFile>& files) {
  while (!files.empty() && files.front().number < end) {
    remove_file(files.front());
    files.erase(files.begin());
  }
}

// The history before the newest stays only if it is a stride after its own predecessor, or if the summaries
// that it stands for are gone.
void thin_histories(StreamOnDisk& stream) {
  std::vector<StreamFile>& histories = stream.files.histories;
  const std::vector<StreamFile>& summaries = stream.files.summaries;
  if (histories.size() < 2) return;
  const auto previous = histories.end() - 2;
  const std::uint64_t since = previous == histories.begin() ? 0 : (previous - 1)->number;
  const std::uint64_t between_bytes = bytes_of(summaries, since) - bytes_of(summaries, previous->number);
  if (since < summaries.front().number || between_bytes >= stream.allowance.history_stride_bytes()) return;
  remove_file(*previous);
  histories.erase(previous);
}

}  // namespace

std::uint64_t uncompacted_bytes(const StreamFiles& files) {
  if (files.summaries.empty()) return 0;
  const std::uint64_t compacted = files.histories.empty() ? 0 : files.histories.back().number;
  const StreamFile& open = files.summaries.back();
  return compacted < open.number ? bytes_of(files.summaries, compacted) - open.bytes : 0;
}

void compact_sealed(StreamOnDisk& stream) {
  if (uncompacted_bytes(stream.files) > 0 && write_history(stream, stream.files.summaries.back().number))
    thin_histories(stream);
}

bool evict_oldest_summaries(StreamOnDisk& stream) {
  StreamFiles& files = stream.files;
  if (files.summaries.size() < 2) return false;
  const auto next_history = [&] {
    return std::ranges::upper_bound(files.histories, files.summaries.front().number, {}, &StreamFile::number);
  };
  if (next_history() == files.histories.end()) compact_sealed(stream);
  if (next_history() == files.histories.end()) return false;
  const StreamFile history = *next_history();
  if (!read_first_frame(history.path, FrameKind::History)) {
    remove_file(history);  // Damaged or gone, so it stands for nothing.
    files.histories.erase(next_history());
    return true;
  }
  remove_before(history.number, files.summaries);
  remove_before(history.number, files.histories);
  return true;
}

bool compact_all(StreamOnDisk& stream) {
  StreamFiles& files = stream.files;
  const std::uint64_t bytes_before = files.bytes();
  const bool has_summaries = !files.summaries.empty();
  if (!has_summaries && bytes_of(files.histories) <= stream.allowance.history_bytes() / 2) return false;
  if (!write_history(stream, std::nullopt)) return false;
  remove_before(UINT64_MAX, files.summaries);
  remove_before(files.histories.back().number, files.histories);
  return has_summaries || files.bytes() < bytes_before;
}

}  // namespace stepscope
