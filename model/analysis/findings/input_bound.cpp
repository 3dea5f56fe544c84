// Steps that spend most of their time waiting for a DataLoader.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/units.h"
#include "model/format/digest.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "input_bound";

constexpr double kBoundShare = 0.5;
// Collating a batch of ready tensors can take longer than a toy model's step, and is not worth a finding.
constexpr std::int64_t kTellingWaitNs = 4'000'000;
// Worth a note; and a warning if a device stands idle for that share of the time.
constexpr double kNotableShare = 0.25;
constexpr std::size_t kBlockRounds = 8;

// A step of the latest stretch of exact ones; or where there are none, the time from one batch to the next.
struct Round {
  TimeRange time;
  std::int64_t wait_ns = 0;

  double share() const { return static_cast<double>(wait_ns) / static_cast<double>(time.duration_ns()); }
};

// Without the pauses between them.
std::int64_t total_ns(std::span<const Round> rounds) {
  std::int64_t sum_ns = 0;
  for (const Round& round : rounds) sum_ns += round.time.duration_ns();
  return sum_ns;
}

struct Pace {
  std::int64_t wait_ns = 0;
  double share = 0;
};

std::vector<Round> rounds_of(const History& history) {
  std::vector<Round> rounds;
  if (history.steps.size() >= 2) {
    for (const Step& step : history.steps.exact_from(history.steps.latest_stretch_begin()))
      rounds.push_back({step.time, step.phase_ns[raw(Phase::Data)]});
    return rounds;
  }
  for (const auto& [time, phase] : history.phases) {
    if (phase != Phase::Data) continue;
    if (!rounds.empty()) rounds.back().time.end_ns = time.begin_ns;
    rounds.push_back({time, time.duration_ns()});
  }
  if (!rounds.empty()) rounds.pop_back();  // Its end is unknown.
  return rounds;
}

// A wait that the latest stretch begins with reaches back through the buckets that have it too.
std::int64_t onset_step(const StepLog& steps, std::size_t round, double least_share) {
  std::int64_t onset = steps.latest_stretch_begin() + static_cast<std::int64_t>(round);
  if (round > 0) return onset;
  for (const CompactedSteps& bucket : steps.compacted() | std::views::reverse) {
    const Digest& digest = *bucket.digest;
    if (static_cast<double>(digest.phase_ns[raw(Phase::Data)]) < least_share * digest.duration_ns.sum) break;
    onset = bucket.first_step;
  }
  return onset;
}

bool has_workers(const Process& process) {
  const auto is_by_workers = [&](StringId name) {
    return process.catalog.text(name).find("_MultiProcessingDataLoaderIter") != std::string_view::npos;
  };
  // Old traces list ranges among the operators.
  return std::ranges::any_of(process.totals.ranges | std::views::keys, is_by_workers) ||
         std::ranges::any_of(process.totals.operators | std::views::keys, is_by_workers);
}

// A busy machine stalls a few rounds at random, which the median ignores. Workers deliver in bursts, though,
// so there it takes the mean.
Pace pace_of(std::span<const Round> rounds, bool by_mean) {
  std::vector<std::int64_t> waits_ns;
  std::vector<double> shares;
  double wait_ns = 0;
  for (const Round& round : rounds) {
    wait_ns += static_cast<double>(waits_ns.emplace_back(round.wait_ns));
    shares.push_back(round.wait_ns > 0 ? round.share() : 0);
  }
  if (wait_ns == 0) return {};
  const auto whole_ns = static_cast<double>(total_ns(rounds));
  if (by_mean)
    return {static_cast<std::int64_t>(wait_ns / static_cast<double>(rounds.size())), wait_ns / whole_ns};
  const std::size_t middle = (rounds.size() - 1) / 2;
  std::ranges::nth_element(waits_ns, waits_ns.begin() + middle);
  std::ranges::nth_element(shares, shares.begin() + middle);
  return {waits_ns[middle], shares[middle]};
}

