#include "model/analysis/compilations.h"

#include <algorithm>

#include "model/format/observation_kind.h"

namespace stepscope {

std::vector<Compilation> compilations_in(const History& history, TimeRange time) {
  std::vector<Compilation> found;
  for (const Observation& seen : history.observations) {
    if (seen.kind != ObservationKind::Compilation || seen.time_ns < 0) continue;
    const auto duration_ns = static_cast<std::int64_t>(std::min<std::uint64_t>(seen.count, seen.time_ns));
    const TimeRange own{seen.time_ns - duration_ns, seen.time_ns};
    if (own.touches(time)) found.push_back({own, seen.text, seen.total, seen.source});
  }
  return found;
}

}  // namespace stepscope
