#include "model/analysis/findings/across_ranks.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "model/analysis/findings/rules.h"
#include "model/analysis/ranks/job_index.h"

namespace stepscope {
namespace {

constexpr std::size_t kFewestToFold = 3;

// The numbers differ with each rank's data, and so may the onset.
auto sameness(const Finding& finding) {
  return std::tuple(finding.kind, finding.severity, finding.title, finding.where, finding.op, finding.source);
}

// The earliest stands for them all.
void fold_alike(const JobIndex& job, std::vector<Finding>& findings) {
  std::set<StreamId> members;
  for (const Process* process : job.processes()) members.insert(process->stream);
  std::map<decltype(sameness(Finding{})), std::vector<Finding*>> kinds;
  for (Finding& finding : findings) {
    if (members.contains(finding.process)) kinds[sameness(finding)].push_back(&finding);
  }
  std::set<const Finding*> folded;
  for (const std::vector<Finding*>& alike : kinds | std::views::values) {
    std::set<std::int32_t> ranks;
    for (const Finding* finding : alike) ranks.insert(*finding->rank);
    if (ranks.size() < kFewestToFold) continue;
    Finding* earliest = std::ranges::min(alike, {}, [](const Finding* finding) {
      return finding->step.value_or(std::numeric_limits<std::int64_t>::max());
    });
    earliest->ranks.assign(ranks.begin(), ranks.end());
    for (const Finding* finding : alike) {
      if (finding->process != earliest->process) folded.insert(finding);
    }
  }
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    if (!folded.contains(&finding)) kept.push_back(std::move(finding));
  }
  findings = std::move(kept);
}

}  // namespace

void diagnose_across_ranks(const Snapshot& snapshot, Diagnosis& diagnosis, const std::stop_token& stop) {
  for (const JobIndex& job : JobIndex::all_of(snapshot)) {
    fold_alike(job, diagnosis.findings);
    Diagnosis found;
    check_straggler(job, found, stop);
    check_rank_divergence(job, found, stop);
    std::ranges::move(found.findings, std::back_inserter(diagnosis.findings));
    for (const Unchecked& entry : found.unchecked) {
      for (const Process* process : job.processes())
        diagnosis.unchecked.push_back({entry.kind, entry.reason, process->stream, process->info.rank});
    }
  }
}

}  // namespace stepscope
