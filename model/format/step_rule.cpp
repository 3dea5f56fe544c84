#include "model/format/step_rule.h"

#include <algorithm>
#include <utility>

namespace stepscope {

std::optional<StepEnd> StepRule::observe(const Mark& mark) {
  if (mark.kind == MarkKind::UserStep) {
    return StepEnd{mark.time_ns, !std::exchange(user_marks_steps_, true)};
  }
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
    case MarkKind::BackwardEnd:
      last_backward_end_ns_ = mark.time_ns;
      return std::nullopt;
    case MarkKind::WeightsWritten:
    case MarkKind::GradientsCleared:
      return notice_update(mark);
    case MarkKind::Stopped:
      if (!stepped_.empty()) return end_step(last_optimizer_end_ns_);  // The others will not step now.
      // Without an optimizer, only the next iteration shows that one has ended, and the last has no next.
      if (!in_use_.empty() || !last_backward_end_ns_) return std::nullopt;
      return end_step(*last_backward_end_ns_);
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
  last_optimizer_end_ns_ = time_ns;
  if (!std::ranges::includes(stepped_, in_use_)) return std::nullopt;
  return end_step(time_ns);
}

std::optional<StepEnd> StepRule::notice_update(const Mark& mark) {
  if (!last_backward_end_ns_ || !stepped_.empty() || running_ != OptimizerId::None) return std::nullopt;
  // With an optimizer, gradients are also cleared between the backward passes of one step.
  if (mark.kind == MarkKind::GradientsCleared && !in_use_.empty()) return std::nullopt;
  return end_step(mark.subject == 1 ? *last_backward_end_ns_ : mark.time_ns);
}

StepEnd StepRule::end_step(std::int64_t time_ns) {
  stepped_.clear();
  last_backward_end_ns_.reset();
  return {time_ns};
}

}  // namespace stepscope
