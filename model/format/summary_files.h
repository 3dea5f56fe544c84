// Reads one stream's summaries from its folder in rising order, for a viewer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/format/frame_file.h"

namespace stepscope {

class SummaryFiles {
 public:
  SummaryFiles(std::string folder, StreamId stream);

  // The Summary frame with this number, or a History frame in its place, or if it was lost, the first one
  // after it. Either way, go on from its sequence number plus one. Empty if the folder has none of them.
  std::optional<Frame> next(std::uint64_t sequence);

 private:
  std::optional<Frame> read_on(std::uint64_t sequence);
  std::optional<Frame> seek(std::uint64_t sequence);

  std::string folder_;
  StreamId stream_;
  std::optional<FrameFile> file_;
  std::uint64_t next_in_file_ = 0;
};

}  // namespace stepscope
