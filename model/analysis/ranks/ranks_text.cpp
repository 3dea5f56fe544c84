#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "model/analysis/printable.h"
#include "model/analysis/ranks/rank_totals.h"
#include "model/analysis/ranks/ranks_report.h"
#include "model/analysis/text_table.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostSteps = 1024;

struct KindTotal {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  MeanTime transfer;
  MeanTime longest_wait;
};

using KindTotals = std::map<std::pair<const GroupDefinition*, CollectiveKind>, KindTotal>;

std::string mean_text(const MeanTime& time) {
  return time.mean_ns() ? duration_text(*time.mean_ns()) : "not known";
}

void add_to_kinds(const MatchedCollective& matched, KindTotals& kinds) {
  if (!matched.arrivals.front().is_in_step) return;
  const Collective& call = matched.call();
  KindTotal& total = kinds[{matched.group, call.kind}];
  ++total.count;
  add_saturating(total.bytes, std::max(call.input_bytes, call.output_bytes));
  total.transfer.add(matched.transfer_ns);
  total.longest_wait.add(std::ranges::max(matched.arrivals, {}, &Arrival::waiting_ns).waiting_ns);
}

std::string kinds_text(const KindTotals& kinds) {
  TextTable table("Collectives in those steps, with their means",
                  {"count", "size", "transfer", "wait", "kind"});
  for (const auto& [key, total] : kinds) {
    const auto& [group, kind] = key;
    table.add(static_cast<double>(total.bytes),
              {count_text(total.count), bytes_text(total.bytes / total.count), mean_text(total.transfer),
               mean_text(total.longest_wait),
               fmt::format("{} in group {} ({}, {} ranks)", name_of(kind), group->name, group->backend,
                           group->size)});
  }
  return table.text();
}

std::string open_text(const JobIndex& job) {
  constexpr std::size_t kMostListed = 4;
  const std::vector<MatchedCollective> open = open_collectives(job);
  std::string text;
  for (std::size_t i = 0; i < std::min(open.size(), kMostListed); ++i) {
    std::vector<std::int32_t> inside;
    for (const Arrival& arrival : open[i].arrivals) {
      if (arrival.call->state == CollectiveState::Open) inside.push_back(job.rank_at(arrival.place));
    }
    text += printable(fmt::format("{} of group {} has not completed on {}", open[i].name(),
                                  open[i].group->name, ranks_text(inside)));
    text += open[i].absent.empty() ? ".\n" : "; " + open[i].why_unknown + ".\n";
  }
  return open.size() > kMostListed ? text + fmt::format("{} more are open.\n", open.size() - kMostListed)
                                   : text;
}

std::string job_text(const JobIndex& job) {
  std::string text =
      fmt::format("\nA job of {}{} ranks, {}\n", job[0].info.world_size == 0 ? "at least " : "",
                  count_text(job.world_size()), clocks_text(job));
  if (const auto missing = job.missing_ranks(); !missing.empty())
    text += "There is no recording of " + ranks_text(missing) + ".\n";
  text += open_text(job);

  const std::vector<std::int64_t> steps = steps_with_waits(job, kMostSteps);
  if (steps.empty()) return text + "No step has a timed collective, so waiting is not known.\n";
  std::vector<RankTotal> totals;
  KindTotals kinds;
  for (const std::int64_t step : steps) {
    const std::vector<MatchedCollective> all = match_collectives(job, step);
    add_to_totals(step_waits(job, step, all), totals);
    for (const MatchedCollective& matched : all) add_to_kinds(matched, kinds);
  }
  TextTable table(fmt::format("Mean of {} of {} steps, latest rank first", count_text(steps.size()),
                              count_text(job.step_count())),
                  {"step time", "waiting", "late by", "steps last", "rank"});
  for (std::size_t place = 0; place < job.size(); ++place) {
    const RankTotal& total = totals[place];
    const Process& process = job[place];
    table.add(static_cast<double>(total.late.mean_ns().value_or(0)),
              {mean_text(total.duration), mean_text(total.waiting), mean_text(total.late),
               total.late.steps > 0 ? count_text(total.latest_in_steps) : "not known",
               fmt::format("{}{}{} ({})", job.rank_at(place), process.info.host.empty() ? "" : " on ",
                           process.info.host, clock_offset_text(job.snapshot(), process))});
  }
  return text + table.text() + kinds_text(kinds);
}

}  // namespace

std::string jobs_text(const Snapshot& snapshot) {
  std::string text;
  for (const JobIndex& job : JobIndex::all_of(snapshot)) text += job_text(job);
  return text;
}

}  // namespace stepscope
