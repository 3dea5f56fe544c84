// The steps that are worth keeping exactly: those at which a finding would begin.
#pragma once

#include <cstdint>
#include <vector>

#include "model/store/history.h"

namespace stepscope {

struct StepSpan {
  std::int64_t first_step = 0;
  std::int64_t end_step = 0;

  std::int64_t count() const { return end_step - first_step; }
  bool operator==(const StepSpan&) const = default;
};

// From which on GradScaler has skipped every step. The step count if it did not skip the last.
std::int64_t first_of_final_skips(const StepLog& steps);

// Among the exact steps, the most important first. The kinds take turns, so that many of one crowd out no
// other. It keeps no state: an anomaly is found again for as long as the steps around it are exact.
std::vector<StepSpan> find_anomalies(const History& history);

}  // namespace stepscope
