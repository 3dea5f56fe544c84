#include "model/analysis/memory/step_memory.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>

namespace stepscope {

CategoryBytes StepMemory::bytes_at(std::int64_t time_ns) const {
  CategoryBytes bytes = at_begin;
  for (const MemoryChange& change : changes) {
    if (change.time_ns > time_ns) break;
    change.apply_to(bytes);
  }
  return bytes;
}

std::vector<MemoryBlock> StepMemory::alive_at(std::int64_t time_ns) const {
  time_ns = std::clamp(time_ns, time.begin_ns, time.end_ns);
  std::vector<MemoryBlock> alive = unseen_cpu_blocks;
  std::unordered_set<AllocationId> known;
  for (const StepMemory* part = this; part != nullptr; part = part->earlier.get()) {
    for (const MemoryBlock& block : part->blocks) {
      if (earlier && !known.insert(block.allocation).second) continue;
      if (block.allocated_ns.value_or(time_ns) <= time_ns &&
          time_ns < block.freed_ns.value_or(kAllTime.end_ns)) {
        alive.push_back(block);
      }
    }
  }
  std::ranges::sort(alive, [](const MemoryBlock& left, const MemoryBlock& right) {
    return std::tie(right.bytes, left.allocation, left.storage) <
           std::tie(left.bytes, right.allocation, right.storage);
  });
  return alive;
}

std::optional<MemoryBlock> StepMemory::find(AllocationId allocation) const {
  for (const StepMemory* part = this; part != nullptr; part = part->earlier.get()) {
    const auto found = std::ranges::lower_bound(part->blocks, allocation, {}, &MemoryBlock::allocation);
    if (found == part->blocks.end() || found->allocation != allocation) continue;
    return found->freed_ns && *found->freed_ns <= time.begin_ns ? std::nullopt : std::optional(*found);
  }
  return std::nullopt;
}

MemoryCategory StepMemory::category_of(StorageId storage) const {
  const auto found = std::ranges::lower_bound(storage_categories, std::pair(storage, MemoryCategory{}));
  return found != storage_categories.end() && found->first == storage ? found->second : MemoryCategory::Other;
}

MemoryCategory StepMemory::category_of(AllocationId allocation) const {
  const std::optional<MemoryBlock> block = find(allocation);
  return block ? block->category : MemoryCategory::Other;
}

}  // namespace stepscope
