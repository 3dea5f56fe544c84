// The tensors of a step while its graph is built. A tensor gets a node only when an operator other than its
// maker needs it, and learns of writes to its storage only then, so unused views and scratch cost little.
#pragma once

#include <cstdint>
#include <limits>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "model/analysis/lineage/graph.h"
#include "model/analysis/lineage/region.h"

namespace stepscope {

inline constexpr NodeIndex kNoNode = std::numeric_limits<NodeIndex>::max();

struct GraphDraft {
  std::vector<LineageNode> nodes;
  std::vector<LineageEdge> edges;
};

// The edge that leads into a tensor's first version.
struct Origin {
  NodeIndex from = kNoNode;
  EdgeKind kind{};
  std::uint32_t member = 0;
};

struct TrackedTensor;

struct StorageWrite {
  Region region;
  NodeIndex writer = 0;
  std::uint32_t member = 0;
  // The bytes that this write and the earlier ones of its block span, so that a block can be passed over.
  std::int64_t block_begin = 0;
  std::int64_t block_end = 0;
};

struct TrackedStorage {
  NodeIndex maker = kNoNode;        // The operator that made it, if one in this step did.
  NodeIndex argument_of = kNoNode;  // The last operator that has it among its declared arguments,
  NodeIndex written_by = kNoNode;   // and among those that it writes.
  TrackedTensor* base = nullptr;    // The widest tensor seen in it.
  std::vector<StorageWrite> writes;
};

struct TrackedTensor {
  const TensorUse* use = nullptr;
  TrackedStorage* storage = nullptr;  // Null without one.
  Origin origin;
  NodeIndex node = kNoNode;       // Its latest version.
  NodeIndex local_to = kNoNode;   // The last operator that has accounted for it.
  std::uint32_t read_edge = 0;    // The last edge by which it was read.
  std::uint32_t writes_seen = 0;  // Of its storage's.
};

class Versions {
 public:
  Versions(const Catalog& catalog, GraphDraft& draft) : catalog_(catalog), draft_(draft) {}

  // Each with whether it is new. A new tensor has no origin, and has yet to learn of every write.
  std::pair<TrackedStorage&, bool> storage(StorageId id);
  std::pair<TrackedTensor&, bool> tensor(const TensorUse& use, TrackedStorage& storage);

  TrackedTensor* find(TensorId id);

  // Its first version is what the storage holds now. No effect once it has a node.
  static void set_origin(TrackedTensor& tensor, Origin origin);

  NodeIndex current(TrackedTensor& tensor);
  void add_version(TrackedTensor& tensor, NodeIndex writer, std::uint32_t member);
  // Gives the tensor's latest version what the NaN scan found in `use`. A new version starts as not scanned.
  void set_scan(const TrackedTensor& tensor, const TensorUse& use);
  void record_write(const TrackedTensor& tensor, NodeIndex writer, std::uint32_t member);
  void update_bases();  // Lets each storage's base learn of all writes.

  Region region_of(const TensorUse& use);

 private:
  NodeIndex add_node(const TensorUse& use, NodeIndex maker);
  void catch_up(TrackedTensor& tensor);

  const Catalog& catalog_;
  GraphDraft& draft_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<StorageId, TrackedStorage> storages_{&arena_};
  std::pmr::unordered_map<TensorId, TrackedTensor> tensors_{&arena_};
  std::pmr::unordered_map<SpecId, Footprint> footprints_{&arena_};
  std::vector<TrackedStorage*> written_;
};

}  // namespace stepscope
