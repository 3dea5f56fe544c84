// The files that a capture folder holds for each stream. While a run lasts, any of them may go at any time.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/format/frame.h"

namespace stepscope {

struct StreamFile {
  std::string path;
  std::uint64_t number =
      0;  // Its first sequence number. For a history, that of the summary which follows it.
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point written_at;
};

// Each list is by number.
struct StreamFiles {
  std::vector<StreamFile> summaries;
  std::vector<StreamFile> histories;
  std::vector<StreamFile> details;
  std::vector<StreamFile> tensors;
  std::vector<StreamFile> evicted;  // At most one.

  std::uint64_t bytes() const;
  // The history to read in place of the summaries from `next_summary` on: because some of those are gone, or
  // so that no more than `most_exact_bytes` of them remain to be read. Null if they are to be read
  // themselves.
  const StreamFile* history_for(std::uint64_t next_summary, std::uint64_t most_exact_bytes) const;
};

// Of summaries, so that a capture of any length opens in seconds.
inline constexpr std::uint64_t kExactBytesToOpen = std::uint64_t{32} << 20;

// A folder that cannot be read is empty.
std::map<StreamId, StreamFiles> list_streams(const std::string& folder);
StreamFiles list_stream(const std::string& folder, StreamId stream);

// Of the files whose number is at least `from`.
std::uint64_t bytes_of(const std::vector<StreamFile>& files, std::uint64_t from = 0);

// Empty if the file is gone, or has no intact frame of this kind.
std::optional<Frame> read_first_frame(const std::string& path, FrameKind kind);
std::optional<Frame> read_evicted_frame(const std::string& folder, StreamId stream);

}  // namespace stepscope
