#include "model/store/ingest/clock_aligner.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "model/store/clock_drift.h"
#include "model/store/distributed.h"
#include "model/store/jobs.h"

namespace stepscope {
namespace {

constexpr std::size_t kNewestCollectivesUsed = 128;
constexpr int kProcessesUsedOnEachClock = 4;
constexpr std::int64_t kFixIntervalNs = 250'000'000;
constexpr std::ptrdiff_t kSamplesEitherSide = 16;
constexpr std::int64_t kNsPerCorrectionNs = 1000;  // An estimate moves no faster, so shared time never jumps.
constexpr std::int64_t kRealignAfterNs = 1'000'000'000;
constexpr std::int64_t kUnbounded = std::int64_t{1} << 61;

// A collective as the processes on one clock saw it: the last to begin and the first to complete.
struct Sighting {
  std::size_t group = 0;
  std::uint64_t sequence = 0;
  CollectiveKind kind{};
  std::size_t clock = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;

  auto collective() const { return std::tuple(group, sequence, kind); }
};

// What one collective says about a clock's offset.
struct Sample {
  ClockFix at_begin;
  ClockFix at_end;  // Its estimate takes the ranks to complete together.
};

std::string clock_name(const ProcessInfo& info) {
  if (info.trace) return "trace " + (info.host.empty() ? info.trace->file_name : info.host);
  return info.clock.empty() ? "host " + info.host : info.clock;
}

Clock by_wall_clocks(const ProcessInfo& info, const ProcessInfo& reference) {
  if (info.wall_clock_ns <= 0 || reference.wall_clock_ns <= 0) return {ClockBasis::None};
  const std::int64_t offset_ns = clamp_offset(clamp_offset(info.wall_clock_ns - reference.wall_clock_ns) -
                                              clamp_offset(info.begin_ns - reference.begin_ns));
  return {ClockBasis::WallClock, {{info.begin_ns, offset_ns, offset_ns, offset_ns}}};
}

void add_sightings(const Distributed& process, std::size_t clock, std::size_t job,
                   std::map<std::pair<std::size_t, std::string_view>, std::size_t>& groups,
                   std::vector<Sighting>& sightings) {
  std::map<GroupId, std::size_t> numbers;
  for (const auto& [id, group] : process.groups)
    numbers[id] = groups.try_emplace({job, group.name}, groups.size()).first->second;
  const auto add = [&](const Collective& call) {
    const auto number = numbers.find(call.group);
    if (number != numbers.end() && call.state == CollectiveState::Completed && waits_for_all(call))
      sightings.push_back({number->second, call.sequence, call.kind, clock, call.begin_ns, call.end_ns});
  };
  std::ranges::for_each(process.clock_samples, add);
  const std::size_t count = process.collectives.size();
  for (std::size_t i = count - std::min(count, kNewestCollectivesUsed); i < count; ++i)
    add(process.collectives[i]);
}

// By collective and then clock, one for each.
std::vector<Sighting> sightings_of(const Snapshot& snapshot, const Clocks& clocks) {
  std::vector<Sighting> all;
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> groups;
  const std::vector<Job> jobs = jobs_of(snapshot);
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    std::map<std::size_t, int> used;
    for (const auto& [rank, process] : jobs[job]) {
      const std::size_t clock = clocks.index_of.at(process->stream);
      if (process->distributed && used[clock]++ < kProcessesUsedOnEachClock)
        add_sightings(*process->distributed, clock, job, groups, all);
    }
  }
  std::ranges::sort(all, {}, [](const Sighting& each) { return std::pair(each.collective(), each.clock); });
  std::vector<Sighting> folded;
  for (const Sighting& each : all) {
    if (folded.empty() || folded.back().collective() != each.collective() ||
        folded.back().clock != each.clock)
      folded.push_back(each);
    folded.back().begin_ns = std::max(folded.back().begin_ns, each.begin_ns);
    folded.back().end_ns = std::min(folded.back().end_ns, each.end_ns);
  }
  return folded;
}

Sample compare(const Sighting& own, const Sighting& other, const Clock& other_clock, bool other_is_root) {
  const auto bounds = [&](std::int64_t time_ns) {
    const std::int64_t offset_ns = other_clock.offset_ns(time_ns);
    return other_is_root ? ClockFix{time_ns, offset_ns, offset_ns, offset_ns}
                         : bounds_at(other_clock, time_ns);
  };
  const auto offset = [](std::int64_t difference_ns, std::int64_t other_offset_ns) {
    return clamp_offset(clamp_offset(difference_ns) + other_offset_ns);
  };
  const ClockFix other_end = bounds(other.end_ns);
  return {{own.begin_ns, 0, -kUnbounded, offset(other.end_ns - own.begin_ns, other_end.highest_ns)},
          {own.end_ns, offset(other.end_ns - own.end_ns, other_end.offset_ns),
           offset(other.begin_ns - own.end_ns, bounds(other.begin_ns).lowest_ns), kUnbounded}};
}

std::int64_t median_estimate_near(std::span<const Sample> samples, std::ptrdiff_t index) {
  std::vector<std::int64_t> estimates;
  for (std::ptrdiff_t i = std::max<std::ptrdiff_t>(0, index - kSamplesEitherSide);
       i < std::min(std::ssize(samples), index + kSamplesEitherSide + 1); ++i) {
    estimates.push_back(samples[i].at_end.offset_ns);
  }
  const auto middle = estimates.begin() + (std::ssize(estimates) / 2);
  std::ranges::nth_element(estimates, middle);
  return *middle;
}

// None if the samples contradict each other: the clock was stepped, or the collectives are not the same ones.
std::optional<std::vector<ClockFix>> fixes_from(std::vector<Sample> samples) {
  std::ranges::stable_sort(samples, {}, [](const Sample& sample) { return sample.at_end.own_ns; });
  std::vector<ClockFix> fixes;
  for (std::ptrdiff_t i = 0; i < std::ssize(samples); ++i) {
    const std::int64_t time_ns = samples[i].at_end.own_ns;
    if (fixes.empty() || time_ns - fixes.back().own_ns >= kFixIntervalNs)
      fixes.push_back({time_ns, median_estimate_near(samples, i), -kUnbounded, kUnbounded});
    narrow(fixes.back(), samples[i].at_begin);
    narrow(fixes.back(), samples[i].at_end);
  }
  for (std::size_t i = 1; i < fixes.size(); ++i) narrow(fixes[i], fixes[i - 1]);
  for (std::size_t i = fixes.size(); i-- > 1;) narrow(fixes[i - 1], fixes[i]);

  const ClockFix* last = nullptr;
  for (ClockFix& fix : fixes) {
    if (fix.lowest_ns > fix.highest_ns) return std::nullopt;
    if (last != nullptr) {
      const std::int64_t most_ns = (fix.own_ns - last->own_ns) / kNsPerCorrectionNs;
      fix.offset_ns = std::clamp(fix.offset_ns, last->offset_ns - most_ns, last->offset_ns + most_ns);
    }
    fix.offset_ns = std::clamp(fix.offset_ns, fix.lowest_ns, fix.highest_ns);
    last = &fix;
  }
  return fixes;
}

// Ties to `root` every unsettled clock that shares collectives with it, or with a clock that does, and so on.
void spread_from(std::size_t root, std::span<const Sighting> sightings, std::vector<Clock>& clocks,
                 std::vector<bool>& settled) {
  const ClockBasis basis = root == 0 ? ClockBasis::Collectives : clocks[root].basis;
  std::vector<bool> tied(clocks.size());
  settled[root] = tied[root] = true;
  for (bool grew = true; std::exchange(grew, false);) {
    std::map<std::size_t, std::vector<Sample>> samples;
    for (auto first = sightings.begin(); first != sightings.end();) {
      const auto last = std::find_if(first, sightings.end(), [&](const Sighting& each) {
        return each.collective() != first->collective();
      });
      const auto anchor = std::find_if(first, last, [&](const Sighting& each) { return tied[each.clock]; });
      for (; anchor != last && first != last; ++first) {
        if (!settled[first->clock])
          samples[first->clock].push_back(
              compare(*first, *anchor, clocks[anchor->clock], anchor->clock == root));
      }
      first = last;
    }
    for (auto& [clock, its_samples] : samples) {
      settled[clock] = true;
      auto fixes = fixes_from(std::move(its_samples));
      if (!fixes) continue;
      clocks[clock] = {basis, std::move(*fixes)};
      tied[clock] = grew = true;
    }
  }
}

}  // namespace

