#include "model/store/ingest/phase_tracker.h"

#include <algorithm>

namespace stepscope {

MarkKind begin_mark_of(Phase phase) {
  return std::array{MarkKind::DataBegin, MarkKind::ForwardBegin, MarkKind::BackwardBegin,
                    MarkKind::OptimizerBegin}[raw(phase)];
}

MarkKind end_mark_of(Phase phase) {
  return std::array{MarkKind::DataEnd, MarkKind::ForwardEnd, MarkKind::BackwardEnd,
                    MarkKind::OptimizerEnd}[raw(phase)];
}

void PhaseTracker::observe(const Mark& mark) {
  switch (mark.kind) {
    case MarkKind::DataBegin:
      return begin(Phase::Data, mark);
    case MarkKind::DataEnd:
      return end(Phase::Data, mark.time_ns);
    case MarkKind::ForwardBegin:
      return begin(Phase::Forward, mark);
    case MarkKind::ForwardEnd:
      return end(Phase::Forward, mark.time_ns);
    case MarkKind::BackwardBegin:
      return begin(Phase::Backward, mark);
    case MarkKind::BackwardEnd:
      return end(Phase::Backward, mark.time_ns);
    case MarkKind::OptimizerBegin:
      return begin(Phase::Optimizer, mark);
    case MarkKind::OptimizerEnd:
      return end(Phase::Optimizer, mark.time_ns);
    case MarkKind::Paused:
      return finish(mark.time_ns);
    case MarkKind::StepsBegin:
      first_begin_ns_ = mark.time_ns;
      return;
    default:
      return;
  }
}

void PhaseTracker::begin(Phase phase, const Mark& mark) {
  constexpr std::size_t kDeepest = 64;
  const std::size_t same = std::ranges::find(open_, phase, &OpenPhase::phase) - open_.begin();
  close_from(same < from_earlier_steps_ ? same : std::min(open_.size(), kDeepest), mark.time_ns);
  open_.push_back({phase, mark.subject, {since_ns_, since_ns_}});
  if (!first_begin_ns_) first_begin_ns_ = since_ns_;
}

void PhaseTracker::end(Phase phase, std::int64_t time_ns) {
  const auto innermost = std::ranges::find(open_.rbegin(), open_.rend(), phase, &OpenPhase::phase);
  if (innermost != open_.rend()) close_from(open_.rend() - innermost - 1, time_ns);
}

void PhaseTracker::close_from(std::size_t depth, std::int64_t time_ns) {
  if (!open_.empty() && time_ns > since_ns_) phases_.push_back({{since_ns_, time_ns}, open_.back().phase});
  since_ns_ = std::max(since_ns_, time_ns);
  open_.resize(depth);
  from_earlier_steps_ = std::min(from_earlier_steps_, depth);
}

AppendLog<PhaseInterval>::Iterator PhaseTracker::first_ending_after(std::int64_t time_ns) const {
  return std::ranges::upper_bound(phases_, time_ns, {},
                                  [](const PhaseInterval& interval) { return interval.time.end_ns; });
}

std::array<std::int64_t, kPhaseCount> PhaseTracker::time_by_phase(TimeRange range) const {
  std::array<std::int64_t, kPhaseCount> sums{};
  if (hull(range, forgotten_time_) == range) sums = forgotten_ns_;
  for (auto at = first_ending_after(range.begin_ns); at != phases_.end() && at->time.begin_ns < range.end_ns;
       ++at) {
    sums[raw(at->phase)] += intersection(at->time, range).duration_ns();
  }
  if (!open_.empty()) {
    sums[raw(open_.back().phase)] += intersection({since_ns_, kAllTime.end_ns}, range).duration_ns();
  }
  return sums;
}

std::vector<OpenPhase> PhaseTracker::open_at(std::int64_t time_ns) const {
  std::vector<OpenPhase> open = open_;
  for (OpenPhase& each : open) each.time.end_ns = std::max(since_ns_, time_ns);
  return open;
}

std::size_t PhaseTracker::forget_since(std::int64_t time_ns, std::size_t most_intervals) {
  const auto first = std::ranges::lower_bound(phases_, time_ns, {},
                                              [](const PhaseInterval& each) { return each.time.begin_ns; });
  const auto count = static_cast<std::size_t>(phases_.end() - first);
  if (count <= most_intervals) return 0;
  if (forgotten_time_.begin_ns < time_ns) {
    forgotten_time_ = first->time;
    forgotten_ns_ = {};
  }
  const std::size_t surplus = count - (most_intervals / 2);
  std::size_t forgotten = 0;
  phases_.keep_if([&](const PhaseInterval& interval) {
    if (interval.time.begin_ns < time_ns || forgotten == surplus) return true;
    ++forgotten;
    forgotten_time_.end_ns = interval.time.end_ns;
    forgotten_ns_[raw(interval.phase)] += interval.time.duration_ns();
    return false;
  });
  return surplus;
}

void PhaseTracker::add_open_marks(std::vector<Mark>& marks) const {
  for (const OpenPhase& open : open_) marks.push_back({since_ns_, begin_mark_of(open.phase), open.subject});
}

bool PhaseTracker::any_phase_in(TimeRange range) const {
  const auto next = first_ending_after(range.begin_ns);
  if (next != phases_.end()) return next->time.begin_ns < range.end_ns;
  return !open_.empty() && since_ns_ < range.end_ns;
}

}  // namespace stepscope
