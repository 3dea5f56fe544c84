#include "model/analysis/lineage/versions.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr std::size_t kWritesPerBlock = 128;
constexpr std::uint8_t kScanFlags = TensorUse::kScanned | TensorUse::kNonFinite;

}  // namespace

std::pair<TrackedStorage&, bool> Versions::storage(StorageId id) {
  const auto [entry, is_new] = storages_.try_emplace(id);
  return {entry->second, is_new};
}

std::pair<TrackedTensor&, bool> Versions::tensor(const TensorUse& use, TrackedStorage& storage) {
  const auto [entry, is_new] = tensors_.try_emplace(use.tensor, TrackedTensor{&use, &storage});
  TrackedTensor& tensor = entry->second;
  const auto width = [&](const TensorUse& of) { return region_of(of).footprint->extent_bytes; };
  if (is_new && (storage.base == nullptr || width(use) > width(*storage.base->use))) storage.base = &tensor;
  return {tensor, is_new};
}

TrackedTensor* Versions::find(TensorId id) {
  const auto found = tensors_.find(id);
  return found == tensors_.end() ? nullptr : &found->second;
}

Region Versions::region_of(const TensorUse& use) {
  return {footprints_.try_emplace(use.spec, catalog_.spec(use.spec)).first->second, use.offset};
}

void Versions::set_origin(TrackedTensor& tensor, Origin origin) {
  if (tensor.node != kNoNode) return;
  tensor.origin = origin;
  tensor.writes_seen = tensor.storage->writes.size();
}

NodeIndex Versions::add_node(const TensorUse& use, NodeIndex maker) {
  LineageNode node;
  if (maker != kNoNode && !draft_.nodes[maker].is_tensor()) node = draft_.nodes[maker];
  node.kind = NodeKind::Tensor;
  node.parameter = ParameterId::None;
  node.use = use;
  draft_.nodes.push_back(node);
  return draft_.nodes.size() - 1;
}

NodeIndex Versions::current(TrackedTensor& tensor) {
  if (tensor.node == kNoNode) {
    const Origin& origin = tensor.origin;
    tensor.node = add_node(*tensor.use, origin.from);
    if (origin.from != kNoNode)
      draft_.edges.push_back({origin.from, tensor.node, origin.kind, origin.member});
  }
  if (tensor.storage != nullptr && tensor.writes_seen < tensor.storage->writes.size()) catch_up(tensor);
  return tensor.node;
}

void Versions::add_version(TrackedTensor& tensor, NodeIndex writer, std::uint32_t member) {
  const std::uint32_t version = draft_.nodes[tensor.node].version + 1;
  tensor.node = add_node(*tensor.use, writer);
  draft_.nodes.back().version = version;
  set_scan(tensor, {});
  draft_.edges.push_back({writer, tensor.node, EdgeKind::Write, member});
}

void Versions::set_scan(const TrackedTensor& tensor, const TensorUse& use) {
  std::uint8_t& flags = draft_.nodes[tensor.node].use.flags;
  flags = (flags & ~kScanFlags) | (use.flags & kScanFlags);
}

void Versions::catch_up(TrackedTensor& tensor) {
  const std::vector<StorageWrite>& writes = tensor.storage->writes;
  const Region region = region_of(*tensor.use);
  for (std::size_t i = tensor.writes_seen; i < writes.size();) {
    const std::size_t block_last = std::min(i | (kWritesPerBlock - 1), writes.size() - 1);
    if (writes[block_last].block_end <= region.begin || writes[block_last].block_begin >= region.end) {
      i = block_last + 1;
      continue;
    }
    while (i <= block_last && !overlap(writes[i].region, region)) ++i;
    if (i > block_last) continue;

    // However many places an operator writes, it makes one version.
    const NodeIndex writer = writes[i].writer;
    std::uint32_t member = writes[i].member;
    bool covered = false;
    for (; i < writes.size() && writes[i].writer == writer; ++i) {
      if (!overlap(writes[i].region, region)) continue;
      covered = covered || covers(writes[i].region, region);
      if (writes[i].member != member) member = 0;
    }
    const NodeIndex previous = tensor.node;
    add_version(tensor, writer, member);
    if (!covered) draft_.edges.push_back({previous, tensor.node, EdgeKind::Keep});
  }
  tensor.writes_seen = writes.size();
}

void Versions::record_write(const TrackedTensor& tensor, NodeIndex writer, std::uint32_t member) {
  std::vector<StorageWrite>& writes = tensor.storage->writes;
  if (writes.empty()) written_.push_back(tensor.storage);
  const Region region = region_of(*tensor.use);
  StorageWrite write{region, writer, member, region.begin, region.end};
  if (writes.size() % kWritesPerBlock != 0) {
    write.block_begin = std::min(write.block_begin, writes.back().block_begin);
    write.block_end = std::max(write.block_end, writes.back().block_end);
  }
  writes.push_back(write);
}

void Versions::update_bases() {
  for (TrackedStorage* storage : written_) {
    if (storage->base != nullptr && storage->base->node != kNoNode) current(*storage->base);
  }
}

}  // namespace stepscope
