// Blocks summed by what they are for and who made them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/analysis/memory/block.h"

namespace stepscope {

// Blocks of one category and module, made by one operator on one source line, all seen or all unseen.
struct BlockGroup {
  MemoryBlock example;  // The first.
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
};

// Most bytes first.
std::vector<BlockGroup> group_blocks(std::span<const MemoryBlock> blocks);

}  // namespace stepscope
