#include "widgets/lineage/graph_cache.h"

#include <algorithm>
#include <mutex>
#include <ranges>

namespace stepscope {
namespace {

std::mutex cache_mutex;  // Held while building, so that two views that ask at once do the work once.
LineageGraphPtr kept_graph;
TimeRange kept_time;  // Steps are numbered anew when step() takes over.
std::uint64_t kept_detail_count = 0;

std::uint64_t detail_count(const Process& process) {
  std::uint64_t count = process.allocations.chunk_count();
  for (const Lane& lane : std::views::values(process.lanes)) count += lane.span_count();
  return count;
}

// The structure's address tells one reading of a run from another. What a step lacks may yet come, so an
// incomplete graph serves only until more detail arrives.
bool is_kept(const Process& process, std::int64_t step) {
  return kept_graph && kept_graph->stream() == process.stream && kept_graph->step() == step &&
         kept_graph->catalog().structure == process.catalog.structure &&
         kept_time == process.history.steps[step].time &&
         (kept_graph->complete() || kept_detail_count == detail_count(process));
}

}  // namespace

bool is_still_arriving(const Process& process, std::int64_t step) {
  return std::ranges::any_of(process.coverage(process.history.steps[step].time), [](const Coverage& part) {
    return part.availability == Availability::Loading || part.availability == Availability::PagedOut;
  });
}

LineageGraphPtr cached_lineage(const Process& process, std::int64_t step, const std::stop_token& stop) {
  const std::scoped_lock lock(cache_mutex);
  if (is_kept(process, step)) return kept_graph;
  LineageGraphPtr graph = build_lineage(process, step, stop);
  if (graph && !is_still_arriving(process, step)) {
    kept_graph = graph;
    kept_detail_count = detail_count(process);
    kept_time = process.history.steps[step].time;
  }
  return graph;
}

void forget_cached_lineage() {
  const std::unique_lock lock(cache_mutex, std::try_to_lock);
  if (lock) kept_graph.reset();
}

}  // namespace stepscope
