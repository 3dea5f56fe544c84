#pragma once

#include "model/analysis/findings/finding.h"
#include "model/store/history.h"

namespace stepscope {

// Says which onsets compaction has blurred, and which faults could hide among compacted steps.
void note_compaction(const History& history, Diagnosis& diagnosis);

}  // namespace stepscope
