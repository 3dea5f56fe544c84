#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace stepscope {

struct TimeRange {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t duration_ns() const { return end_ns - begin_ns; }
  bool contains(std::int64_t time_ns) const { return begin_ns <= time_ns && time_ns <= end_ns; }
  bool touches(TimeRange other) const { return begin_ns <= other.end_ns && other.begin_ns <= end_ns; }
  bool operator==(const TimeRange&) const = default;
};

// The store keeps every time strictly inside this range, so no difference of two overflows.
inline constexpr TimeRange kAllTime{-(std::int64_t{1} << 61), std::int64_t{1} << 62};

inline std::int64_t clamp_time(std::int64_t time_ns) {
  return std::clamp(time_ns, kAllTime.begin_ns + 1, kAllTime.end_ns - 1);
}

inline TimeRange hull(TimeRange left, TimeRange right) {
  return {std::min(left.begin_ns, right.begin_ns), std::max(left.end_ns, right.end_ns)};
}

// Of no duration when they do not overlap.
inline TimeRange intersection(TimeRange left, TimeRange right) {
  const std::int64_t begin_ns = std::max(left.begin_ns, right.begin_ns);
  return {begin_ns, std::max(begin_ns, std::min(left.end_ns, right.end_ns))};
}

// For amounts that are not negative. The sum sticks at the type's limit, whatever the order of its terms.
template <typename Integer>
void add_saturating(Integer& sum, Integer amount) {
  if (__builtin_add_overflow(sum, amount, &sum)) sum = std::numeric_limits<Integer>::max();
}

}  // namespace stepscope
