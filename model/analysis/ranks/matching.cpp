#include "model/analysis/ranks/matching.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "model/analysis/gpu/attribution.h"
#include "model/analysis/gpu/device_work.h"
#include "model/store/clocks.h"

namespace stepscope {
namespace {

// Beyond this, the difference of two durations says more than that of two clocks.
constexpr std::int64_t kTrustedClockErrorNs = 50'000;

TimeRange time_of_step(const Process& process, std::int64_t step) {
  const StepLog& steps = process.history.steps;
  if (step < kBeforeSteps) return {kAllTime.begin_ns, kAllTime.begin_ns};
  if (step > std::ssize(steps)) return {kAllTime.end_ns, kAllTime.end_ns};
  if (steps.empty()) return step == kBeforeSteps ? TimeRange{kAllTime.begin_ns, kAllTime.begin_ns} : kAllTime;
  if (step == kBeforeSteps) return {kAllTime.begin_ns, steps.front().time.begin_ns};
  return step == std::ssize(steps) ? TimeRange{steps.back().time.end_ns, kAllTime.end_ns} : steps[step].time;
}

// A trace dates its calls by the second, which is inside the first.
bool is_a_call(const Process& process, const Span& span) {
  const std::string_view name = process.catalog.text(span.name);
  return name.starts_with("c10d::") || (process.info.trace && name == "record_param_comms");
}

std::optional<TimeRange> time_of_call(const Process& process, const Collective& call) {
  if (call.state == CollectiveState::Completed)
    return TimeRange{clamp_time(call.begin_ns), clamp_time(std::max(call.begin_ns, call.end_ns))};
  if (call.state != CollectiveState::Issued) return std::nullopt;
  const auto view = span_of(process, call);
  if (!view) return std::nullopt;
  constexpr std::size_t kMostKernels = 64;
  std::optional<TimeRange> time;
  for (const SpanView& work : work_launched_by(process, view->span, kMostKernels).first) {
    if (classify_work(process.catalog.text(work.span.name)) != WorkClass::Communication) continue;
    const TimeRange own{work.span.begin_ns, work.span.end_ns};
    time = hull(time.value_or(own), own);
  }
  return time;
}

// The group, the sequence, and for a message its sender and receiver.
using CallKey = std::tuple<std::uint32_t, std::uint64_t, std::int32_t, std::int32_t>;

std::optional<CallKey> key_of(const JobIndex& job, std::size_t place, const Collective& call) {
  const auto group = job.group_number(place, call.group);
  if (!group) return std::nullopt;
  if (!is_point_to_point(call.kind)) return CallKey{*group, call.sequence, -1, -1};
  const std::int32_t own = job[place].distributed->group(call.group)->own_rank;
  // From any rank, or in a trace, so it has no match.
  if (call.peer < 0 || call.sequence == 0) return CallKey{*group, call.number, -1, own};
  return call.kind == CollectiveKind::Send ? CallKey{*group, call.sequence, own, call.peer}
                                           : CallKey{*group, call.sequence, call.peer, own};
}

std::size_t member_count(const MatchedCollective& matched) {
  return is_point_to_point(matched.call().kind) ? 2 : std::max(matched.group->size, 0);
}

void list_absent(const JobIndex& job, MatchedCollective& matched) {
  const std::vector<std::int32_t>& members = matched.group->ranks;
  const Collective& call = matched.call();
  for (std::int32_t member = 0; member < std::ssize(members); ++member) {
    if (is_point_to_point(call.kind) && member != call.peer) continue;
    const auto place = job.place_of(members[member]);
    if (!place || !matched.arrival_of(*place)) matched.absent.push_back(members[member]);
  }
  std::ranges::sort(matched.absent);
}

std::string why_unknown(const MatchedCollective& matched) {
  const auto any = [&](auto holds) { return std::ranges::any_of(matched.arrivals, holds); };
  if (!matched.absent.empty()) return "no such call is recorded for " + ranks_text(matched.absent);
  if (matched.arrivals.size() != member_count(matched)) return "not every member's call is recorded";
  if (!is_point_to_point(matched.call().kind) &&
      any([&](const Arrival& each) { return each.call->kind != matched.call().kind; }))
    return "the ranks called different collectives";
  if (matched.is_open()) return "it has not completed";
  if (any([](const Arrival& each) { return each.call->state == CollectiveState::Failed; }))
    return "it failed";
  if (any([](const Arrival& each) { return !each.time; }))
    return "its end shows only in the GPU kernels of a detailed step, which are not here for every rank";
  return {};
}

// The arrivals' times on one clock, if the clocks are good enough.
std::vector<TimeRange> shared_times(const JobIndex& job, const MatchedCollective& matched) {
  const Arrival& first = matched.arrivals.front();
  std::vector<TimeRange> times;
  for (const Arrival& arrival : matched.arrivals) {
    const Process& process = job[arrival.place];
    const auto error_ns =
        uncertainty_between(job.snapshot(), job[first.place], process, first.time->begin_ns);
    if (!error_ns || *error_ns > kTrustedClockErrorNs) return {};
    times.push_back(to_shared(job.snapshot(), process, *arrival.time));
  }
  const std::int64_t last_begin_ns = std::ranges::max(times, {}, &TimeRange::begin_ns).begin_ns;
  const std::int64_t first_end_ns = std::ranges::min(times, {}, &TimeRange::end_ns).end_ns;
  if (waits_for_all(*first.call) && last_begin_ns > first_end_ns + kTrustedClockErrorNs) return {};
  return times;
}

void split_time(const JobIndex& job, MatchedCollective& matched) {
  std::vector<TimeRange> times = shared_times(job, matched);
  if (times.empty()) {
    // All complete together, so the shortest call is the last. This needs no clock.
    for (const Arrival& arrival : matched.arrivals) times.push_back({-arrival.time->duration_ns(), 0});
  }
  const auto last = std::ranges::max_element(times, {}, &TimeRange::begin_ns);
  matched.last = last - times.begin();
  matched.transfer_ns = last->duration_ns();
  for (std::size_t i = 0; i < times.size(); ++i)
    matched.arrivals[i].waiting_ns = std::min(last->begin_ns, times[i].end_ns) - times[i].begin_ns;
}

class Matcher {
 public:
  explicit Matcher(const JobIndex& job) : job_(job) {}

