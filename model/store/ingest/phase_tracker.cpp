#include "model/store/ingest/phase_tracker.h"

#include <algorithm>

namespace stepscope {

void PhaseTracker::observe(const Mark& mark) {
  switch (mark.kind) {
    case MarkKind::DataBegin:
      return enter(mark.time_ns, Phase::Data, in_optimizer_);
    case MarkKind::DataEnd:
      return leave(mark.time_ns, Phase::Data);
    case MarkKind::ForwardBegin:
      return enter(mark.time_ns, Phase::Forward, in_optimizer_);
    case MarkKind::ForwardEnd:
      return leave(mark.time_ns, Phase::Forward);
    case MarkKind::BackwardBegin:
      return enter(mark.time_ns, Phase::Backward, in_optimizer_);
    case MarkKind::BackwardEnd:
      return leave(mark.time_ns, Phase::Backward);
    case MarkKind::OptimizerBegin:
      return enter(mark.time_ns, std::nullopt, true);
    case MarkKind::OptimizerEnd:
      if (in_optimizer_) finish(mark.time_ns);
      return;
    default:
      return;
  }
}

void PhaseTracker::enter(std::int64_t time_ns, std::optional<Phase> inner, bool in_optimizer) {
  time_ns = std::max(time_ns, since_ns_);
  if (const auto phase = current(); phase && time_ns > since_ns_) {
    phases_.push_back({{since_ns_, time_ns}, *phase});
  }
  inner_ = inner;
  in_optimizer_ = in_optimizer;
  since_ns_ = time_ns;
  if (!first_begin_ns_ && current()) first_begin_ns_ = time_ns;
}

void PhaseTracker::leave(std::int64_t time_ns, Phase phase) {
  if (inner_ == phase) enter(time_ns, std::nullopt, in_optimizer_);
}

AppendLog<PhaseInterval>::Iterator PhaseTracker::first_ending_after(std::int64_t time_ns) const {
  return std::ranges::upper_bound(phases_, time_ns, {},
                                  [](const PhaseInterval& interval) { return interval.time.end_ns; });
}

std::array<std::int64_t, kPhaseCount> PhaseTracker::time_by_phase(TimeRange range) const {
  std::array<std::int64_t, kPhaseCount> sums{};
  for (auto at = first_ending_after(range.begin_ns); at != phases_.end() && at->time.begin_ns < range.end_ns;
       ++at) {
    sums[raw(at->phase)] += intersection(at->time, range).duration_ns();
  }
  if (const auto open = current()) {
    sums[raw(*open)] += intersection({since_ns_, kAllTime.end_ns}, range).duration_ns();
  }
  return sums;
}

bool PhaseTracker::any_phase_in(TimeRange range) const {
  const auto next = first_ending_after(range.begin_ns);
  if (next != phases_.end()) return next->time.begin_ns < range.end_ns;
  return current() && since_ns_ < range.end_ns;
}

}  // namespace stepscope