std::shared_ptr<const Clocks> align_clocks(const Snapshot& snapshot) {
  auto aligned = std::make_shared<Clocks>();
  std::map<std::string, std::size_t> indices;
  for (const auto& process : snapshot.processes) {
    const auto [index, is_new] = indices.try_emplace(clock_name(process->info), indices.size());
    aligned->index_of[process->stream] = index->second;
    if (!is_new) continue;
    aligned->clocks.push_back(
        index->second == 0 ? Clock{} : by_wall_clocks(process->info, snapshot.processes.front()->info));
  }
  if (indices.size() < 2) return nullptr;

  const std::vector<Sighting> sightings = sightings_of(snapshot, *aligned);
  std::vector<bool> settled(indices.size());
  for (std::size_t root = 0; root < settled.size(); ++root) {
    if (!settled[root]) spread_from(root, sightings, aligned->clocks, settled);
  }
  return aligned;
}

void ClockAligner::align(Snapshot& snapshot) {
  std::vector<StreamId> streams;
  std::uint64_t collectives = 0;
  std::int64_t recorded_ns = 0;
  bool all_ended = true;
  for (const auto& process : snapshot.processes) {
    streams.push_back(process->stream);
    all_ended = all_ended && process->ended;
    add_saturating(recorded_ns, process->time.duration_ns() / std::ssize(snapshot.processes));
    if (const auto& distributed = process->distributed)
      collectives += distributed->forgotten_collectives + distributed->collectives.size();
  }
  const bool is_due = all_ended || collectives > collectives_ + (collectives_ / 8) ||
                      recorded_ns - recorded_ns_ >= kRealignAfterNs;
  if (streams != streams_ || (collectives != collectives_ && is_due)) {
    clocks_ = align_clocks(snapshot);
    streams_ = std::move(streams);
    collectives_ = collectives;
    recorded_ns_ = recorded_ns;
  }
  snapshot.clocks = clocks_;
  if (!clocks_) return;
  snapshot.time = snapshot.processes.front()->time;
  for (const auto& process : snapshot.processes) {
    const auto [begin_ns, end_ns] = process->time;
    snapshot.time =
        hull(snapshot.time, {to_shared(snapshot, *process, begin_ns), to_shared(snapshot, *process, end_ns)});
  }
}

}  // namespace stepscope
