#include "model/analysis/distributed_facts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "model/analysis/units.h"
#include "model/store/clocks.h"
#include "model/store/distributed.h"

namespace stepscope {

std::optional<std::int64_t> worst_uncertainty_ns(const Snapshot& snapshot, const Process& process) {
  const Clock& clock = clock_of(snapshot, process);
  auto worst_ns =
      std::max(clock.uncertainty_ns(process.time.begin_ns), clock.uncertainty_ns(process.time.end_ns));
  for (std::size_t i = 0; i < clock.fixes.size(); ++i) {
    const std::int64_t time_ns = clock.fixes[i].own_ns;
    if (!process.time.contains(time_ns)) continue;
    const std::int64_t between_ns = std::midpoint(time_ns, clock.fixes[i == 0 ? 0 : i - 1].own_ns);
    worst_ns = std::max({worst_ns, clock.uncertainty_ns(time_ns), clock.uncertainty_ns(between_ns)});
  }
  return worst_ns;
}

std::string alignment_text(const Snapshot& snapshot, const Process& process) {
  if (!snapshot.clocks) return {};
  const Process& first = *snapshot.processes.front();
  const Clock& clock = clock_of(snapshot, process);
  if (process.stream == first.stream) return "the one that all times are shown on";
  if (clock.basis == ClockBasis::SameClock) return "the same as " + first.label() + "'s";
  if (clock.basis == ClockBasis::None) return "not aligned with " + first.label() + "'s";

  const std::string aligned = "aligned with " + first.label() + "'s";
  const auto worst_ns = worst_uncertainty_ns(snapshot, process);
  if (!worst_ns) return aligned + " by the hosts' wall clocks, whose error is not known";
  return aligned + " to within " + duration_text(*worst_ns) + ", by shared collectives";
}

std::string missing_shards_text(const Process& process) {
  constexpr std::size_t kListedRanks = 8;
  if (!process.distributed || process.distributed->missing_shards.readings == 0) return {};
  const auto& [readings, ranks] = process.distributed->missing_shards;
  const std::string lack =
      fmt::format("no norms for {} gradient reading{}", count_text(readings), readings == 1 ? "" : "s");
  if (ranks.empty()) return lack + ": another rank could not read its shards, or names them differently";
  return fmt::format("{}: the shards of rank{} {}{} are missing; open every rank's capture together", lack,
                     ranks.size() == 1 ? "" : "s",
                     fmt::join(std::span(ranks).first(std::min(ranks.size(), kListedRanks)), ", "),
                     ranks.size() > kListedRanks ? " and more" : "");
}

std::string placement_text(const Process& process, const GradientSample& sample) {
  const PlacementDefinition* placement =
      process.distributed ? process.distributed->placement(sample.placement) : nullptr;
  if (placement == nullptr) return {};
  if (placement->is_partial)
    return placement->text + ": only a term of a sum over ranks, whose norm is not known";
  if (const std::size_t shards = placement->shard_ranks.size(); shards > 0) {
    return fmt::format("{}: {} the shards of {} ranks", placement->text,
                       sample.state == GradientState::Measured ? "summed over" : "lacks some of", shards);
  }
  const std::size_t replicas = placement->replica_ranks.size();
  return replicas == 0 ? placement->text
                       : fmt::format("{}: replicated on {} ranks", placement->text, replicas);
}

}  // namespace stepscope
