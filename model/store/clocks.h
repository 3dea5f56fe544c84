// How the hosts' clocks relate. A Process keeps the times of its own clock. Snapshot::time, and whatever puts
// processes side by side, is in shared time: that of the first process's clock.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

enum class ClockBasis : std::uint8_t {
  SameClock,    // As the first process's: exact.
  Collectives,  // None can complete on one rank before it has begun on the other.
  WallClock,    // As good as the hosts' wall clocks, which is not known.
  None,         // Nothing relates them.
};

struct ClockFix {
  std::int64_t own_ns = 0;
  std::int64_t offset_ns = 0;  // Shared time less own time: the best estimate, and its bounds.
  std::int64_t lowest_ns = 0;
  std::int64_t highest_ns = 0;
};

struct Clock {
  ClockBasis basis{};
  std::vector<ClockFix> fixes;  // By time. Bounds mean something only with ClockBasis::Collectives.

  std::int64_t offset_ns(std::int64_t own_ns) const;
  std::optional<std::int64_t> uncertainty_ns(std::int64_t own_ns) const;  // Either way. None if unknown.
};

struct Clocks {
  std::vector<Clock> clocks;
  std::map<StreamId, std::size_t> index_of;  // Processes with the same index share a clock exactly.
};

const Clock& clock_of(const Snapshot& snapshot, const Process& process);
std::int64_t to_shared(const Snapshot& snapshot, const Process& process, std::int64_t own_ns);
std::int64_t to_own(const Snapshot& snapshot, const Process& process, std::int64_t shared_ns);
// These two keep the duration.
TimeRange to_shared(const Snapshot& snapshot, const Process& process, TimeRange own);
TimeRange to_own(const Snapshot& snapshot, const Process& process, TimeRange shared);

// How far a difference between the two processes' shared times may be off, near `own_ns` of the first.
// 0 on one host; none if unknown.
std::optional<std::int64_t> uncertainty_between(const Snapshot& snapshot, const Process& first,
                                                const Process& second, std::int64_t own_ns);

}  // namespace stepscope
