// The graph of the step that was last asked about, shared by the lineage view and the inspector.
#pragma once

#include <stop_token>

#include "model/analysis/lineage/graph.h"

namespace stepscope {

// Of a finished step. May read all of it: keep it off the GUI thread. Null if stopped.
LineageGraphPtr cached_lineage(const Process& process, std::int64_t step, const std::stop_token& stop);

void forget_cached_lineage();  // Unless the cache is in use, so that it never waits.

bool is_still_arriving(const Process& process, std::int64_t step);

}  // namespace stepscope
