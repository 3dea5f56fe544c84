#include "model/analysis/ranks/rank_totals.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "model/analysis/distributed_facts.h"
#include "model/analysis/units.h"
#include "model/store/clocks.h"

namespace stepscope {
namespace {

std::int64_t middle_of(const Process& process) {
  return process.time.begin_ns + (process.time.duration_ns() / 2);
}

}  // namespace

void MeanTime::add(std::optional<std::int64_t> time_ns) {
  if (!time_ns) return;
  add_saturating(sum_ns, *time_ns);
  ++steps;
}

std::optional<std::int64_t> MeanTime::mean_ns() const {
  return steps > 0 ? std::optional(sum_ns / steps) : std::nullopt;
}

void add_to_totals(const StepWaits& waits, std::vector<RankTotal>& by_place) {
  by_place.resize(waits.ranks.size());
  for (std::size_t place = 0; place < waits.ranks.size(); ++place) {
    const RankStep& rank = waits.ranks[place];
    RankTotal& total = by_place[place];
    if (rank.step) total.duration.add(rank.step->time.duration_ns());
    total.in_collectives.add(rank.in_collectives_ns);
    total.waiting.add(rank.waiting_ns);
    total.late.add(rank.late_ns);
  }
  if (const auto latest = waits.latest()) ++by_place[*latest].latest_in_steps;
}

std::string clock_offset_text(const Snapshot& snapshot, const Process& process) {
  const Clock& clock = clock_of(snapshot, process);
  if (clock.basis == ClockBasis::SameClock) return "same clock";
  if (clock.basis == ClockBasis::None) return "not aligned";
  const std::int64_t offset_ns = clock.offset_ns(middle_of(process));
  const auto error_ns = worst_uncertainty_ns(snapshot, process);
  return (offset_ns < 0 ? "-" : "+") + duration_text(std::abs(offset_ns)) + " ± " +
         (error_ns ? duration_text(*error_ns) : "unknown");
}

std::string clocks_text(const JobIndex& job) {
  const Snapshot& snapshot = job.snapshot();
  std::set<const Clock*> clocks;
  std::optional<std::int64_t> worst_ns = 0;
  for (const Process* process : job.processes()) {
    if (!clocks.insert(&clock_of(snapshot, *process)).second || !worst_ns) continue;
    const auto error_ns = worst_uncertainty_ns(snapshot, *process);
    worst_ns = error_ns ? std::max(worst_ns, error_ns) : std::nullopt;
  }
  if (clocks.size() == 1) return "one clock";
  return worst_ns ? "clocks ± " + duration_text(*worst_ns) : "clock error unknown";
}

}  // namespace stepscope
