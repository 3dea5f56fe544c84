// Decides which steps are detailed, and keeps account of what recording costs.
#pragma once

#include <cstdint>
#include <optional>

#include "capture/recorder/finished_step.h"
#include "capture/recorder/recent_values.h"
#include "model/format/definitions.h"
#include "model/format/detail_reason.h"

namespace stepscope {

// Over the steps after the opening ones, as the Cost kinds of ScalarKind explain.
struct CostTotals {
  double steps_ns = 0;
  double own_ns = 0;
  double detail_ns = 0;
  double asked_ns = 0;
};

// Every step earns a share of its time, and detail spends it. Samples are spaced to live within that.
// Anomalies may overdraw a little, and samples then wait until the debt is paid.
class DetailBudget {
 public:
  static constexpr std::int64_t kFirstDetailedSteps = 100;

  explicit DetailBudget(DetailMode mode) : mode_(mode) {}

  // `total_spans` counts from the start of the recording.
  void account_for(const FinishedStep& step, std::uint64_t total_spans);
  std::optional<DetailReason> plan(std::int64_t number);  // Once for each step but the first. None for light.

  // For an anomaly: details `count` steps after step `number`. False if they are detailed anyway, or if that
  // cannot be afforded.
  bool request(std::int64_t number, std::int64_t count, DetailReason reason);
  // For the user, whatever it costs. From the next step if `first` has begun.
  void ask(std::int64_t first, std::int64_t count);
  DetailMode mode() const { return mode_; }
  void set_mode(DetailMode mode) { mode_ = mode; }

  // It differs from `planned` only in a step that goes on and on, as in a process that has no steps: that one
  // is sampled by time.
  std::optional<DetailReason> during_step(std::optional<DetailReason> planned, std::int64_t time_ns,
                                          std::uint64_t total_spans) const;

  // One step in this many is detailed once the first ones are over. A power of two, so that ranks whose
  // costs differ still meet on the same steps.
  std::int64_t period() const;
  const CostTotals& totals() const { return totals_; }  // All zero until there has been a light step.

 private:
  struct Average {
    double value = 0;
    int samples = 0;
    void add(double sample, int most_samples);
  };

  double least_cost_ns() const;
  double cost_ns() const;  // What detail adds to a step.
  double share() const;    // Of the time, for detail.
  void learn_cost(const FinishedStep& step);

  DetailMode mode_;
  DetailReason reason_ = DetailReason::Opening;  // Of the latest detailed step.
  RecentValues opening_ns_;
  RecentValues light_ns_;
  Average mean_step_ns_;  // These two of light steps.
  Average mean_own_ns_;
  Average excess_ns_;  // Of later detailed steps over the light ones before them.
  double credit_ns_ = 0;
  CostTotals totals_;
  std::int64_t detailed_steps_ = 0;
  std::uint64_t spans_before_step_ = 0;
  std::int64_t requested_steps_ = 0;
  DetailReason requested_for_{};
  std::int64_t asked_steps_ = 0;
  std::int64_t first_asked_ = 0;
};

}  // namespace stepscope
