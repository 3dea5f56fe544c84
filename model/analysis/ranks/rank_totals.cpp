#include "model/analysis/ranks/rank_totals.h"

#include <algorithm>
#include <cstdlib>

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
  const auto error_ns = clock.uncertainty_ns(middle_of(process));
  return (offset_ns < 0 ? "-" : "+") + duration_text(std::abs(offset_ns)) + " ± " +
         (error_ns ? duration_text(*error_ns) : "unknown");
}

std::string clocks_text(const JobIndex& job) {
  std::int64_t worst_ns = 0;
  for (const Process* process : job.processes()) {
    const auto error_ns = uncertainty_between(job.snapshot(), job[0], *process, middle_of(job[0]));
    if (!error_ns) return "clock error unknown";
    worst_ns = std::max(worst_ns, *error_ns);
  }
  return worst_ns == 0 ? "one clock" : "clocks ± " + duration_text(worst_ns);
}

}  // namespace stepscope
