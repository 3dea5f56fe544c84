#include "model/format/stream_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"

namespace stepscope {
namespace {

std::vector<StreamFile>& list_of(FrameKind kind, StreamFiles& files) {
  switch (kind) {
    case FrameKind::Summary:
      return files.summaries;
    case FrameKind::History:
      return files.histories;
    case FrameKind::Tensor:
      return files.tensors;
    case FrameKind::Evicted:
      return files.evicted;
    default:
      return files.details;
  }
}

std::map<StreamId, StreamFiles> list(const std::string& folder, std::optional<StreamId> only) {
  std::map<StreamId, StreamFiles> streams;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const auto name = SegmentName::parse(entry->path().filename().string());
    struct stat status{};
    if (!name || (only && name->stream != *only)) continue;
    if (::stat(entry->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    list_of(name->kind, streams[name->stream])
        .push_back({entry->path(), name->first_sequence, static_cast<std::uint64_t>(status.st_size),
                    std::chrono::system_clock::from_time_t(status.st_mtime)});
  }
  for (auto& [stream, files] : streams) {
    for (auto* each : {&files.summaries, &files.histories, &files.details, &files.tensors})
      std::ranges::sort(*each, {}, &StreamFile::number);
  }
  return streams;
}

}  // namespace

std::uint64_t StreamFiles::bytes() const {
  return bytes_of(summaries) + bytes_of(histories) + bytes_of(details) + bytes_of(tensors) +
         bytes_of(evicted);
}

const StreamFile* StreamFiles::history_for(std::uint64_t next_summary, std::uint64_t most_exact_bytes) const {
  const auto can_go_on_from = [&](std::uint64_t sequence) {
    return !summaries.empty() && summaries.front().number <= sequence &&
           bytes_of(summaries, sequence) <= most_exact_bytes;
  };
  const StreamFile* chosen = nullptr;
  for (const StreamFile& history : histories) {
    if (history.number <= next_summary) continue;
    if (can_go_on_from(chosen ? chosen->number : next_summary)) break;
    chosen = &history;
  }
  return chosen;
}

std::map<StreamId, StreamFiles> list_streams(const std::string& folder) { return list(folder, std::nullopt); }

StreamFiles list_stream(const std::string& folder, StreamId stream) { return list(folder, stream)[stream]; }

std::uint64_t bytes_of(const std::vector<StreamFile>& files, std::uint64_t from) {
  std::uint64_t bytes = 0;
  for (const StreamFile& file : files) bytes += file.number >= from ? file.bytes : 0;
  return bytes;
}

std::optional<Frame> read_first_frame(const std::string& path, FrameKind kind) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;  // A pipe would wait for ever.
  try {
    FrameFile file(path);
    while (const auto frame = file.next()) {
      if (frame->header.kind == kind) return Frame::copy_of(*frame);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::optional<Frame> read_evicted_frame(const std::string& folder, StreamId stream) {
  return read_first_frame(folder + "/" + SegmentName{stream, FrameKind::Evicted}.file_name(),
                          FrameKind::Evicted);
}

}  // namespace stepscope