// The first round of the wait, if that goes on to the end or fills half of the run.
std::optional<std::size_t> find_onset(std::span<const Round> rounds, bool by_mean, double least_share) {
  const std::size_t skipped = by_mean ? 1 : 0;  // The first batch waits for the workers to start.
  if (rounds.size() < 2 + skipped) return std::nullopt;
  const std::size_t block_count = std::max<std::size_t>((rounds.size() - skipped) / kBlockRounds, 1);
  const auto begin_of = [&](std::size_t block) {
    return block < block_count ? skipped + (block * kBlockRounds) : rounds.size();
  };
  std::vector<bool> is_bound(block_count);
  for (std::size_t block = 0; block < block_count; ++block) {
    const auto part = rounds.subspan(begin_of(block), begin_of(block + 1) - begin_of(block));
    is_bound[block] = pace_of(part, by_mean).share >= least_share;
  }
  std::optional<std::size_t> first;
  std::size_t bound = 0;
  for (std::size_t block = block_count; block-- > 0;) {
    if (!is_bound[block]) continue;
    ++bound;
    const bool lasts = bound >= 2 && 4 * bound >= 3 * (block_count - block);
    if (lasts || 2 * bound > block_count) first = block;
  }
  if (!first) return std::nullopt;
  std::size_t onset = begin_of(*first);
  const auto waits = [&](std::size_t round) { return rounds[round].share() >= least_share; };
  if (*first == 0 && (by_mean || waits(1))) return 0;  // The first step also pays for what is set up lazily.
  while (onset + 1 < rounds.size() && !waits(onset)) ++onset;
  while (onset > 0 && waits(onset - 1)) --onset;
  return onset;
}

struct LoaderWork {
  std::optional<Span> call;     // The loader's own range.
  std::optional<Span> longest;  // A call of the operator that took most of the wait.
  double operator_share = 0;
  double device_busy_share = 0;
};

std::int64_t device_busy_ns(const Process& process, TimeRange time) {
  std::int64_t most_ns = 0;
  for (const auto& [key, lane] : process.lanes) {
    if (key.track != Track::Device) continue;
    const auto running = lane.span_at(time.begin_ns);
    std::int64_t busy_ns = 0;
    lane.for_each({running ? running->span.begin_ns : time.begin_ns, time.end_ns}, [&](const SpanView& view) {
      busy_ns += intersection({view.span.begin_ns, view.span.end_ns}, time).duration_ns();
      return true;
    });
    most_ns = std::max(most_ns, busy_ns);
  }
  return most_ns;
}

// Calls `visit` for the outermost operators in the loader's range, on its thread.
void visit_loader(const Process& process, TimeRange wait, LoaderWork& work,
                  const std::function<void(const Span&)>& visit) {
  std::optional<Span> call;
  std::map<std::int64_t, std::int64_t> taken;  // From begin to end.
  for (const auto& [key, lane] : process.lanes) {
    if (key.track != Track::Operators || (call && key.thread != call->thread)) continue;
    lane.for_each({wait.begin_ns, wait.end_ns}, [&](const SpanView& view) {
      const Span& span = view.span;
      if (!call && process.catalog.text(span.name).starts_with("enumerate(DataLoader)")) call = span;
      if (!call || span.id == call->id || span.kind != SpanKind::Operator) return true;
      const auto after = taken.upper_bound(span.begin_ns);
      if (after != taken.begin() && std::prev(after)->second > span.begin_ns) return true;
      taken[span.begin_ns] = span.end_ns;
      visit(span);
      return true;
    });
  }
  if (!work.call) work.call = call;
}

// Looks into the first waits that have operator detail.
LoaderWork inspect_waits(const Process& process, std::int64_t since_ns, const std::stop_token& stop) {
  constexpr std::size_t kMostWaits = 16;
  const auto& phases = process.history.phases;
  LoaderWork work;
  std::map<StringId, std::pair<std::int64_t, Span>> operators;
  std::size_t count = 0;
  double wait_ns = 0;
  auto phase = std::ranges::lower_bound(phases, since_ns, {},
                                        [](const PhaseInterval& each) { return each.time.begin_ns; });
  for (; phase != phases.end() && count < kMostWaits && !stop.stop_requested(); ++phase) {
    if (phase->phase != Phase::Data || process.history.detail_within(phase->time).empty()) continue;
    const auto is_absent = [](const Coverage& part) {
      return part.availability == Availability::PagedOut || part.availability == Availability::Evicted;
    };
    if (!holds_all_detail(process) && std::ranges::any_of(process.coverage(phase->time), is_absent)) continue;
    ++count;
    wait_ns += static_cast<double>(phase->time.duration_ns());
    work.device_busy_share += static_cast<double>(device_busy_ns(process, phase->time));
    visit_loader(process, phase->time, work, [&](const Span& span) {
      operators.try_emplace(span.name, 0, span).first->second.first += span.duration_ns();
    });
  }
  if (wait_ns == 0) return work;
  work.device_busy_share /= wait_ns;
  for (const auto& [total_ns, span] : operators | std::views::values) {
    const double share = static_cast<double>(total_ns) / wait_ns;
    if (share <= work.operator_share) continue;
    work.operator_share = share;
    work.longest = span;
  }
  return work;
}

