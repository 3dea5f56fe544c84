#pragma once

#include <cstdint>

namespace stepscope {

struct TimeRange {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t duration_ns() const { return end_ns - begin_ns; }
  bool contains(std::int64_t time_ns) const { return begin_ns <= time_ns && time_ns <= end_ns; }
  bool operator==(const TimeRange&) const = default;
};

}  // namespace stepscope
