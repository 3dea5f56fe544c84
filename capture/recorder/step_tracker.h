// Follows the training loop from the front end's calls: its phases, and when to read each gradient.
// Not thread-safe; the recorder locks it. `writer` is always the calling thread's.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "capture/recorder/journal.h"
#include "capture/recorder/parameter_registry.h"
#include "capture/recorder/update_detector.h"

namespace stepscope {

class StepTracker {
 public:
  StepTracker(const ss_torch& torch, const ss_front_end& front_end, EventLog& log, DetailMode mode);

  void start(ThreadWriter& writer);
  void stop(ThreadWriter& writer);
  void refresh(ThreadWriter& writer);  // Asks the front end where the parameters are now.

  bool begin_data(ThreadWriter& writer);
  bool begin_forward(ThreadWriter& writer, ModuleId module);
  void end_outer_phase(ThreadWriter& writer, MarkKind end);
  bool begin_backward(ThreadWriter& writer, const ss_backward& backward);
  void end_backward(ThreadWriter& writer, bool threw);
  bool begin_optimizer(ThreadWriter& writer, const ss_optimizer_step& step);
  void end_optimizer(ThreadWriter& writer);

  void scale_next_loss(double scale);
  void read_before_skip(ThreadWriter& writer, OptimizerId optimizer);
  void skip_optimizer(ThreadWriter& writer, OptimizerId optimizer);
  void mark(ThreadWriter& writer, MarkKind kind, std::uint32_t subject = 0);

  ParameterRegistry registry;
  Journal journal;

 private:
  using ParameterFilter = std::function<bool(const LiveParameter&)>;

  bool may_begin_outer_phase(const ThreadWriter& writer) const;
  void look_for_update(ThreadWriter& writer, bool forward_was_missed);
  void note_loss();
  bool is_read_at_backward_end(const LiveParameter& parameter) const;
  void read_gradients(ThreadWriter& writer, GradientReading reading, const ParameterFilter& wanted);
  void read_optimizer(ThreadWriter& writer, OptimizerId optimizer, ReadPoint point, double loss_scale);

  const ss_torch& torch_;
  const ss_front_end front_end_;
  EventLog& log_;
  UpdateDetector updates_;

  // Loaders and models also run on background threads; only the training thread's make phases.
  ThreadId training_thread_{};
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

  double scaler_scale_ = 1;
  int scaled_losses_waiting_ = 0;
  double backward_scale_ = 1;
};

}  // namespace stepscope
