#include "model/analysis/ranks/waiting.h"

#include <algorithm>
#include <utility>

#include "model/analysis/gpu/device_work.h"

namespace stepscope {
namespace {

constexpr std::size_t kOutsidePhases = kPhaseCount;

std::int64_t covered_ns(std::vector<TimeRange> ranges, TimeRange within) {
  std::ranges::sort(ranges, {}, &TimeRange::begin_ns);
  std::int64_t sum_ns = 0;
  for (const TimeRange& range : ranges) {
    const TimeRange part = intersection(range, within);
    sum_ns += part.duration_ns();
    within.begin_ns = part.end_ns;
  }
  return sum_ns;
}

// A trace has no calls, but its kernels tell.
std::optional<std::int64_t> time_in_collectives(const Process& process, const Step& step) {
  if (!process.info.trace) return step.collective_ns;
  std::vector<TimeRange> kernels;
  for (const auto& [key, lane] : process.lanes) {
    if (key.track != Track::Device) continue;
    const auto running = lane.span_at(step.time.begin_ns);
    lane.for_each({running ? running->span.begin_ns : step.time.begin_ns, step.time.end_ns},
                  [&](const SpanView& view) {
                    if (classify_work(process.catalog.text(view.span.name)) == WorkClass::Communication)
                      kernels.push_back({view.span.begin_ns, view.span.end_ns});
                    return true;
                  });
  }
  return kernels.empty() ? std::nullopt : std::optional(covered_ns(std::move(kernels), step.time));
}

const PhaseInterval* phase_at(const History& history, std::int64_t time_ns) {
  const auto found = std::ranges::lower_bound(history.phases, time_ns, {},
                                              [](const PhaseInterval& each) { return each.time.end_ns; });
  return found != history.phases.end() && found->time.contains(time_ns) ? &*found : nullptr;
}

// A rank does not stand still in collectives that overlap, nor in the all-reduces of one backward pass, which
// are DDP's buckets. Each of those waits out the same delay, so only the longest wait counts.
void add_up_waits(const Process& process, std::vector<const Arrival*>& arrivals, RankStep& rank) {
  std::ranges::sort(arrivals, {}, [](const Arrival* each) { return each->time->begin_ns; });
  rank.waiting_ns = 0;
  std::vector<TimeRange> times;
  std::int64_t longest_ns = 0;
  std::int64_t until_ns = kAllTime.begin_ns;
  const PhaseInterval* buckets_of = nullptr;
  for (const Arrival* arrival : arrivals) {
    const Collective& call = *arrival->call;
    const PhaseInterval* phase = phase_at(process.history, call.begin_ns);
    const bool is_bucket = phase && phase->phase == Phase::Backward && call.kind == CollectiveKind::AllReduce;
    if (arrival->time->begin_ns >= until_ns && (!is_bucket || phase != buckets_of)) longest_ns = 0;
    buckets_of = is_bucket ? phase : nullptr;
    until_ns = std::max(until_ns, times.emplace_back(*arrival->time).end_ns);

    const std::int64_t further_ns = std::max<std::int64_t>(*arrival->waiting_ns - longest_ns, 0);
    longest_ns += further_ns;
    add_saturating(*rank.waiting_ns, further_ns);
    // While a device waits, the host may be in any phase.
    if (call.state == CollectiveState::Completed)
      rank.work_ns[phase ? raw(phase->phase) : kOutsidePhases] -= further_ns;
  }
  // A collective may outlast its step.
  rank.waiting_ns = std::min(*rank.waiting_ns, rank.step->time.duration_ns());
  if (!rank.in_collectives_ns) rank.in_collectives_ns = covered_ns(std::move(times), kAllTime);
}

void waits_from_calls(const JobIndex& job, const std::vector<MatchedCollective>& matched, StepWaits& waits) {
  std::vector<std::vector<const Arrival*>> arrivals(job.size());
  for (const MatchedCollective& collective : matched) {
    if (waits.why_unknown.empty()) waits.why_unknown = collective.why_unknown;
    for (const Arrival& arrival : collective.arrivals) {
      if (arrival.is_in_step) arrivals[arrival.place].push_back(&arrival);
    }
  }
  const auto is_known = [](const Arrival* arrival) { return arrival->waiting_ns.has_value(); };
  for (std::size_t place = 0; place < job.size(); ++place) {
    if (waits.ranks[place].step && std::ranges::all_of(arrivals[place], is_known))
      add_up_waits(job[place], arrivals[place], waits.ranks[place]);
  }
}

bool lost_records(const Process& process, const Step& step) {
  return std::ranges::any_of(process.history.drops, [&](const Drop& drop) {
    return drop.other_records > 0 && step.time.touches({drop.begin_ns, drop.end_ns});
  });
}

void waits_from_totals(const JobIndex& job, StepWaits& waits) {
  waits.is_from_totals = true;
  if (std::cmp_less(job.size(), job.world_size())) {
    waits.why_unknown = "there is no recording of " + ranks_text(job.missing_ranks());
    return;
  }
  std::int64_t least_ns = kAllTime.end_ns;
  for (std::size_t place = 0; place < job.size(); ++place) {
    const RankStep& rank = waits.ranks[place];
    const bool lost = rank.step && lost_records(job[place], *rank.step);
    if (lost || !rank.in_collectives_ns) {
      waits.why_unknown = job[place].label() +
                          (lost ? " dropped records in this step" : " has no timed collective in this step");
      return;
    }
    least_ns = std::min(least_ns, *rank.in_collectives_ns);
  }
  for (RankStep& rank : waits.ranks) rank.waiting_ns = *rank.in_collectives_ns - least_ns;
}

// The typical other rank is the upper median, so that half of the ranks may be late together.
void find_lateness(const std::vector<MatchedCollective>& matched, StepWaits& waits) {
  std::vector<std::size_t> known;
  for (std::size_t place = 0; place < waits.ranks.size(); ++place) {
    if (waits.ranks[place].waiting_ns) known.push_back(place);
  }
  if (known.size() < 2) return;
  const auto waiting_of = [&](std::size_t place) { return *waits.ranks[place].waiting_ns; };
  const auto typical = known.begin() + (std::ssize(known) / 2);
  std::ranges::nth_element(known, typical, {}, waiting_of);

  // A rank that is not in the others' collectives waits less too, but no one waits for it.
  std::vector<std::int64_t> behind_ns(waits.ranks.size(), waits.is_from_totals ? kAllTime.end_ns : 0);
  for (const MatchedCollective& collective : matched) {
    if (!collective.last || waits.is_from_totals) continue;
    const std::int64_t first_ns = *std::ranges::max(collective.arrivals, {}, &Arrival::waiting_ns).waiting_ns;
    for (const Arrival& arrival : collective.arrivals)
      add_saturating(behind_ns[arrival.place], first_ns - *arrival.waiting_ns);
  }
  for (const std::size_t place : known) {
    waits.ranks[place].typical = *typical;
    waits.ranks[place].late_ns =
        std::clamp<std::int64_t>(waiting_of(*typical) - waiting_of(place), 0, behind_ns[place]);
  }
}

}  // namespace

std::optional<std::size_t> StepWaits::latest() const {
  const auto found = std::ranges::max_element(ranks, {}, &RankStep::late_ns);
  if (found == ranks.end() || found->late_ns.value_or(0) == 0) return std::nullopt;
  return found - ranks.begin();
}

StepWaits step_waits(const JobIndex& job, std::int64_t step) {
  const bool has_calls = std::ranges::all_of(
      job.processes(), [&](const Process* process) { return has_all_calls(*process, step); });
  return step_waits(job, step, has_calls ? match_collectives(job, step) : std::vector<MatchedCollective>());
}

StepWaits step_waits(const JobIndex& job, std::int64_t step, const std::vector<MatchedCollective>& matched) {
  StepWaits waits{.ranks = std::vector<RankStep>(job.size())};
  bool has_calls = true;
  for (std::size_t place = 0; place < job.size(); ++place) {
    RankStep& rank = waits.ranks[place];
    has_calls = has_calls && has_all_calls(job[place], step);
    rank.step = job.step(place, step);
    if (!rank.step) continue;
    rank.work_ns = step_parts_ns(*rank.step);
    rank.in_collectives_ns = time_in_collectives(job[place], *rank.step);
  }
  has_calls ? waits_from_calls(job, matched, waits) : waits_from_totals(job, waits);
  find_lateness(matched, waits);
  return waits;
}

std::vector<std::int64_t> steps_with_waits(const JobIndex& job, std::size_t limit) {
  constexpr std::size_t kRunSteps = 8;
  std::vector<std::int64_t> all;
  for (const Step& step : job.pacemaker().history.steps.exact()) {
    if (step.collective_ns || step.detail == StepDetail::Full) all.push_back(step.number);
  }
  const std::size_t runs = std::max<std::size_t>(limit / kRunSteps, 2);
  if (all.size() <= std::max(limit, runs * kRunSteps)) return all;
  std::vector<std::int64_t> some;
  for (std::size_t run = 0; run < runs; ++run) {
    const auto first = all.begin() + static_cast<std::ptrdiff_t>(run * (all.size() - kRunSteps) / (runs - 1));
    some.insert(some.end(), first, first + kRunSteps);
  }
  return some;
}

}  // namespace stepscope
