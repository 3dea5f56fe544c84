// Records of a distributed job: its groups, its collectives, and how its gradients are spread over the ranks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/format/ids.h"

namespace stepscope {

// Like every ID, these hold within one process.
enum class GroupId : std::uint32_t { None = 0 };
enum class PlacementId : std::uint32_t { None = 0 };

// A process group that has run a collective.
struct GroupDefinition {
  GroupId id{};
  std::string name;         // Torch's, which is the same on all members: "0".
  std::string description;  // "default_pg", "mesh_dp".
  std::string backend;      // "gloo", "nccl".
  std::int32_t size = 0;
  std::int32_t own_rank = 0;        // Within the group.
  std::vector<std::int32_t> ranks;  // The members' global ranks, by rank within the group. Empty if unknown.
  bool operator==(const GroupDefinition&) const = default;
};

// Where the rest of a gradient is at the moment that it is read. Ranks are global, and include this one.
struct PlacementDefinition {
  PlacementId id{};
  std::string text;                         // "DDP", or a DTensor's placements: "Replicate, Shard(0)".
  std::vector<std::int32_t> shard_ranks;    // They hold one part each. Empty unless it is sharded.
  std::vector<std::int32_t> replica_ranks;  // They are meant to hold the same values. Empty if none is.
  bool is_partial = false;                  // Only a term of a sum over ranks, so its norm cannot be known.
  bool operator==(const PlacementDefinition&) const = default;
};

// Stored in captures: append only. The values are those of SS_BARRIER and the rest.
enum class CollectiveKind : std::uint8_t {
  Other,
  Barrier,
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Broadcast,
  Reduce,
  Gather,
  Scatter,
  Send,
  Receive,
};

// What a collective's `end_ns` is. Stored in captures: append only.
enum class CollectiveState : std::uint8_t {
  Open,       // Still running at that time. A later record with the same `number` replaces this one.
  Completed,  // On this rank.
  Failed,     // With an error, such as a timeout.
  Issued,     // Handed to a device, or to a backend that does not tell when it completes.
};

// One call on one rank, in any step, detailed or light.
struct Collective {
  std::int64_t begin_ns = 0;  // When it was called.
  std::int64_t end_ns = 0;
  std::uint64_t number = 0;  // Counts this process's calls from 1.
  // The same on every member of the group. A send and its receive count only the messages of that direction
  // between those two ranks; a receive from any rank has 0.
  std::uint64_t sequence = 0;
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  GroupId group{};
  ThreadId thread{};       // In a detailed step, its `c10d::` span holds `begin_ns`.
  std::int32_t peer = -1;  // Within the group: the other end of a send or receive, or the root.
  CollectiveKind kind{};
  CollectiveState state{};
  bool operator==(const Collective&) const = default;
};

constexpr bool is_point_to_point(CollectiveKind kind) {
  return kind == CollectiveKind::Send || kind == CollectiveKind::Receive;
}

// Whether no rank can complete it before every rank has begun it.
constexpr bool waits_for_all(const Collective& collective) {
  if (collective.kind == CollectiveKind::Barrier) return true;
  return collective.kind >= CollectiveKind::AllReduce && collective.kind <= CollectiveKind::ReduceScatter &&
         collective.input_bytes > 0 && collective.output_bytes > 0;
}

constexpr const char* name_of(CollectiveKind kind) {
  constexpr const char* kNames[] = {"collective",     "barrier",    "all_reduce", "all_gather",
                                    "reduce_scatter", "all_to_all", "broadcast",  "reduce",
                                    "gather",         "scatter",    "send",       "recv"};
  return kNames[kind <= CollectiveKind::Receive ? raw(kind) : 0];
}

}  // namespace stepscope
