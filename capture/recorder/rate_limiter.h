#pragma once

#include <algorithm>
#include <cstdint>

namespace stepscope {

// Each time that it lets one pass it waits twice as long, so a run full of anomalies stays cheap.
class RateLimiter {
 public:
  bool allows(std::int64_t step) {
    if (step < next_step_) return false;
    next_step_ = step + gap_steps_;
    gap_steps_ = std::min(2 * gap_steps_, kLongestGapSteps);
    return true;
  }

 private:
  static constexpr std::int64_t kLongestGapSteps = 4096;

  std::int64_t next_step_ = 0;
  std::int64_t gap_steps_ = 16;
};

}  // namespace stepscope
