#include "capture/recorder/table_limits.h"

#include "capture/recorder/clock.h"
#include "model/format/observation_kind.h"

namespace stepscope {

void TableLimits::reached(std::string_view what, std::uint64_t most, std::string_view outcome) {
  constexpr std::size_t kMostNoted = 64;
  const std::scoped_lock lock(mutex_);
  if (noted_.contains(what) || noted_.size() >= kMostNoted) return;
  noted_.emplace(what);
  std::string text = "more than " + std::to_string(most) + ' ';
  waiting_.push_back({.time_ns = now_ns(),
                      .kind = ObservationKind::LimitReached,
                      .count = most,
                      .text = text.append(what).append(": ").append(outcome)});
}

void TableLimits::take(std::vector<Observation>& into) {
  const std::scoped_lock lock(mutex_);
  into.insert(into.end(), waiting_.begin(), waiting_.end());
  waiting_.clear();
}

}  // namespace stepscope
