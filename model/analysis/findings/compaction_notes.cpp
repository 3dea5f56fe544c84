#include "model/analysis/findings/compaction_notes.h"

#include <fmt/format.h>

#include "model/analysis/findings/wording.h"

namespace stepscope {

void note_compaction(const History& history, Diagnosis& diagnosis) {
  const StepLog& steps = history.steps;
  if (steps.compacted_count() == 0) return;
  for (Finding& finding : diagnosis.findings) {
    if (!finding.step) continue;
    const auto buckets = steps.compacted_in(*finding.step - 1, *finding.step + 1);
    if (buckets.empty()) continue;
    finding.message += fmt::format(" Its onset is known only roughly, as steps {}-{} are compacted.",
                                   buckets.front().first_step, buckets.back().end_step - 1);
  }
  // The steps around the others' onsets are kept exactly.
  for (const char* kind : {"vanishing", "dead_units"}) {
    diagnosis.unchecked.push_back(
        {kind, fmt::format("an episode that came and went within the {} is not seen",
                           counted(steps.compacted_count(), "compacted step"))});
  }
}

}  // namespace stepscope
