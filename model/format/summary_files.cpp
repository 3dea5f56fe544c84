#include "model/format/summary_files.h"

#include <algorithm>
#include <utility>

#include "model/format/error.h"
#include "model/format/stream_files.h"

namespace stepscope {

SummaryFiles::SummaryFiles(std::string folder, StreamId stream)
    : folder_(std::move(folder)), stream_(stream) {}

std::optional<Frame> SummaryFiles::next(std::uint64_t sequence) {
  constexpr int kMostListings = 8;
  for (int listing = 0; listing < kMostListings; ++listing) {
    try {
      if (file_ && sequence == next_in_file_) {
        if (auto frame = read_on(sequence)) return frame;
      }
      return seek(sequence);
    } catch (const Error&) {
      file_.reset();  // It was removed since the folder was listed, so something else now stands for it.
    }
  }
  return std::nullopt;
}

std::optional<Frame> SummaryFiles::read_on(std::uint64_t sequence) {
  while (const auto frame = file_->next()) {
    const FrameHeader& header = frame->header;
    if (header.kind != FrameKind::Summary && header.kind != FrameKind::History) continue;
    next_in_file_ = header.sequence + 1;
    if (header.sequence >= sequence) return Frame::copy_of(*frame);
  }
  file_.reset();
  return std::nullopt;
}

std::optional<Frame> SummaryFiles::seek(std::uint64_t sequence) {
  StreamFiles files = list_stream(folder_, stream_);
  while (const StreamFile* history = files.history_for(sequence, kExactBytesToOpen)) {
    file_.emplace(history->path);
    if (auto frame = read_on(sequence)) return frame;
    files.histories.erase(files.histories.begin() + (history - files.histories.data()));  // Damaged.
  }
  auto segment = std::ranges::upper_bound(files.summaries, sequence, {}, &StreamFile::number);
  if (segment != files.summaries.begin()) --segment;
  for (; segment != files.summaries.end(); ++segment) {
    file_.emplace(segment->path);
    if (auto frame = read_on(sequence)) return frame;
  }
  return std::nullopt;
}

}  // namespace stepscope
