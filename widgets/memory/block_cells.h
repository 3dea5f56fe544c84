// How a block of memory and the operators around it are written in a row.
#pragma once

#include "model/analysis/memory/block.h"
#include "widgets/tables/table.h"

namespace stepscope {

Cell block_cell(const Catalog& catalog, const MemoryBlock& block);     // "#412 f32[64, 32]"
Cell operator_cell(const Catalog& catalog, const OperatorSite& site);  // Empty without a site,
Cell source_cell(const Catalog& catalog, const OperatorSite& site);    // as is this: "train.py:13".

// The tensor, in the step that made it; or its maker, if it is an operator's workspace.
Selection block_subject(const Process& process, const MemoryBlock& block, std::int64_t seen_ns);
Selection operator_subject(const Process& process, const OperatorSite& site);

}  // namespace stepscope
