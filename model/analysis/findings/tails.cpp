#include "model/analysis/findings/tails.h"

#include <ranges>

#include "model/analysis/findings/training_facts.h"

namespace stepscope {

bool is_idle(const GradientSample& sample) {
  return sample.state == GradientState::None || is_all_zero(sample);
}

bool was_always_idle(const GradientDigest& gradient) {
  return gradient.norm.empty() && !gradient.has(GradientDigest::kFrozen | GradientDigest::kUnreadable |
                                                GradientDigest::kOverflow | GradientDigest::kEmpty);
}

GradientTail tail_of(const History& history, ParameterId parameter, bool (*holds)(const GradientSample&),
                     bool (*holds_throughout)(const GradientDigest&)) {
  const auto& log = history.gradients.at(parameter);
  GradientTail tail{log.size(), log.back().step + 1};
  while (tail.begin > 0 && holds(log[tail.begin - 1])) {
    tail.first_step = log[--tail.begin].step;
    const std::int64_t gap_begin = tail.begin > 0 ? log[tail.begin - 1].step + 1 : 0;
    for (const CompactedSteps& bucket :
         history.steps.compacted_in(gap_begin, tail.first_step) | std::views::reverse) {
      const GradientDigest* gradient = bucket.digest->gradient_of(parameter);
      if (gradient == nullptr) continue;
      if (!holds_throughout(*gradient)) return tail;
      tail.first_step = bucket.first_step;
      tail.compacted_steps += bucket.digest->step_count();
    }
  }
  return tail;
}

std::size_t compacted_gradient_count(const History& history, ParameterId parameter, std::int64_t first_step) {
  std::size_t count = 0;
  for (const CompactedSteps& bucket : history.steps.compacted_in(first_step, std::ssize(history.steps))) {
    if (const GradientDigest* gradient = bucket.digest->gradient_of(parameter))
      count += gradient->norm.count + gradient->norm.non_finite;
  }
  return count;
}

}  // namespace stepscope
