// The part of the C ABI through which a front end describes the training loop.
#include "capture/recorder/abi.h"
#include "capture/recorder/clock.h"
#include "capture/recorder/current.h"
#include "capture/recorder/tensor_values.h"

using namespace stepscope;

uint32_t ss_define_module(uint32_t id, uint32_t parent, const char* model, const char* path,
                          const char* class_name) {
  return with_tracker([&](StepTracker& tracker, ThreadWriter&) {
    return raw(tracker.registry.define_module({ModuleId{id}, ModuleId{parent}, model, path, class_name}));
  });
}

void ss_retire_module(uint32_t id, bool replaced) {
  with_tracker(
      [&](StepTracker& tracker, ThreadWriter&) { tracker.registry.retire_module(ModuleId{id}, replaced); });
}

uint32_t ss_define_optimizer(uint32_t id, const char* class_name, const char* name) {
  return with_tracker([&](StepTracker& tracker, ThreadWriter& writer) {
    const uint32_t defined = raw(tracker.registry.define_optimizer(OptimizerId{id}, class_name, name));
    if (id == 0) tracker.mark(writer, MarkKind::OptimizerCreated, defined);
    return defined;
  });
}

void ss_retire_optimizer(uint32_t id) {
  with_tracker(
      [&](StepTracker& tracker, ThreadWriter& writer) { tracker.retire_optimizer(writer, OptimizerId{id}); });
}

void ss_slots_changed() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) { tracker.refresh(writer); });
}

bool ss_data_begin() {
  return with_tracker([](StepTracker& tracker, ThreadWriter& writer) { return tracker.begin_data(writer); });
}

void ss_data_end() {
  with_tracker(
      [](StepTracker& tracker, ThreadWriter& writer) { tracker.end_outer_phase(writer, MarkKind::DataEnd); });
}

bool ss_forward_begin(uint32_t module) {
  return with_tracker([&](StepTracker& tracker, ThreadWriter& writer) {
    return tracker.begin_forward(writer, ModuleId{module});
  });
}

void ss_forward_end() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) {
    tracker.end_outer_phase(writer, MarkKind::ForwardEnd);
  });
}

bool ss_backward_begin(const ss_backward* backward) {
  return with_tracker(
      [&](StepTracker& tracker, ThreadWriter& writer) { return tracker.begin_backward(writer, *backward); });
}

void ss_backward_end(bool threw) {
  with_tracker([&](StepTracker& tracker, ThreadWriter& writer) { tracker.end_backward(writer, threw); });
}

bool ss_optimizer_begin(const ss_optimizer_step* step) {
  return with_tracker(
      [&](StepTracker& tracker, ThreadWriter& writer) { return tracker.begin_optimizer(writer, *step); });
}

void ss_optimizer_end() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) { tracker.end_optimizer(writer); });
}

bool ss_detailed() {
  return while_recording([](ThreadContext& context) { return context.recorder->log.detailed.load(); });
}

bool ss_wants_optimizer_state() {
  if (ss_paused()) return false;
  return ss_detailed() || with_tracker([](StepTracker& tracker, ThreadWriter&) {
           return tracker.keeper.wants_optimizer_state(tracker.journal.step_number());
         });
}

void ss_optimizer_state(uint32_t optimizer, const void* parameter_handle, const char* name,
                        const ss_tensor* tensor) {
  while_recording([&](ThreadContext& context) {
    Recorder& recorder = *context.recorder;
    const std::lock_guard lock(recorder.tracker_mutex);
    const BindingEvent event{.parameter = recorder.tracker.registry.parameter_of(parameter_handle),
                             .optimizer = OptimizerId{optimizer},
                             .name = recorder.log.definitions.intern(name),
                             .role = BindingRole::OptimizerState};
    if (event.parameter == ParameterId::None) return;
    if (recorder.log.detailed) context.writer->write_binding(event, describe(recorder.torch, tensor));
    recorder.tracker.keeper.at_optimizer_state(recorder.tracker.journal.step_number(),
                                               {event.parameter, event.role, event.optimizer, event.name},
                                               name, tensor);
  });
}

void ss_hyperparameter(uint32_t optimizer, uint32_t group, const char* name, const char* json) {
  with_tracker([&](StepTracker& tracker, ThreadWriter&) {
    tracker.journal.set_hyperparameter(OptimizerId{optimizer}, group, name, json);
  });
}

void ss_loss_scaled(const ss_tensor* scale, const ss_tensor* scaled) {
  with_tracker(
      [&](StepTracker& tracker, ThreadWriter& writer) { tracker.scale_next_pass(writer, scale, scaled); });
}

void ss_zero_grad() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) { tracker.zero_grad(writer); });
}

void ss_unscaled(uint32_t optimizer, bool found_non_finite) {
  with_tracker([&](StepTracker& tracker, ThreadWriter& writer) {
    tracker.end_unscaling(writer, OptimizerId{optimizer}, found_non_finite);
  });
}

void ss_clipping(const ss_tensor* const* gradients, size_t count, const ss_tensor* norm) {
  with_tracker([&](StepTracker& tracker, ThreadWriter& writer) {
    tracker.begin_clipping(writer, {gradients, count}, norm);
  });
}

void ss_module_output(ss_span span, uint32_t module, const ss_tensor* output) {
  while_recording([&](ThreadContext& context) {
    Recorder& recorder = *context.recorder;
    if (span.recording != context.recording || !recorder.tracker.devices.can_read(output)) return;
    const std::lock_guard lock(recorder.tracker_mutex);
    recorder.tracker.values.check_module_output({SpanId{span.id}, context.writer->thread, span.begin_ns},
                                                ModuleId{module}, output);
  });
}

void ss_optimizer_skipped(uint32_t optimizer) {
  with_tracker([&](StepTracker& tracker, ThreadWriter& writer) {
    tracker.skip_optimizer(writer, OptimizerId{optimizer});
  });
}

void ss_step() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) {
    tracker.mark(writer, MarkKind::UserStep);
    tracker.devices.poll();  // A loop that replays graphs has no other moment.
  });
}

void ss_log(const char* name, double value) {
  with_tracker([&](StepTracker& tracker, ThreadWriter&) { tracker.journal.log(name, value); });
}

void ss_pause() {
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) { tracker.pause(writer); });
}

void ss_resume() {
  if (!ss_paused()) return;
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) {
    tracker.pause(writer);  // Again, which counts a last step that an update by hand has ended.
    tracker.journal.resume(writer);
  });
}

bool ss_paused() {
  return while_recording([](ThreadContext& context) { return context.recorder->log.paused.load(); });
}

void ss_limit_reached(const char* what, uint64_t most, const char* outcome) {
  while_recording(
      [&](ThreadContext& context) { context.recorder->log.definitions.limits.reached(what, most, outcome); });
}

bool ss_read_scalar(const ss_tensor* tensor, double* value) {
  return while_recording([&](ThreadContext& context) {
    const auto read = scalar_value(describe(context.recorder->torch, tensor));
    if (read) *value = *read;
    return read.has_value();
  });
}
