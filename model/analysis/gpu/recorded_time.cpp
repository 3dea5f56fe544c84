#include "model/analysis/gpu/recorded_time.h"

#include <algorithm>

#include "model/analysis/gpu/device_work.h"

namespace stepscope {
namespace {

// Records are collected several times a second, so after this long without any, none is on its way.
constexpr std::int64_t kQuietNs = 2'000'000'000;
constexpr std::size_t kFewestStepsToSkipWarmUp = 3;

void split_at(std::int64_t time_ns, std::vector<TimeRange>& stretches) {
  const auto index = range_holding(stretches, time_ns);
  if (!index || stretches[*index].begin_ns == time_ns) return;
  const TimeRange later{time_ns, stretches[*index].end_ns};
  stretches[*index].end_ns = time_ns;
  stretches.insert(stretches.begin() + static_cast<std::ptrdiff_t>(*index) + 1, later);
}

std::optional<SpanView> newest_work(const Process& process) {
  std::optional<SpanView> newest;
  for (const auto& [key, lane] : process.lanes) {
    if (key.track != Track::Device) continue;
    lane.for_each_reversed(kAllTime, [&](const SpanView& work) {
      if (!newest || work.span.end_ns > newest->span.end_ns) newest = work;
      return false;
    });
  }
  return newest;
}

}  // namespace

std::optional<std::size_t> range_holding(std::span<const TimeRange> ranges, std::int64_t time_ns) {
  const auto found = std::ranges::upper_bound(ranges, time_ns, {}, &TimeRange::end_ns);
  if (found == ranges.end() || found->begin_ns > time_ns) return std::nullopt;
  return found - ranges.begin();
}

std::vector<TimeRange> recorded_stretches(const Process& process) {
  if (process.info.trace) return {kAllTime};
  std::vector<TimeRange> stretches;
  for (const Coverage& part : process.coverage(process.time)) {
    if (part.availability == Availability::Ready) stretches.push_back(part.time);
  }
  for (const Observation& observation : process.history.observations) {
    if (is_gpu_notice(process, observation)) split_at(observation.time_ns, stretches);
  }
  return stretches;
}

const Observation* end_of_gpu_recording(const Process& process) {
  const auto newest = newest_work(process);
  if (!newest) return nullptr;
  for (const Observation& observation : process.history.observations) {
    if (is_gpu_notice(process, observation) && observation.time_ns > launch_time_ns(*newest))
      return &observation;
  }
  return nullptr;
}

std::vector<TimeRange> provisional_time(const Process& process) {
  const auto newest = process.ended || process.info.trace ? std::nullopt : newest_work(process);
  if (!newest || end_of_gpu_recording(process) != nullptr) return {};
  const History& history = process.history;
  // Records arrive in no order, so the step of the newest may lack earlier ones too.
  const std::int64_t launch_ns = launch_time_ns(*newest);
  const auto step = history.step_at(launch_ns);
  const std::int64_t open_step_ns = history.steps.empty() ? launch_ns : history.steps.back().time.end_ns;
  const std::int64_t from_ns = step ? history.steps[*step].time.begin_ns : std::min(launch_ns, open_step_ns);
  std::vector<TimeRange> parts = history.detail_within({from_ns, process.time.end_ns});
  std::erase_if(parts, [&](TimeRange part) {
    return process.time.end_ns - std::max(part.end_ns, newest->span.end_ns) > kQuietNs;
  });
  return parts;
}

std::vector<std::int64_t> settled_steps(const Process& process) {
  const std::vector<TimeRange> stretches = recorded_stretches(process);
  const std::vector<TimeRange> provisional = provisional_time(process);
  std::int64_t until_ns = provisional.empty() ? kAllTime.end_ns : provisional.front().begin_ns;
  if (const Observation* end = end_of_gpu_recording(process)) until_ns = end->time_ns;
  std::vector<std::int64_t> settled;
  for (const Step& step : process.history.steps.exact()) {
    const TimeRange time = step.time;
    if (time.end_ns > until_ns) break;
    const auto stretch = range_holding(stretches, time.begin_ns);
    if (stretch && stretches[*stretch].end_ns >= time.end_ns) settled.push_back(step.number);
  }
  return settled;
}

SteadyTime::SteadyTime(const Process& process) {
  if (!has_device_work(process)) {
    if (!gpu_notice(process).empty()) obstacle = "GPU events were not recorded";
    return;
  }
  if (!has_track(process, Track::Runtime)) {
    obstacle = "the calls that launch GPU work were not recorded";
    return;
  }
  steps = settled_steps(process);
  // A short trace keeps its first step: the profiler's schedule has usually warmed up before it.
  const bool warms_up = !process.info.trace || process.history.steps.size() >= kFewestStepsToSkipWarmUp;
  if (warms_up && !steps.empty() && steps.front() == 0) steps.erase(steps.begin());
  for (const std::int64_t step : steps) parts.push_back(process.history.steps[step].time);
  if (process.history.steps.empty() && (process.ended || process.info.trace)) {
    for (const TimeRange stretch : recorded_stretches(process))
      parts.push_back(intersection(stretch, process.time));
  }
  for (const TimeRange part : parts) total_ns += part.duration_ns();
  if (total_ns > 0) return;
  parts.clear();
  obstacle = "no step after the first has all of its GPU records";
}

}  // namespace stepscope
