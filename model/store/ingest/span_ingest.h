#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// The spans of Detail frames into a process's `lanes` and `totals`.
class SpanIngest {
 public:
  // Returns how many spans made no sense and were left out.
  std::uint64_t add(const Detail& detail, Process& process);

  std::uint64_t frames() const { return frames_; }
  const std::optional<TimeRange>& time() const { return time_; }
  const std::vector<TimeRange>& frame_times();  // By begin.

 private:
  std::uint64_t frames_ = 0;
  std::optional<TimeRange> time_;
  std::vector<TimeRange> frame_times_;
  std::size_t sorted_frame_times_ = 0;
};

}  // namespace stepscope
