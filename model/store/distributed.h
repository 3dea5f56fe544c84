// What one process of a distributed job has besides: Process::distributed, which is null for others.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "model/format/distributed.h"
#include "model/store/append_log.h"

namespace stepscope {

// Gradient readings that lack another rank's shards. They are left out or unreadable, never partial.
struct MissingShards {
  std::uint64_t readings = 0;
  std::vector<std::int32_t> ranks;
};

struct Distributed {
  std::map<GroupId, GroupDefinition> groups;
  std::map<PlacementId, PlacementDefinition> placements;
  AppendLog<Collective> collectives;        // The newest that are not open, in the order that they ended.
  std::uint64_t forgotten_collectives = 0;  // How many came before those.
  std::vector<Collective> open;             // By begin.
  // Completed ones that wait for all, from the whole run. Every rank keeps the same ones.
  AppendLog<Collective, 64> clock_samples;
  MissingShards missing_shards;

  const GroupDefinition* group(GroupId id) const {
    const auto found = groups.find(id);
    return found == groups.end() ? nullptr : &found->second;
  }
  const PlacementDefinition* placement(PlacementId id) const {
    const auto found = placements.find(id);
    return found == placements.end() ? nullptr : &found->second;
  }
};

}  // namespace stepscope