void name_the_work(const Process& process, const LoaderWork& work, bool by_workers, Finding& finding) {
  constexpr double kLeadingShare = 0.25;
  if (by_workers) {
    finding.message += " Its workers do not keep up.";
    finding.advice =
        "Raise num_workers, set persistent_workers=True, or make __getitem__ cheaper, for instance "
        "by preparing the data once.";
  } else {
    finding.message += work.call ? " It prepares each batch in the training process" : "";
    finding.advice =
        "Give the DataLoader workers (num_workers), or make __getitem__ cheaper, for instance by "
        "preparing the data once.";
  }
  if (!by_workers && work.longest && work.operator_share >= kLeadingShare) {
    point_at(finding, process, *work.longest);
    finding.message += fmt::format(", above all in {}.", site_text(process, *work.longest));
    finding.evidence.push_back(share_evidence("share of the wait in " + finding.op, work.operator_share));
  } else if (work.call) {
    point_at(finding, process, *work.call);
    finding.message += by_workers ? "" : ".";
  }
}

}  // namespace

void check_input_bound(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  const std::vector<Round> rounds = rounds_of(process.history);
  const bool by_workers = has_workers(process);
  const auto has_wait = [](const Round& round) { return round.wait_ns > 0; };
  if (std::ranges::count_if(rounds, has_wait) < (by_workers ? 3 : 2)) {
    const bool any = std::ranges::count(process.history.phases, Phase::Data, &PhaseInterval::phase) > 0;
    diagnosis.unchecked.push_back(
        {std::string(kKind), any ? "too few steps took a batch from a DataLoader"
                                 : "no DataLoader was used, and other ways of loading data are not timed"});
    return;
  }
  const std::optional<std::size_t> bound_onset = find_onset(rounds, by_workers, kBoundShare);
  const auto onset = bound_onset ? bound_onset : find_onset(rounds, by_workers, kNotableShare);
  if (!onset) return;
  const auto since = std::span(rounds).subspan(std::max<std::size_t>(*onset, by_workers ? 1 : 0));
  if (pace_of(since, by_workers).wait_ns < kTellingWaitNs) return;
  const LoaderWork work = inspect_waits(process, since.front().time.begin_ns, stop);
  const Pace whole = pace_of(since, /*by_mean=*/true);
  // While the device still works through the last step, waiting costs nothing.
  if (whole.share * (1 - work.device_busy_share) < kNotableShare) return;
  const bool idles_a_device = std::ranges::any_of(
      process.lanes | std::views::keys, [](const LaneKey& key) { return key.track == Track::Device; });

  const std::int64_t round_ns = total_ns(since) / std::ssize(since);
  Finding finding{
      .kind = std::string(kKind),
      .severity = bound_onset || idles_a_device ? Severity::Warning : Severity::Info,
      .step = process.history.steps.size() >= 2
                  ? std::optional(
                        onset_step(process.history.steps, *onset, bound_onset ? kBoundShare : kNotableShare))
                  : std::nullopt,
      .title = "Training waits for data",
      .message = fmt::format("{} of the time goes to waiting for the DataLoader.", share_text(whole.share)),
      .evidence = {share_evidence("share of the time spent waiting", whole.share),
                   duration_evidence("mean wait a step", whole.wait_ns),
                   duration_evidence("mean step time", round_ns)}};
  if (work.device_busy_share > 0)
    finding.evidence.push_back(
        share_evidence("share of the wait with the device busy", work.device_busy_share));
  name_the_work(process, work, by_workers, finding);
  diagnosis.findings.push_back(std::move(finding));
}

}  // namespace stepscope
