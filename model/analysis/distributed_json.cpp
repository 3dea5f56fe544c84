#include "model/analysis/distributed_json.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "model/analysis/distributed_facts.h"
#include "model/store/clocks.h"
#include "model/store/distributed.h"

namespace stepscope {
namespace {

constexpr std::size_t kListedCollectives = 1000;

Json clock_json(const Snapshot& snapshot, const Process& process) {
  constexpr std::array kBases{"same_clock", "collectives", "wall_clock", "none"};
  const Clock& clock = clock_of(snapshot, process);
  const auto worst_ns = worst_uncertainty_ns(snapshot, process);
  return {{"basis", kBases.at(raw(clock.basis))},
          {"offset_us", microseconds(clock.offset_ns(process.time.end_ns))},
          {"uncertainty_us", worst_ns ? Json(microseconds(*worst_ns)) : Json()}};
}

Json collective_json(const Snapshot& snapshot, const Process& process, const Collective& call) {
  constexpr std::array kStates{"open", "completed", "failed", "issued"};
  const GroupDefinition* group = process.distributed->group(call.group);
  const bool has_ended = call.state == CollectiveState::Completed || call.state == CollectiveState::Failed;
  return {{"kind", name_of(call.kind)},
          {"group", group ? Json(group->name) : Json()},
          {"sequence", call.sequence == 0 ? Json() : Json(call.sequence)},
          {"peer", call.peer < 0 ? Json() : Json(call.peer)},
          {"input_bytes", call.input_bytes},
          {"output_bytes", call.output_bytes},
          {"step", process.history.steps.bucket_at(call.begin_ns)
                       ? Json()
                       : Json(process.history.step_holding(call.begin_ns))},
          {"begin_us", microseconds(to_shared(snapshot, process, call.begin_ns) - snapshot.time.begin_ns)},
          {"duration_us", has_ended ? Json(microseconds(call.end_ns - call.begin_ns)) : Json()},
          {"state", kStates.at(raw(call.state))}};
}

Json collectives_json(const Snapshot& snapshot, const Process& process) {
  const Distributed& distributed = *process.distributed;
  const std::size_t held = distributed.collectives.size();
  std::vector<Collective> listed(distributed.collectives.end() - std::min(held, kListedCollectives),
                                 distributed.collectives.end());
  listed.insert(listed.end(), distributed.open.begin(), distributed.open.end());
  std::ranges::stable_sort(listed, {}, &Collective::number);
  Json newest = Json::array();
  for (const Collective& call : listed) newest.push_back(collective_json(snapshot, process, call));
  Json groups = Json::array();
  for (const auto& [id, group] : distributed.groups) {
    groups.push_back({{"name", group.name},
                      {"description", group.description},
                      {"backend", group.backend},
                      {"size", group.size},
                      {"ranks", group.ranks.empty() ? Json() : Json(group.ranks)}});
  }
  return {{"count", distributed.forgotten_collectives + held + distributed.open.size()},
          {"groups", std::move(groups)},
          {"newest", std::move(newest)}};
}

}  // namespace

void add_distributed_json(const Snapshot& snapshot, const Process& process, Json& entry) {
  entry["world_size"] = process.info.world_size > 0 ? Json(process.info.world_size) : Json();
  entry["clock"] = clock_json(snapshot, process);
  entry["collectives"] = process.distributed ? collectives_json(snapshot, process) : Json();
  entry["missing_shards"] = Json();
  if (!process.distributed || process.distributed->missing_shards.readings == 0) return;
  const auto& [readings, ranks] = process.distributed->missing_shards;
  entry["missing_shards"] = {{"readings", readings}, {"ranks", ranks}};
}

Json placement_json(const Process& process, ParameterId parameter) {
  const auto samples = process.history.gradients.find(parameter);
  if (!process.distributed || samples == process.history.gradients.end() || samples->second.empty())
    return {};
  const PlacementDefinition* placement = process.distributed->placement(samples->second.back().placement);
  if (placement == nullptr) return {};
  return {{"text", placement->text},
          {"shard_ranks", placement->shard_ranks},
          {"replica_ranks", placement->replica_ranks},
          {"partial", placement->is_partial}};
}

}  // namespace stepscope
