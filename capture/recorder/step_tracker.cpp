#include "capture/recorder/step_tracker.h"

#include <algorithm>
#include <functional>

#include "capture/recorder/clock.h"
#include "capture/recorder/tensor_values.h"
#include "capture/recorder/warning.h"

namespace stepscope {

StepTracker::StepTracker(const ss_torch& torch, const ss_front_end& front_end, EventLog& log)
    : registry(torch, log),
      journal(torch, log, log.settings.detail),
      devices(torch, log),
      keeper(torch, log, registry, devices),
      values(torch, log, registry, journal, devices, keeper),
      torch_(torch),
      front_end_(front_end),
      log_(log),
      updates_(torch),
      losses_(torch, devices),
      adjustments_(torch, log, losses_, devices, values,
                   std::bind_front(&StepTracker::read_gradients, this)) {}

void StepTracker::start(ThreadWriter& writer) {
  followed_.start_with(writer);
  journal.start(writer);
}

void StepTracker::pause(ThreadWriter& writer) {
  // An update by hand may have ended the step already.
  if (may_begin_outer_phase(writer) && leaf_slots_.empty()) {
    look_for_update(writer, false);
    // An unseen optimizer's step takes two signs, and the next zero_grad() will fall on the other side.
    if (updates_.waiting() && visible_optimizers_.empty() && followed_.may_read_any_gradient(writer) &&
        updates_.compare(registry.parameters()).weights_written) {
      mark(writer, MarkKind::GradientsCleared);
    }
  }
  journal.pause(writer);
}

void StepTracker::stop(ThreadWriter& writer) {
  refresh(writer);
  // With no parameters left to look at, the step rule decides alone.
  if (!registry.parameters().empty()) look_for_update(writer, false);
  measure_updates(writer, now_ns());
  devices.finish();
  keeper.stop();
  journal.stop(writer);
}

bool StepTracker::mark(ThreadWriter& writer, MarkKind kind, std::uint32_t subject) {
  const std::int64_t step = journal.step_number();
  const bool is_recorded = !log_.paused;
  if (!journal.mark(writer, kind, subject)) return false;
  if (is_recorded) {
    measure_updates(writer, journal.step_begin_ns());
    keeper.end_step(step);
    values.end_step(step);
  } else {
    values.end_unrecorded_step();
  }
  adjustments_.end_step();
  usual_backward_passes_ = std::exchange(backward_passes_, 0);
  losses_.end_step();
  updates_.forget();
  return true;
}

void StepTracker::measure_updates(ThreadWriter& writer, std::int64_t end_ns) {
  if (!values.weights.awaits_updates()) return;
  // Bare leaves can be found only through a graph.
  const bool can_look =
      followed_.may_read_any_gradient(writer) && (leaf_slots_.empty() || !backward_roots_.empty());
  if (can_look) refresh(writer);
  values.weights.end_step(end_ns, can_look ? registry.parameters() : std::span<const LiveParameter>());
}

void StepTracker::refresh(ThreadWriter& writer) {
  std::size_t count = 0;
  const ss_slot* listed = front_end_.list_slots(front_end_.context, &count);
  std::span<const ss_slot> slots(listed, count);
  if (slots.empty()) {
    // No module and no optimizer: whatever the loss depends on is a parameter.
    leaf_slots_.clear();
    const auto add_leaf = [](void* context, const ss_tensor* leaf) {
      static_cast<std::vector<ss_slot>*>(context)->push_back(
          {.handle = leaf, .tensor = leaf, .role = SS_LEAF});
    };
    for (const ss_tensor* root : backward_roots_) torch_.visit_leaves(root, add_leaf, &leaf_slots_);
    slots = leaf_slots_;
  }
  registry.update(slots);
  if (!log_.detailed) return;
  for (const LiveParameter& parameter : registry.parameters()) {
    writer.write_binding({.parameter = parameter.id, .role = BindingRole::Value},
                         describe(torch_, parameter.tensor));
  }
}

bool StepTracker::may_begin_outer_phase(const ThreadWriter& writer) const {
  return followed_.is(writer) && !in_outer_phase_ && !in_backward_;
}

bool StepTracker::begin_data(ThreadWriter& writer) {
  if (!may_begin_outer_phase(writer)) return false;
  // Waiting for the next batch is part of the next step.
  if (updates_.waiting() && leaf_slots_.empty()) look_for_update(writer, false);
  mark(writer, MarkKind::DataBegin);
  return in_outer_phase_ = true;
}

bool StepTracker::begin_forward(ThreadWriter& writer, ModuleId module) {
  if (!may_begin_outer_phase(writer)) return false;
  if (updates_.waiting() && leaf_slots_.empty()) look_for_update(writer, false);
  mark(writer, MarkKind::ForwardBegin, raw(module));
  return in_outer_phase_ = true;
}

void StepTracker::end_outer_phase(ThreadWriter& writer, MarkKind end) {
  if (!std::exchange(in_outer_phase_, false)) return;
  mark(writer, end);
  devices.poll();
  if (log_.detailed && registry.has_new_modules()) refresh(writer);  // There may never be a backward pass.
}

void StepTracker::look_for_update(ThreadWriter& writer, bool forward_was_missed) {
  if (!updates_.waiting() || running_step_.optimizer != 0 || !followed_.may_read_any_gradient(writer)) return;
  refresh(writer);
  const UpdateDetector::Changes changes = updates_.compare(registry.parameters());
  const std::uint32_t late = forward_was_missed ? 1 : 0;
  if ((changes.weights_written && mark(writer, MarkKind::WeightsWritten, late)) ||
      (changes.gradients_cleared && mark(writer, MarkKind::GradientsCleared, late))) {
    visible_optimizers_.clear();  // If there is one, it has been compiled.
    values.stale.note_applied(OptimizerId::None);
  }
}

bool StepTracker::begin_backward(ThreadWriter& writer, const ss_backward& backward) {
  if (in_backward_ && (followed_.is(writer) || torch_.in_backward())) return false;
  const FollowedThread::StandIn stand_in(followed_, writer);
  if (!followed_.begin_backward(writer, in_backward_ || running_step_.optimizer != 0)) {
    warn_once("several threads are training; steps, losses and gradients are those of one of them");
    return false;
  }
  backward_accumulates_ = backward.accumulates;
  backward_roots_.assign(backward.roots, backward.roots + backward.root_count);
  devices.poll();
  losses_.begin_pass(backward_roots_, backward.accumulates && !log_.paused);
  look_for_update(writer, true);
  if (backward.accumulates) {
    const bool looks = !log_.paused &&
                       values.stale.wants_to_look(!log_.detailed && registry.optimizer_count() == 1) &&
                       followed_.may_read_any_gradient(writer);
    if (log_.detailed || looks) refresh(writer);  // AccumulateGrad too needs to know its parameter.
    if (looks) values.stale.before_backward(registry.parameters());
    if (log_.paused) values.stale.forget();
    adjustments_.begin_pass();
    ++backward_passes_;
  }
  mark(writer, MarkKind::BackwardBegin);
  return in_backward_ = true;
}

bool StepTracker::is_read_at_backward_end(const LiveParameter& parameter) const {
  if (parameter.is_buffer) return false;
  if (running_step_.has_closure && parameter.belongs_to(OptimizerId{running_step_.optimizer})) return true;
  return !parameter.belongs_to_any(visible_optimizers_);
}

void StepTracker::end_backward(ThreadWriter& writer, bool threw) {
  if (!std::exchange(in_backward_, false)) return;
  const FollowedThread::StandIn stand_in(followed_, writer);
  if (writer.scan.units().take_suspicion()) values.note_silent_units();
  const bool step_ended = mark(writer, MarkKind::BackwardEnd);
  if (!threw && !log_.paused) {
    losses_.end_pass(journal.last_mark_ns(), [this](Scalar loss, bool late) { values.add_loss(loss, late); });
  }
  if (!threw && !step_ended && followed_.may_read_any_gradient(writer)) read_after_backward(writer);
  backward_roots_.clear();
}

void StepTracker::read_after_backward(ThreadWriter& writer) {
  if (backward_accumulates_ && values.stale.has_suspects()) {
    refresh(writer);
    values.stale.after_backward(registry.parameters());
  }
  // More passes than usual may mean that the optimizer now steps where we cannot see it.
  const bool step_may_be_hidden = visible_optimizers_.empty() || backward_passes_ > usual_backward_passes_;
  if (log_.paused) {
    if (!step_may_be_hidden) return;
    refresh(writer);  // Only the weights show where such a step ends.
    return updates_.remember(registry.parameters());
  }
  const auto wanted = [&](const LiveParameter& parameter) { return is_read_at_backward_end(parameter); };
  if (backward_accumulates_ && (step_may_be_hidden || std::ranges::any_of(registry.parameters(), wanted))) {
    read_gradients(writer, {journal.last_mark_ns(), ReadPoint::BackwardEnd, losses_.gradient_scale()},
                   wanted);
  } else if (registry.optimizer_count() == 0) {
    refresh(writer);  // The script may apply what autograd.grad() returned.
  } else {
    return;
  }
  if (step_may_be_hidden) updates_.remember(registry.parameters());
}

void StepTracker::read_gradients(ThreadWriter& writer, const GradientRequest& request,
                                 const ParameterFilter& wanted) {
  const std::int64_t began_ns = now_ns();
  refresh(writer);
  std::vector<const LiveParameter*> chosen;
  chosen.reserve(registry.parameters().size());
  for (const LiveParameter& parameter : registry.parameters()) {
    if (wanted(parameter)) chosen.push_back(&parameter);
  }
  values.read_gradients(writer, request, chosen, began_ns, followed_.may_read_any_gradient(writer));
}

// With an optimizer for each parameter, stepping from hooks, listing all parameters at each would be
// quadratic.
bool StepTracker::read_own_slots(ThreadWriter& writer, const ss_optimizer_step& step,
                                 const GradientRequest& request) {
  std::vector<LiveParameter> own(step.slot_count);
  std::vector<const LiveParameter*> chosen;
  for (std::size_t i = 0; i < own.size(); ++i) {
    own[i] = {registry.parameter_of(step.slots[i].handle), step.slots[i].tensor};
    if (own[i].id == ParameterId::None) return false;
    chosen.push_back(&own[i]);
  }
  values.read_gradients(writer, request, chosen, request.time_ns, false);
  return !own.empty();
}

bool StepTracker::begin_optimizer(ThreadWriter& writer, const ss_optimizer_step& step) {
  if (followed_.is_another_trainer(writer)) return false;
  const OptimizerId optimizer{step.optimizer};
  visible_optimizers_.insert(optimizer);
  if (running_step_.optimizer != 0) return false;  // A subclass or a wrapper calling the real step.
  running_step_ = step;
  updates_.forget();
  const Late<double> found_non_finite =
      step.found_non_finite && !log_.paused ? devices.number(step.found_non_finite) : nullptr;
  // Before a closure has run, the gradients are those of the last step, unless a backward came first.
  if (!log_.paused && (!step.has_closure || backward_passes_ > 0) &&
      !adjustments_.was_read_before_skip(optimizer)) {
    const GradientRequest request{now_ns(), ReadPoint::OptimizerEntry,
                                  step.loss_scale ? devices.number(step.loss_scale) : losses_.no_scale(),
                                  found_non_finite};
    if (!in_backward_ || !read_own_slots(writer, step, request)) {
      read_gradients(writer, request, [&](const LiveParameter& each) { return each.belongs_to(optimizer); });
    }
  }
  mark(writer, MarkKind::OptimizerBegin, step.optimizer);
  if (found_non_finite && found_non_finite->value_or(0) != 0)
    mark(writer, MarkKind::OptimizerSkipped, step.optimizer);
  return true;
}

void StepTracker::end_optimizer(ThreadWriter& writer) {
  const std::uint32_t optimizer = std::exchange(running_step_, {}).optimizer;
  if (optimizer == 0) return;
  updates_.forget();
  if (!log_.paused) values.stale.note_applied(OptimizerId{optimizer});
  mark(writer, MarkKind::OptimizerEnd, optimizer);
  devices.poll();
}

void StepTracker::retire_optimizer(ThreadWriter& writer, OptimizerId optimizer) {
  registry.retire_optimizer(optimizer);
  journal.forget(optimizer);
  visible_optimizers_.erase(optimizer);
  mark(writer, MarkKind::OptimizerDestroyed, raw(optimizer));
}

// With several optimizers, what is cleared may not be what the earlier passes were for.
void StepTracker::zero_grad(const ThreadWriter& writer) {
  values.stale.note_zero_grad();
  if (followed_.is(writer) && backward_passes_ > 0 && registry.optimizer_count() == 1)
    losses_.discard_earlier_passes();
}

void StepTracker::scale_next_pass(const ThreadWriter& writer, const ss_tensor* scale,
                                  const ss_tensor* scaled) {
  if (log_.paused || followed_.is_another_trainer(writer)) return;
  values.note_loss_scaled();
  losses_.scale_next_pass(scale, !scaled || torch_.requires_grad(scaled));
}

void StepTracker::end_unscaling(ThreadWriter& writer, OptimizerId optimizer, bool found_non_finite) {
  if (!log_.paused && !followed_.is_another_trainer(writer))
    adjustments_.end_unscaling(writer, optimizer, found_non_finite);
}

void StepTracker::begin_clipping(ThreadWriter& writer, std::span<const ss_tensor* const> gradients,
                                 const ss_tensor* norm) {
  if (!log_.paused && followed_.is(writer) && followed_.may_read_any_gradient(writer) && !in_backward_ &&
      leaf_slots_.empty()) {
    adjustments_.begin_clipping(writer, gradients, norm);
  }
}

void StepTracker::skip_optimizer(ThreadWriter& writer, OptimizerId optimizer) {
  if (followed_.is_another_trainer(writer)) return;
  updates_.forget();
  // On a device the scaler's flag could not be read in time.
  if (!log_.paused) adjustments_.read_skipped(writer, optimizer);
  mark(writer, MarkKind::OptimizerSkipped, raw(optimizer));
}

}  // namespace stepscope
