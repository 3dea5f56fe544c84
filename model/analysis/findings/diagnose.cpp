#include "model/analysis/findings/diagnose.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "model/analysis/findings/across_ranks.h"
#include "model/analysis/findings/causes.h"
#include "model/analysis/findings/compaction_notes.h"
#include "model/analysis/findings/rules.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

constexpr std::array kRules{check_non_finite,    check_vanishing,      check_exploding,  check_no_gradient,
                            check_not_optimized, check_stale_gradient, check_dead_units, check_memory_growth,
                            check_out_of_memory, check_input_bound,    check_host_syncs, check_launch_bound};

void label(const Process& process, std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    finding.process = process.stream;
    finding.rank = process.info.rank;
    label(process, finding.symptoms);
  }
}

}  // namespace

Diagnosis diagnose(const Snapshot& snapshot, std::stop_token stop) {
  Diagnosis all;
  for (const auto& process : snapshot.processes) {
    Diagnosis found;
    const auto sample = with_sample(*process, stop);
    for (const auto rule : kRules) {
      if (!stop.stop_requested()) rule(*sample, found, stop);
    }
    note_compaction(process->history, found);
    if (is_paged_out(*sample, kAllTime)) {
      found.unchecked.push_back({"operators",
                                 "the capture is large, so they were read only at its start, at its end "
                                 "and around its first anomalies"});
    }
    if (process->evicted)
      found.unchecked.push_back({"operators", "some were removed to keep the capture within --max-size"});
    fold_symptoms(*sample, found.findings);
    label(*process, found.findings);
    std::ranges::move(found.findings, std::back_inserter(all.findings));
    for (Unchecked& entry : found.unchecked)
      all.unchecked.push_back(
          {std::move(entry.kind), std::move(entry.reason), process->stream, process->info.rank});
  }
  diagnose_across_ranks(snapshot, all, stop);
  sort_findings(all.findings);
  return all;
}

}  // namespace stepscope