  void add(std::size_t place, const Collective& call, bool is_in_step) {
    const auto key = key_of(job_, place, call);
    if (!key || (!is_in_step && !index_.contains(*key))) return;
    const auto [entry, is_new] = index_.try_emplace(*key, all_.size());
    if (is_new) all_.push_back({.group = &job_.group(std::get<0>(*key))});
    std::vector<Arrival>& arrivals = all_[entry->second].arrivals;
    const auto at = std::ranges::lower_bound(arrivals, place, {}, &Arrival::place);
    if (at == arrivals.end() || at->place != place)
      arrivals.insert(at, {place, &call, is_in_step, time_of_call(job_[place], call)});
  }

  bool lacks_members() const {
    return std::ranges::any_of(
        all_, [](const MatchedCollective& each) { return each.arrivals.size() < member_count(each); });
  }

  std::vector<MatchedCollective> finish() {
    for (MatchedCollective& matched : all_) {
      if (matched.arrivals.size() < member_count(matched)) list_absent(job_, matched);
      matched.why_unknown = why_unknown(matched);
      if (matched.why_unknown.empty()) split_time(job_, matched);
    }
    return std::move(all_);
  }

 private:
  const JobIndex& job_;
  std::map<CallKey, std::size_t> index_;
  std::vector<MatchedCollective> all_;
};

}  // namespace

bool MatchedCollective::is_open() const {
  return std::ranges::any_of(arrivals,
                             [](const Arrival& each) { return each.call->state == CollectiveState::Open; });
}

const Arrival* MatchedCollective::arrival_of(std::size_t place) const {
  const auto found = std::ranges::lower_bound(arrivals, place, {}, &Arrival::place);
  return found != arrivals.end() && found->place == place ? &*found : nullptr;
}

std::string MatchedCollective::name() const {
  return fmt::format("{} {}", name_of(call().kind), call().sequence);
}

bool has_all_calls(const Process& process, std::int64_t step) {
  if (!process.distributed) return false;
  const TimeRange time = time_of_step(process, step);
  const Distributed& distributed = *process.distributed;
  if (distributed.forgotten_collectives > 0 &&
      (distributed.collectives.empty() || distributed.collectives.front().end_ns > time.begin_ns))
    return false;
  return std::ranges::none_of(process.history.drops, [&](const Drop& drop) {
    return drop.other_records > 0 && time.touches({drop.begin_ns, drop.end_ns});
  });
}

std::vector<const Collective*> calls_in(const Process& process, std::int64_t step) {
  std::vector<const Collective*> calls;
  if (!process.distributed) return calls;
  const TimeRange time = time_of_step(process, step);
  const auto take = [&](const Collective& call) {
    if (call.begin_ns > time.begin_ns && call.begin_ns <= time.end_ns) calls.push_back(&call);
  };
  // They are in the order of their ends, and one may end in the next step.
  const std::int64_t until_ns = time_of_step(process, step + 1).end_ns;
  const auto& ended = process.distributed->collectives;
  for (auto at = std::ranges::lower_bound(ended, time.begin_ns, {}, &Collective::end_ns);
       at != ended.end() && at->end_ns <= until_ns; ++at)
    take(*at);
  std::ranges::for_each(process.distributed->open, take);
  std::ranges::sort(calls, {}, &Collective::number);
  return calls;
}

std::vector<MatchedCollective> match_collectives(const JobIndex& job, std::int64_t step) {
  Matcher matcher(job);
  for (const std::int64_t near : {step, step - 1, step + 1}) {
    if (near != step && !matcher.lacks_members()) break;
    for (std::size_t place = 0; place < job.size(); ++place) {
      for (const Collective* call : calls_in(job[place], near)) matcher.add(place, *call, near == step);
    }
  }
  return matcher.finish();
}

std::vector<MatchedCollective> open_collectives(const JobIndex& job) {
  Matcher matcher(job);
  std::set<std::int64_t> steps;
  for (std::size_t place = 0; place < job.size(); ++place) {
    if (!job[place].distributed) continue;
    for (const Collective& call : job[place].distributed->open) {
      matcher.add(place, call, /*is_in_step=*/true);
      steps.insert(step_of_call(job[place], call.begin_ns));
    }
  }
  for (const std::int64_t step : steps) {
    for (std::size_t place = 0; place < job.size(); ++place) {
      for (const Collective* call : calls_in(job[place], step)) matcher.add(place, *call, false);
    }
  }
  return matcher.finish();
}

std::int64_t step_of_call(const Process& process, std::int64_t begin_ns) {
  const StepLog& steps = process.history.steps;
  return !steps.empty() && begin_ns <= steps.front().time.begin_ns ? kBeforeSteps
                                                                   : process.history.step_holding(begin_ns);
}

std::optional<SpanView> span_of(const Process& process, const Collective& call) {
  for (auto lane = process.lanes.lower_bound({call.thread, Track::Operators});
       lane != process.lanes.end() && lane->first.thread == call.thread &&
       lane->first.track == Track::Operators;
       ++lane) {
    const auto view = lane->second.span_at(clamp_time(call.begin_ns));
    if (view && is_a_call(process, view->span)) return view;
  }
  return std::nullopt;
}

const Collective* call_of(const Process& process, const SpanView& view) {
  const bool is_work = track_of(view.span.kind) == Track::Device && view.launch != nullptr;
  if (!is_work && !is_a_call(process, view.span)) return nullptr;
  const SpanRef cause = is_work ? view.launch->call : view.span.ref();
  const TimeRange time{cause.begin_ns, is_work ? cause.begin_ns : view.span.end_ns};
  for (const Collective* call : calls_in(process, step_of_call(process, time.begin_ns))) {
    if (call->thread != cause.thread) continue;
    if (is_work ? call->state == CollectiveState::Issued && time.touches({call->begin_ns, call->end_ns})
                : time.contains(call->begin_ns))
      return call;
  }
  return nullptr;
}

}  // namespace stepscope
