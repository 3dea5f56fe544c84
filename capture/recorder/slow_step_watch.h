// Notices a light step, or a run of them, that took far longer than usual.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "capture/recorder/finished_step.h"
#include "capture/recorder/rate_limiter.h"
#include "capture/recorder/recent_values.h"

namespace stepscope {

std::int64_t waited_for_processor_ns();  // By this thread so far; 0 where the system does not say.

class SlowStepWatch {
 public:
  explicit SlowStepWatch(std::function<std::int64_t()> waited_ns = waited_for_processor_ns)
      : waited_ns_(std::move(waited_ns)) {}

  // Takes every step. Returns the usual duration if this one calls for a closer look.
  std::optional<std::int64_t> observe(const FinishedStep& step);

 private:
  bool is_slow(const FinishedStep& step) const;

  std::function<std::int64_t()> waited_ns_;
  RecentValues durations_ns_;
  RecentValues forward_passes_;
  std::int64_t usual_ns_ = 0;  // 0 until enough steps have been seen.
  std::int64_t steps_since_usual_ = 0;
  std::int64_t lost_ns_ = 0;  // In the slow steps that have just followed each other.
  std::int64_t waited_before_ns_ = 0;
  std::int64_t since_waited_read_ns_ = 0;
  RateLimiter limit_;
};

}  // namespace stepscope
