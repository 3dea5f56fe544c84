// Follows the training loop from the front end's calls: its phases, and when to read each gradient.
// Not thread-safe; the recorder locks it. `writer` is always the calling thread's.
#pragma once

#include <set>
#include <vector>

#include "capture/recorder/followed_thread.h"
#include "capture/recorder/gradient_adjustments.h"
#include "capture/recorder/journal.h"
#include "capture/recorder/loss_tracker.h"
#include "capture/recorder/parameter_registry.h"
#include "capture/recorder/update_detector.h"
#include "capture/recorder/value_recorder.h"

namespace stepscope {

class StepTracker {
 public:
  StepTracker(const ss_torch& torch, const ss_front_end& front_end, EventLog& log);

  void start(ThreadWriter& writer);
  void pause(ThreadWriter& writer);
  void stop(ThreadWriter& writer);
  void refresh(ThreadWriter& writer);  // Asks the front end where the parameters are now.

  bool begin_data(ThreadWriter& writer);
  bool begin_forward(ThreadWriter& writer, ModuleId module);
  void end_outer_phase(ThreadWriter& writer, MarkKind end);
  bool begin_backward(ThreadWriter& writer, const ss_backward& backward);
  void end_backward(ThreadWriter& writer, bool threw);
  bool begin_optimizer(ThreadWriter& writer, const ss_optimizer_step& step);
  void end_optimizer(ThreadWriter& writer);

  void retire_optimizer(ThreadWriter& writer, OptimizerId optimizer);
  void zero_grad(const ThreadWriter& writer);
  void scale_next_pass(const ThreadWriter& writer, const ss_tensor* scale, const ss_tensor* scaled);
  void end_unscaling(ThreadWriter& writer, OptimizerId optimizer, bool found_non_finite);
  void begin_clipping(ThreadWriter& writer, std::span<const ss_tensor* const> gradients,
                      const ss_tensor* norm);
  void skip_optimizer(ThreadWriter& writer, OptimizerId optimizer);
  bool mark(ThreadWriter& writer, MarkKind kind, std::uint32_t subject = 0);

  ParameterRegistry registry;
  Journal journal;
  DeviceReader devices;
  TensorKeeper keeper;
  ValueRecorder values;

 private:
  bool may_begin_outer_phase(const ThreadWriter& writer) const;
  void look_for_update(ThreadWriter& writer, bool forward_was_missed);
  void read_after_backward(ThreadWriter& writer);
  bool is_read_at_backward_end(const LiveParameter& parameter) const;
  void read_gradients(ThreadWriter& writer, const GradientRequest& request, const ParameterFilter& wanted);
  bool read_own_slots(ThreadWriter& writer, const ss_optimizer_step& step, const GradientRequest& request);
  void measure_updates(ThreadWriter& writer, std::int64_t end_ns);

  const ss_torch& torch_;
  const ss_front_end front_end_;
  EventLog& log_;
  UpdateDetector updates_;
  LossTracker losses_;
  GradientAdjustments adjustments_;
  FollowedThread followed_;

  bool in_outer_phase_ = false;  // Data or forward.
  bool in_backward_ = false;
  bool backward_accumulates_ = false;
  std::vector<const ss_tensor*> backward_roots_;
  std::vector<ss_slot> leaf_slots_;
  ss_optimizer_step running_step_{};

  // Those whose steps we see, so that their gradients need not be read after every backward pass.
  std::set<OptimizerId> visible_optimizers_;
  int backward_passes_ = 0;  // In this step.
  int usual_backward_passes_ = 0;
};

}  // namespace stepscope
