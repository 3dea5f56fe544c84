// Findings that concern several ranks of a job.
#pragma once

#include <stop_token>

#include "model/analysis/findings/finding.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Lists once what three ranks or more have each found, and adds what only comparing the ranks shows.
void diagnose_across_ranks(const Snapshot& snapshot, Diagnosis& diagnosis, const std::stop_token& stop);

}  // namespace stepscope
