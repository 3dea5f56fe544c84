#include "model/format/step_rule.h"

#include <algorithm>
#include <utility>

namespace stepscope {

std::optional<StepEnd> StepRule::observe(const Mark& mark) {
  if (mark.kind == MarkKind::UserStep) {
    return StepEnd{mark.time_ns, !std::exchange(state_.user_marks_steps, true)};
  }
  if (mark.kind == MarkKind::StepsBegin) state_.user_marks_steps = true;
  if (state_.user_marks_steps) return std::nullopt;

  const OptimizerId optimizer{mark.subject};
  switch (mark.kind) {
    case MarkKind::OptimizerCreated:
      state_.in_use.insert(optimizer);
      return std::nullopt;
    case MarkKind::OptimizerDestroyed:
      state_.in_use.erase(optimizer);
      return std::nullopt;
    case MarkKind::OptimizerBegin:
      state_.running = optimizer;
      return begin_optimizer(optimizer);
    case MarkKind::OptimizerEnd:
      state_.running = OptimizerId::None;
      return finish_optimizer(optimizer, mark.time_ns);
    case MarkKind::OptimizerSkipped: {
      if (state_.running == optimizer) return std::nullopt;  // Its End follows.
      const auto earlier = begin_optimizer(optimizer);
      if (!earlier) return finish_optimizer(optimizer, mark.time_ns);
      // One mark ends one step; the next step of this optimizer ends the one that began here.
      state_.stepped.insert(optimizer);
      state_.last_optimizer_end_ns = mark.time_ns;
      return earlier;
    }
    case MarkKind::BackwardBegin:
      state_.in_backward = true;
      return std::nullopt;
    case MarkKind::BackwardEnd:
      state_.in_backward = state_.cleared = false;
      state_.written_ns.reset();
      state_.last_backward_end_ns = mark.time_ns;
      return std::exchange(state_.stepped_from_hook, false) ? end_if_all_stepped(mark.time_ns) : std::nullopt;
    case MarkKind::WeightsWritten:
    case MarkKind::GradientsCleared:
      return notice_update(mark);
    case MarkKind::Resumed:
      resume(mark.subject > 0);
      return std::nullopt;
    case MarkKind::Stopped:
      return state_.paused ? std::nullopt : stop();
    case MarkKind::Paused:
      state_.paused = true;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<std::int64_t> StepRule::earliest_end_ns() const {
  if (state_.user_marks_steps) return std::nullopt;
  if (state_.stepped.empty()) return state_.last_backward_end_ns;
  return std::min(state_.last_optimizer_end_ns,
                  state_.last_backward_end_ns.value_or(state_.last_optimizer_end_ns));
}

std::optional<StepEnd> StepRule::begin_optimizer(OptimizerId optimizer) {
  if (!state_.stepped.contains(optimizer)) return std::nullopt;
  // The others did not take their turn, so stop waiting for them until they step again.
  state_.in_use = state_.stepped;
  return end_step(state_.last_optimizer_end_ns);
}

std::optional<StepEnd> StepRule::finish_optimizer(OptimizerId optimizer, std::int64_t time_ns) {
  state_.in_use.insert(optimizer);
  state_.stepped.insert(optimizer);
  state_.stepped_from_hook = state_.in_backward;
  state_.last_optimizer_end_ns = time_ns;
  return end_if_all_stepped(time_ns);
}

std::optional<StepEnd> StepRule::end_if_all_stepped(std::int64_t time_ns) {
  if (state_.in_backward || state_.running != OptimizerId::None || state_.stepped.empty() ||
      !std::ranges::includes(state_.stepped, state_.in_use)) {
    return std::nullopt;
  }
  return end_step(time_ns);
}

std::optional<StepEnd> StepRule::notice_update(const Mark& mark) {
  if (!state_.last_backward_end_ns || !state_.stepped.empty() || state_.running != OptimizerId::None)
    return std::nullopt;
  const std::int64_t time_ns = mark.subject == 1 ? *state_.last_backward_end_ns : mark.time_ns;
  if (state_.in_use.empty()) return end_step(time_ns);

  // An optimizer is expected to step, so it takes both signs to conclude that it did so unseen. Alone, each
  // also happens between the backward passes of one step: an embedding's max_norm writes its weights.
  if (mark.kind == MarkKind::GradientsCleared) {
    state_.cleared = true;
  } else if (!state_.written_ns) {
    state_.written_ns = time_ns;
  }
  if (!state_.cleared || !state_.written_ns) return std::nullopt;
  if (!state_.optimizer_seen) ++state_.ends_before_optimizer_seen;
  return end_step(*state_.written_ns);
}

// The ends of the phases that were open may have gone unrecorded.
void StepRule::resume(bool is_another_step) {
  state_.paused = state_.in_backward = state_.stepped_from_hook = false;
  state_.running = OptimizerId::None;
  if (!is_another_step) return;
  state_.stepped.clear();
  state_.last_backward_end_ns.reset();
  state_.written_ns.reset();
}

// Only the next iteration shows that some steps have ended, and the last has no next.
std::optional<StepEnd> StepRule::stop() {
  if (!state_.stepped.empty()) return end_step(state_.last_optimizer_end_ns);
  if (state_.written_ns) return end_step(*state_.written_ns);
  if (state_.in_use.empty() && state_.last_backward_end_ns) return end_step(*state_.last_backward_end_ns);
  return std::nullopt;
}

StepEnd StepRule::end_step(std::int64_t time_ns) {
  // Sharpness-aware training writes the weights and clears the gradients before each real step. Until the
  // first, that looks like a compiled optimizer.
  constexpr int kMostTrialUpdates = 4;
  const bool is_first_seen = !state_.stepped.empty() && !std::exchange(state_.optimizer_seen, true);
  const bool were_trials =
      state_.ends_before_optimizer_seen > 0 && state_.ends_before_optimizer_seen <= kMostTrialUpdates;
  state_.stepped.clear();
  state_.last_backward_end_ns.reset();
  state_.written_ns.reset();
  return {time_ns, is_first_seen && were_trials};
}

}  // namespace stepscope
