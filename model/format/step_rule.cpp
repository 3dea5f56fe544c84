#include "model/format/step_rule.h"

#include <algorithm>
#include <utility>

namespace stepscope {

std::optional<StepEnd> StepRule::observe(const Mark& mark) {
  if (mark.kind == MarkKind::UserStep) {
    return StepEnd{mark.time_ns, !std::exchange(user_marks_steps_, true)};
  }
  if (mark.kind == MarkKind::StepsBegin) user_marks_steps_ = true;
  if (user_marks_steps_) return std::nullopt;

  const OptimizerId optimizer{mark.subject};
  switch (mark.kind) {
    case MarkKind::OptimizerCreated:
      in_use_.insert(optimizer);
      return std::nullopt;
    case MarkKind::OptimizerDestroyed:
      in_use_.erase(optimizer);
      return std::nullopt;
    case MarkKind::OptimizerBegin:
      running_ = optimizer;
      return begin_optimizer(optimizer);
    case MarkKind::OptimizerEnd:
      running_ = OptimizerId::None;
      return finish_optimizer(optimizer, mark.time_ns);
    case MarkKind::OptimizerSkipped: {
      if (running_ == optimizer) return std::nullopt;  // Its End follows.
      const auto earlier = begin_optimizer(optimizer);
      if (!earlier) return finish_optimizer(optimizer, mark.time_ns);
      // One mark ends one step; the next step of this optimizer ends the one that began here.
      stepped_.insert(optimizer);
      last_optimizer_end_ns_ = mark.time_ns;
      return earlier;
    }
    case MarkKind::BackwardBegin:
      in_backward_ = true;
      return std::nullopt;
    case MarkKind::BackwardEnd:
      in_backward_ = cleared_ = false;
      written_ns_.reset();
      last_backward_end_ns_ = mark.time_ns;
      return std::exchange(stepped_from_hook_, false) ? end_if_all_stepped(mark.time_ns) : std::nullopt;
    case MarkKind::WeightsWritten:
    case MarkKind::GradientsCleared:
      return notice_update(mark);
    case MarkKind::Resumed:
      resume(mark.subject > 0);
      return std::nullopt;
    case MarkKind::Stopped:
      return paused_ ? std::nullopt : stop();
    case MarkKind::Paused:
      paused_ = true;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<StepEnd> StepRule::begin_optimizer(OptimizerId optimizer) {
  if (!stepped_.contains(optimizer)) return std::nullopt;
  // The others did not take their turn, so stop waiting for them until they step again.
  in_use_ = stepped_;
  return end_step(last_optimizer_end_ns_);
}

std::optional<StepEnd> StepRule::finish_optimizer(OptimizerId optimizer, std::int64_t time_ns) {
  in_use_.insert(optimizer);
  stepped_.insert(optimizer);
  stepped_from_hook_ = in_backward_;
  last_optimizer_end_ns_ = time_ns;
  return end_if_all_stepped(time_ns);
}

std::optional<StepEnd> StepRule::end_if_all_stepped(std::int64_t time_ns) {
  if (in_backward_ || running_ != OptimizerId::None || stepped_.empty() ||
      !std::ranges::includes(stepped_, in_use_)) {
    return std::nullopt;
  }
  return end_step(time_ns);
}

std::optional<StepEnd> StepRule::notice_update(const Mark& mark) {
  if (!last_backward_end_ns_ || !stepped_.empty() || running_ != OptimizerId::None) return std::nullopt;
  const std::int64_t time_ns = mark.subject == 1 ? *last_backward_end_ns_ : mark.time_ns;
  if (in_use_.empty()) return end_step(time_ns);

  // An optimizer is expected to step, so it takes both signs to conclude that it did so unseen. Alone, each
  // also happens between the backward passes of one step: an embedding's max_norm writes its weights.
  if (mark.kind == MarkKind::GradientsCleared) {
    cleared_ = true;
  } else if (!written_ns_) {
    written_ns_ = time_ns;
  }
  if (!cleared_ || !written_ns_) return std::nullopt;
  if (!optimizer_seen_) ++ends_before_optimizer_seen_;
  return end_step(*written_ns_);
}

// The ends of the phases that were open may have gone unrecorded.
void StepRule::resume(bool is_another_step) {
  paused_ = in_backward_ = stepped_from_hook_ = false;
  running_ = OptimizerId::None;
  if (!is_another_step) return;
  stepped_.clear();
  last_backward_end_ns_.reset();
  written_ns_.reset();
}

// Only the next iteration shows that some steps have ended, and the last has no next.
std::optional<StepEnd> StepRule::stop() {
  if (!stepped_.empty()) return end_step(last_optimizer_end_ns_);
  if (written_ns_) return end_step(*written_ns_);
  if (in_use_.empty() && last_backward_end_ns_) return end_step(*last_backward_end_ns_);
  return std::nullopt;
}

StepEnd StepRule::end_step(std::int64_t time_ns) {
  // Sharpness-aware training writes the weights and clears the gradients before each real step. Until the
  // first, that looks like a compiled optimizer.
  constexpr int kMostTrialUpdates = 4;
  const bool is_first_seen = !stepped_.empty() && !std::exchange(optimizer_seen_, true);
  const bool were_trials =
      ends_before_optimizer_seen_ > 0 && ends_before_optimizer_seen_ <= kMostTrialUpdates;
  stepped_.clear();
  last_backward_end_ns_.reset();
  written_ns_.reset();
  return {time_ns, is_first_seen && were_trials};
}

}  // namespace stepscope
