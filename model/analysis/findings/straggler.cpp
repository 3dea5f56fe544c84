// A rank that the others wait for, step after step.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/ranks/activity.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "straggler";

constexpr std::size_t kMostJudged = 512;
constexpr std::int64_t kStepsToOneLate = 10;        // A tenth of the step.
constexpr std::int64_t kTellingLateNs = 8'000'000;  // A busy machine keeps a thread waiting for a few ms.
constexpr std::size_t kFewestLateSteps = 6;
// A rank that shares a core with another is slower in every part of the step, until the scheduler moves it.
constexpr std::size_t kFewestIfSpread = 40;
constexpr double kConcentratedShare = 0.75;
constexpr int kPunctualWeight = 3;  // So three steps in four must be late.
constexpr double kTellingShareOfRun = 0.05;
constexpr std::int64_t kLastingSteps = 100;

bool is_late(const LateStep& step) {
  return step.late_ns >= std::max(kTellingLateNs, step.duration_ns / kStepsToOneLate);
}

std::int64_t median_lateness_ns(std::span<const LateStep> steps) {
  const auto values = steps | std::views::transform(&LateStep::late_ns);
  return median_of({values.begin(), values.end()});
}

// The stretch in which late steps outweigh the others most.
std::span<const LateStep> worst_stretch(std::span<const LateStep> steps) {
  std::span<const LateStep> worst;
  std::size_t begin = 0;
  int score = 0;
  int best = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    score += is_late(steps[i]) ? 1 : -kPunctualWeight;
    if (score <= 0) {
      score = 0;
      begin = i + 1;
    } else if (score > best) {
      best = score;
      worst = steps.subspan(begin, i + 1 - begin);
    }
  }
  return worst;
}

// Whether the step shows the same fault, rather than chance.
bool is_like(const LateStep& step, const Activity& activity, std::int64_t usual_ns) {
  return is_late(step) && step.late_ns >= usual_ns / 3 &&
         (!activity.part || step.excess_ns[*activity.part] >= activity.part_excess_ns / 2);
}

struct Straggler {
  std::size_t place = 0;
  std::int64_t onset = 0;
  std::optional<std::int64_t> until;  // Its last late step, if it has recovered.
  std::vector<LateStep> steps;        // The late ones of those that were judged.
  std::size_t judged = 0;
  Activity activity;
};

// Between the last sampled step without the fault and the first with it.
std::int64_t search_onset(const JobIndex& job, const Straggler& found, std::int64_t healthy) {
  const std::int64_t usual_ns = median_lateness_ns(found.steps);
  std::int64_t onset = found.steps.front().number;
  while (onset - healthy > 1) {
    const std::int64_t middle = healthy + ((onset - healthy) / 2);
    const StepWaits waits = step_waits(job, middle);
    const bool has_fault = waits.ranks[found.place].late_ns &&
                           is_like(LateStep::of(waits, middle, found.place), found.activity, usual_ns);
    (has_fault ? onset : healthy) = middle;
  }
  return onset;
}

// On an overloaded machine, ranks are late for many steps by as much as the transfers vary.
std::size_t fewest_late_steps(const Activity& activity, std::int64_t usual_ns, std::int64_t jitter_ns) {
  if (usual_ns / 2 < jitter_ns) return kLastingSteps;
  const bool is_concentrated =
      static_cast<double>(activity.part_excess_ns) >= kConcentratedShare * static_cast<double>(usual_ns);
  return is_concentrated ? kFewestLateSteps : kFewestIfSpread;
}

// The time in collectives of the rank that had least, which is all transfer.
void note_transfer(const StepWaits& waits, std::vector<std::int64_t>& transfers_ns) {
  const auto least = std::ranges::min_element(waits.ranks, {}, &RankStep::in_collectives_ns);
  if (least->in_collectives_ns > 0) transfers_ns.push_back(*least->in_collectives_ns);
}

std::optional<Straggler> judge(const JobIndex& job, std::size_t place, std::span<const LateStep> all,
                               std::int64_t jitter_ns) {
  const std::span<const LateStep> stretch = worst_stretch(all);
  Straggler found{.place = place};
  std::ranges::copy_if(stretch, std::back_inserter(found.steps), is_late);
  if (found.steps.size() < kFewestLateSteps) return std::nullopt;
  found.activity = part_of_lateness(found.steps);
  const std::int64_t usual_ns = median_lateness_ns(found.steps);
  std::erase_if(found.steps, [&](const LateStep& step) { return !is_like(step, found.activity, usual_ns); });
  if (found.steps.size() < fewest_late_steps(found.activity, usual_ns, jitter_ns)) return std::nullopt;

  const auto first = std::ranges::find(all, found.steps.front().number, &LateStep::number);
  const auto last = std::ranges::find(all, found.steps.back().number, &LateStep::number);
  found.judged = last - first + 1;
  const auto sum_of = [](std::span<const LateStep> steps, std::int64_t LateStep::* time_ns) {
    double sum_ns = 0;
    for (const LateStep& step : steps) sum_ns += static_cast<double>(step.*time_ns);
    return sum_ns;
  };
  // The first step pays for what is set up lazily.
  const double run_ns = sum_of(all.subspan(1), &LateStep::duration_ns);
  if (4 * found.steps.size() < 3 * found.judged ||
      (sum_of(found.steps, &LateStep::late_ns) < kTellingShareOfRun * run_ns &&
       last->number - first->number < kLastingSteps))
    return std::nullopt;
  found.onset = first == all.begin() ? first->number : search_onset(job, found, std::prev(first)->number);
  if (std::cmp_greater(all.end() - last, kFewestLateSteps)) found.until = last->number;
  if (found.until && found.steps.size() < 2 * kFewestLateSteps) return std::nullopt;  // A passing hiccup.
  return found;
}

