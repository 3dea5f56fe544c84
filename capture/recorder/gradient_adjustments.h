// What a script does to its gradients between the backward pass and the optimizer: GradScaler unscales them
// and may skip the step, and clipping shrinks them. Decides what to read before they change.
// Used under the step tracker's lock.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <utility>

#include "capture/recorder/loss_tracker.h"
#include "capture/recorder/value_recorder.h"

namespace stepscope {

using ParameterFilter = std::function<bool(const LiveParameter&)>;

class GradientAdjustments {
 public:
  using Read = std::function<void(ThreadWriter&, const GradientRequest&, const ParameterFilter&)>;

  GradientAdjustments(const ss_torch& torch, const EventLog& log, const LossTracker& losses,
                      DeviceReader& devices, ValueRecorder& values, Read read)
      : torch_(torch),
        log_(log),
        losses_(losses),
        devices_(devices),
        values_(values),
        read_(std::move(read)) {}

  void begin_pass();  // One that adds to the gradients.
  void end_step() { clippings_ = 0; }

  void end_unscaling(ThreadWriter& writer, OptimizerId optimizer, bool found_non_finite);
  void begin_clipping(ThreadWriter& writer, std::span<const ss_tensor* const> gradients,
                      const ss_tensor* norm);
  void read_skipped(ThreadWriter& writer, OptimizerId optimizer);  // Unless that has been done.
  bool was_read_before_skip(OptimizerId optimizer) const { return read_before_skip_.contains(optimizer); }

 private:
  const ss_torch& torch_;
  const EventLog& log_;
  const LossTracker& losses_;
  DeviceReader& devices_;
  ValueRecorder& values_;
  Read read_;

  // These two since the last backward pass.
  std::set<OptimizerId> unscaled_;
  std::set<OptimizerId> read_before_skip_;

  int clippings_ = 0;  // In this step.
  bool clips_several_times_a_step_ = false;
};

}  // namespace stepscope
