// Removes a stream's detail, a segment at a time, and notes it in the stream's Evicted frame first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/retention/stream_on_disk.h"
#include "model/store/time_range.h"

namespace stepscope {

// Members throw Error if the folder cannot be changed.
class DetailEviction {
 public:
  explicit DetailEviction(StreamOnDisk& stream) : stream_(stream) {}

  // The oldest sealed segment that is not kept for an anomaly, or the least important of those if they take
  // more than their part. False if there is none.
  bool evict_oldest();
  // Even one that is kept, the least important first. The last segment only if `has_writer` is false.
  bool evict_any(bool has_writer);

 private:
  struct Extent {
    std::uint64_t end_frame = 0;
    std::optional<TimeRange> time;  // None if it has no frame.
    std::size_t importance = 0;     // 0 for detail like any other.
  };

  const Extent& extent_of(std::size_t segment);
  std::size_t least_important(std::size_t segments);
  void evict(std::size_t segment);

  StreamOnDisk& stream_;
  std::optional<std::vector<TimeRange>> kept_times_;
  std::map<std::uint64_t, Extent> extents_;  // By the segment's number.
};

}  // namespace stepscope
