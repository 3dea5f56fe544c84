// What a bound on a clock's offset at one time says about another.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "model/store/clocks.h"

namespace stepscope {

// Two clocks are taken to drift apart by at most 100 parts in a million: two ordinary crystals at their
// worst.
inline constexpr std::int64_t kNsPerDriftNs = 10'000;

// Offsets and bounds stay within this, which is 73 years, so that no sum with a time overflows.
inline std::int64_t clamp_offset(std::int64_t offset_ns) {
  return std::clamp(offset_ns, -(std::int64_t{1} << 61), std::int64_t{1} << 61);
}

inline ClockFix drifted(const ClockFix& fix, std::int64_t own_ns) {
  const std::int64_t drift_ns = std::abs(own_ns - fix.own_ns) / kNsPerDriftNs;
  return {own_ns, fix.offset_ns, clamp_offset(fix.lowest_ns - drift_ns),
          clamp_offset(fix.highest_ns + drift_ns)};
}

inline void narrow(ClockFix& fix, const ClockFix& other) {
  const ClockFix bounds = drifted(other, fix.own_ns);
  fix.lowest_ns = std::max(fix.lowest_ns, bounds.lowest_ns);
  fix.highest_ns = std::min(fix.highest_ns, bounds.highest_ns);
}

// Of a clock that has a fix.
inline ClockFix bounds_at(const Clock& clock, std::int64_t own_ns) {
  const auto after = std::ranges::upper_bound(clock.fixes, own_ns, {}, &ClockFix::own_ns);
  ClockFix bounds = drifted(after == clock.fixes.end() ? clock.fixes.back() : *after, own_ns);
  if (after != clock.fixes.begin()) narrow(bounds, *(after - 1));
  bounds.offset_ns = clock.offset_ns(own_ns);
  return bounds;
}

}  // namespace stepscope
