#include "model/analysis/memory/block_groups.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

namespace stepscope {

std::vector<BlockGroup> group_blocks(std::span<const MemoryBlock> blocks) {
  std::map<std::tuple<MemoryCategory, ModuleId, StringId, StringId, bool>, std::size_t> indices;
  std::vector<BlockGroup> groups;
  for (const MemoryBlock& block : blocks) {
    const auto [index, is_new] = indices.try_emplace(
        {block.category, block.module, block.maker.name, block.maker.source, block.unseen()}, groups.size());
    if (is_new) groups.push_back({block});
    ++groups[index->second].count;
    groups[index->second].bytes += block.bytes;
  }
  std::ranges::stable_sort(groups, std::greater(), &BlockGroup::bytes);
  return groups;
}

}  // namespace stepscope
