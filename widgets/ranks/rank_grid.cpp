#include "widgets/ranks/rank_grid.h"

#include <algorithm>

#include "model/analysis/ranks/rank_totals.h"
#include "widgets/shared/text.h"

namespace stepscope {
namespace {

RankColumn column_of(const JobIndex& job, std::int64_t first_step, std::int64_t end_step) {
  const auto steps = job.pacemaker().history.steps.exact_in(first_step, end_step);
  if (steps.empty()) return {};
  const auto slowest =
      std::ranges::max_element(steps, {}, [](const Step& it) { return it.time.duration_ns(); });
  const StepWaits waits = step_waits(job, slowest->number);
  RankColumn column{.step = slowest->number, .note = display_text(waits.why_unknown)};
  if (waits.is_from_totals && column.note.isEmpty())
    column.note = "estimated from the time in collectives, as the calls are no longer kept";
  for (const RankStep& rank : waits.ranks) {
    column.cells.push_back({rank.step ? std::optional(rank.step->time.duration_ns()) : std::nullopt,
                            rank.in_collectives_ns, rank.waiting_ns, rank.late_ns});
  }
  return column;
}

std::int64_t full_height_ns(const std::vector<RankColumn>& columns) {
  std::vector<std::int64_t> longest_ns;
  for (const RankColumn& column : columns) {
    if (column.cells.empty()) continue;
    longest_ns.push_back(std::ranges::max(column.cells, {}, &RankCell::duration_ns).duration_ns.value_or(0));
  }
  if (longest_ns.empty()) return 1;
  std::ranges::sort(longest_ns);
  const std::int64_t usual_ns = longest_ns[(longest_ns.size() - 1) * 4 / 5];
  const auto beyond =
      std::ranges::upper_bound(longest_ns, usual_ns, {}, [](std::int64_t it) { return it / 2; });
  return std::max<std::int64_t>(*std::prev(beyond), 1);
}

}  // namespace

double RankCell::share_of(std::optional<std::int64_t> time_ns) const {
  if (!time_ns || duration_ns.value_or(0) <= 0) return 0;
  return std::clamp(static_cast<double>(*time_ns) / static_cast<double>(*duration_ns), 0.0, 1.0);
}

std::optional<std::size_t> RankGrid::row_of(StreamId stream) const {
  const auto found = std::ranges::find(rows, stream, &Row::stream);
  return found == rows.end() ? std::nullopt : std::optional<std::size_t>(found - rows.begin());
}

RankGrid rank_grid(const Snapshot& snapshot, const Process& process, const StepBuckets& buckets,
                   const std::stop_token& stop) {
  RankGrid grid{.buckets = buckets};
  const auto job = JobIndex::holding(snapshot, process);
  if (!job) return grid;
  for (const Process* each : job->processes()) grid.rows.push_back({each->stream, *each->info.rank});
  for (std::int64_t bucket = 0; bucket < buckets.count && !stop.stop_requested(); ++bucket)
    grid.columns.push_back(column_of(*job, buckets.begin_of(bucket), buckets.begin_of(bucket + 1)));
  grid.full_height_ns = full_height_ns(grid.columns);
  grid.clocks = display_text(clocks_text(*job));
  return grid;
}

}  // namespace stepscope
