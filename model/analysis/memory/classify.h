// Gives the blocks of a step their categories and holders. Private to the memory analysis.
#pragma once

#include <stop_token>
#include <vector>

#include "model/analysis/memory/block_ledger.h"

namespace stepscope {

// Returns the parameters, gradients and optimizer state that the allocator did not see, on any device.
std::vector<MemoryBlock> classify_blocks(const Process& process, TimeRange range,
                                         const OuterOperators& operators, BlockLedger& ledger,
                                         const std::stop_token& stop);

}  // namespace stepscope
