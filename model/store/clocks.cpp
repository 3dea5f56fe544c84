#include "model/store/clocks.h"

#include <algorithm>
#include <cstdlib>

#include "model/store/clock_drift.h"

namespace stepscope {

std::int64_t Clock::offset_ns(std::int64_t own_ns) const {
  if (fixes.empty()) return 0;
  const auto after = std::ranges::upper_bound(fixes, own_ns, {}, &ClockFix::own_ns);
  if (after == fixes.begin()) return after->offset_ns;
  const ClockFix& before = *(after - 1);
  if (after == fixes.end()) return before.offset_ns;
  const double share =
      static_cast<double>(own_ns - before.own_ns) / static_cast<double>(after->own_ns - before.own_ns);
  return before.offset_ns +
         static_cast<std::int64_t>(share * static_cast<double>(after->offset_ns - before.offset_ns));
}

std::optional<std::int64_t> Clock::uncertainty_ns(std::int64_t own_ns) const {
  if (basis == ClockBasis::SameClock) return 0;
  if (basis != ClockBasis::Collectives || fixes.empty()) return std::nullopt;
  const ClockFix bounds = bounds_at(*this, clamp_time(own_ns));
  return std::max(std::abs(bounds.offset_ns - bounds.lowest_ns),
                  std::abs(bounds.highest_ns - bounds.offset_ns));
}

const Clock& clock_of(const Snapshot& snapshot, const Process& process) {
  static const Clock kSame;
  if (!snapshot.clocks) return kSame;
  const auto index = snapshot.clocks->index_of.find(process.stream);
  return index == snapshot.clocks->index_of.end() ? kSame : snapshot.clocks->clocks[index->second];
}

std::int64_t to_shared(const Snapshot& snapshot, const Process& process, std::int64_t own_ns) {
  if (!snapshot.clocks) return own_ns;
  own_ns = clamp_time(own_ns);
  return clamp_time(own_ns + clock_of(snapshot, process).offset_ns(own_ns));
}

std::int64_t to_own(const Snapshot& snapshot, const Process& process, std::int64_t shared_ns) {
  if (!snapshot.clocks) return shared_ns;
  const Clock& clock = clock_of(snapshot, process);
  shared_ns = clamp_time(shared_ns);
  // The offset changes slowly, so each round gains several digits.
  std::int64_t own_ns = shared_ns;
  for (int round = 0; round < 4; ++round) own_ns = clamp_time(shared_ns - clock.offset_ns(own_ns));
  return own_ns;
}

TimeRange to_shared(const Snapshot& snapshot, const Process& process, TimeRange own) {
  if (!snapshot.clocks) return own;
  own = {clamp_time(own.begin_ns), clamp_time(own.end_ns)};
  const std::int64_t offset_ns =
      clock_of(snapshot, process).offset_ns(own.begin_ns + (own.duration_ns() / 2));
  return {clamp_time(own.begin_ns + offset_ns), clamp_time(own.end_ns + offset_ns)};
}

TimeRange to_own(const Snapshot& snapshot, const Process& process, TimeRange shared) {
  if (!snapshot.clocks) return shared;
  shared = {clamp_time(shared.begin_ns), clamp_time(shared.end_ns)};
  const std::int64_t middle_ns = shared.begin_ns + (shared.duration_ns() / 2);
  const std::int64_t offset_ns = clock_of(snapshot, process).offset_ns(to_own(snapshot, process, middle_ns));
  return {clamp_time(shared.begin_ns - offset_ns), clamp_time(shared.end_ns - offset_ns)};
}

std::optional<std::int64_t> uncertainty_between(const Snapshot& snapshot, const Process& first,
                                                const Process& second, std::int64_t own_ns) {
  const Clock& first_clock = clock_of(snapshot, first);
  const Clock& second_clock = clock_of(snapshot, second);
  if (&first_clock == &second_clock) return 0;
  std::optional<std::int64_t> sum_ns = first_clock.uncertainty_ns(own_ns);
  const auto other_ns =
      second_clock.uncertainty_ns(to_own(snapshot, second, to_shared(snapshot, first, own_ns)));
  if (!sum_ns || !other_ns) return std::nullopt;
  add_saturating(*sum_ns, *other_ns);
  return sum_ns;
}

}  // namespace stepscope
