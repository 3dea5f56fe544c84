// Notices the moments that are worth a closer look: a loss or gradient turning non-finite, a leap of the
// gradient norm, a gradient that stops coming, a layer whose units fall silent, and memory that keeps
// growing. It only chooses what to record; the findings judge.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "capture/recorder/rate_limiter.h"
#include "model/format/detail_reason.h"
#include "model/format/summary.h"

namespace stepscope {

struct Anomaly {
  std::string description;
  DetailReason reason{};
  std::vector<ParameterId> offenders;  // By their gradients; a few, the worst first.
  std::int64_t detailed_steps = 3;
  ParameterId silenced_bias{};
};

class AnomalyWatch {
 public:
  void expect_overflows() { has_scaler_ = true; }  // A loss scaler finds its scale by them.
  void observe_loss(double loss);
  void observe(const GradientReading& reading, std::int64_t step);
  void observe_norm_before_clipping(double norm, std::int64_t step);
  // The gradient of a bias is zero for each unit that was silent for the whole batch. Detailed steps measure
  // the units themselves.
  void observe_bias(ParameterId bias, double share_of_zeros, std::int64_t step, bool is_detailed);
  // In a detailed step, most units of a layer have newly given zero for a whole batch.
  std::optional<Anomaly> observe_silent_units(std::int64_t step);
  void observe_live_bytes(std::uint64_t bytes, std::int64_t step);

  std::optional<Anomaly> take() { return std::exchange(waiting_, std::nullopt); }

 private:
  struct Baseline {
    double log_norm = 0;  // A moving average.
    int samples = 0;
  };

  struct Silence {
    double share = 0;  // A moving average.
    int samples = 0;
  };

  // `series` tells the norms of different sets of parameters apart.
  bool has_leapt(ParameterId series, bool before_clipping, double norm, std::int64_t step);
  void observe_non_finite(const GradientReading& reading, std::int64_t step);
  void observe_presence(const GradientReading& reading, std::int64_t step);

  std::optional<Anomaly> waiting_;
  std::map<std::pair<ParameterId, bool>, Baseline> baselines_;
  RateLimiter non_finite_limit_;
  RateLimiter leap_limit_;
  RateLimiter absence_limit_;
  RateLimiter growth_limit_;
  RateLimiter silence_limit_;
  RateLimiter suspicion_limit_;
  std::vector<bool> had_gradient_;  // These two by ParameterId.
  std::vector<Silence> silences_;
  std::uint64_t most_live_bytes_ = 0;
  int growing_steps_ = 0;
  bool has_scaler_ = false;
  bool leapt_before_clipping_ = false;
  bool loss_is_non_finite_ = false;
  std::optional<std::int64_t> last_non_finite_step_;
  std::int64_t first_overflow_step_ = 0;  // Of the latest run of steps in which a loss scale overflowed.
  std::optional<std::int64_t> last_overflow_step_;
};

}  // namespace stepscope