std::string advice_for(const Activity& activity) {
  if (activity.part == raw(Phase::Data))
    return "Compare this rank's data with the others': the size of its samples, the disk that they come "
           "from, "
           "and its num_workers.";
  if (activity.part == kPhaseCount)
    return "Look for work that only this rank does in every step, such as logging, evaluation or saving. Do "
           "it "
           "less often, or in the background.";
  return "Give every rank the same amount of work, as by batches of equal length. If they have it, look at "
         "this "
         "rank's machine: another process on its cores or its device, or throttling.";
}

void point_at_activity(const Process& process, const Activity& activity, Finding& finding) {
  if (activity.span) point_at(finding, process, *activity.span);
  if (activity.is_between_operators) finding.op.clear();
  finding.module = activity.module;
  if (const ModuleDefinition* module = process.catalog.module(activity.module))
    finding.where = {module->path};
  if (activity.part) {
    finding.evidence.push_back(duration_evidence(
        fmt::format("longer than the others in the phase \"{}\"", kStepPartNames[*activity.part]),
        activity.part_excess_ns));
  }
  if (activity.site_excess_ns > 0)
    finding.evidence.push_back(duration_evidence("longer in the place named", activity.site_excess_ns));
}

Finding describe(const JobIndex& job, const Straggler& found, std::vector<std::int32_t> ranks) {
  const Process& process = job[found.place];
  const Activity activity = activity_of(job, found.place, found.steps);
  const std::int64_t late_ns = median_lateness_ns(found.steps);
  const auto durations_ns = found.steps | std::views::transform(&LateStep::duration_ns);
  const std::int64_t step_ns = median_of({durations_ns.begin(), durations_ns.end()});
  const double share =
      std::min(1.0, static_cast<double>(late_ns) / static_cast<double>(std::max<std::int64_t>(step_ns, 1)));
  const std::string who = ranks_text(ranks);
  Finding finding{
      .kind = std::string(kKind),
      .process = process.stream,
      .rank = process.info.rank,
      .step = found.onset,
      .title = ranks.size() == 1 ? "The others wait for one rank" : "The others wait for a few ranks",
      .message =
          fmt::format("The other ranks wait {} a step for {}, {} of the step{}. {} spends that time {}.",
                      duration_text(late_ns), who, share_text(share),
                      found.until ? fmt::format(", until step {}", *found.until) : "",
                      ranks.size() == 1 ? "It" : fmt::format("Rank {}", *process.info.rank),
                      activity_text(process, activity)),
      .evidence = {duration_evidence("median wait a step", late_ns),
                   duration_evidence("median step time", step_ns),
                   share_evidence(
                       "share of the steps in which it was late",
                       static_cast<double>(found.steps.size()) / static_cast<double>(found.judged))},
      .advice = advice_for(activity)};
  if (!activity.has_detail)
    finding.message += " No operators of those steps are here from both this rank and another.";
  if (ranks.size() > 1) finding.ranks = std::move(ranks);
  point_at_activity(process, activity, finding);
  return finding;
}

// Ranks that are late in the same part of the step, as those of one slow host are, make one finding.
void report(const JobIndex& job, const std::vector<Straggler>& stragglers, Diagnosis& diagnosis) {
  std::map<std::optional<std::size_t>, std::vector<const Straggler*>> by_part;
  for (const Straggler& each : stragglers) by_part[each.activity.part].push_back(&each);
  for (const auto& alike : by_part | std::views::values) {
    std::vector<std::int32_t> ranks;
    for (const Straggler* each : alike) ranks.push_back(job.rank_at(each->place));
    const Straggler* worst =
        std::ranges::max(alike, {}, [](const Straggler* each) { return median_lateness_ns(each->steps); });
    diagnosis.findings.push_back(describe(job, *worst, std::move(ranks)));
  }
}

}  // namespace

void check_straggler(const JobIndex& job, Diagnosis& diagnosis, std::stop_token stop) {
  std::vector<std::vector<LateStep>> by_place(job.size());
  std::vector<std::int64_t> transfers_ns;
  std::string why_unknown;
  for (const std::int64_t step : steps_with_waits(job, kMostJudged)) {
    if (stop.stop_requested()) return;
    const StepWaits waits = step_waits(job, step);
    if (why_unknown.empty()) why_unknown = waits.why_unknown;
    note_transfer(waits, transfers_ns);
    for (std::size_t place = 0; place < job.size(); ++place) {
      if (waits.ranks[place].late_ns) by_place[place].push_back(LateStep::of(waits, step, place));
    }
  }
  const auto has_too_few = [](const std::vector<LateStep>& steps) { return steps.size() < kFewestLateSteps; };
  if (const auto missing = job.missing_ranks(); !missing.empty()) {
    diagnosis.unchecked.push_back({std::string(kKind), "there is no recording of " + ranks_text(missing)});
  } else if (std::ranges::any_of(by_place, has_too_few)) {
    diagnosis.unchecked.push_back(
        {std::string(kKind), fmt::format("the ranks' waiting is known in fewer than {} steps{}{}",
                                         kFewestLateSteps, why_unknown.empty() ? "" : ": ", why_unknown)});
  }
  const std::int64_t jitter_ns =
      transfers_ns.empty() ? 0 : median_of(transfers_ns) - std::ranges::min(transfers_ns);
  std::vector<Straggler> stragglers;
  for (std::size_t place = 0; place < job.size() && !stop.stop_requested(); ++place) {
    if (auto found = judge(job, place, by_place[place], jitter_ns)) stragglers.push_back(std::move(*found));
  }
  report(job, stragglers, diagnosis);
}

}  // namespace stepscope
