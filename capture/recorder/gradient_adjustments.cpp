#include "capture/recorder/gradient_adjustments.h"

#include <cmath>
#include <unordered_set>

#include "capture/recorder/clock.h"

namespace stepscope {

void GradientAdjustments::begin_pass() {
  unscaled_.clear();
  read_before_skip_.clear();
}

void GradientAdjustments::end_unscaling(ThreadWriter& writer, OptimizerId optimizer, bool found_non_finite) {
  unscaled_.insert(optimizer);
  if (!found_non_finite) return;
  // Now, since clipping would spread the non-finite value to every gradient.
  read_skipped(writer, optimizer);
  read_before_skip_.insert(optimizer);
}

void GradientAdjustments::read_skipped(ThreadWriter& writer, OptimizerId optimizer) {
  if (was_read_before_skip(optimizer)) return;
  read_(writer, {now_ns(), ReadPoint::SkippedStep, losses_.no_scale()},
        [&](const LiveParameter& each) { return each.belongs_to(optimizer); });
}

void GradientAdjustments::begin_clipping(ThreadWriter& writer, std::span<const ss_tensor* const> gradients,
                                         const ss_tensor* norm) {
  clips_several_times_a_step_ = clips_several_times_a_step_ || ++clippings_ > 1;
  const bool is_scaled = losses_.gradient_scale() != losses_.no_scale();
  // The norm that torch has just computed spares a light step a second pass over the gradients.
  if (norm != nullptr && !log_.detailed && !clips_several_times_a_step_ &&
      (!is_scaled || !unscaled_.empty())) {
    const Late<double> value = devices_.number(norm);
    if (std::isfinite(value->value_or(0))) return values_.add_norm_before_clipping(value);
  }
  const std::unordered_set<const ss_tensor*> clipped(gradients.begin(), gradients.end());
  for (const bool unscaled : {true, false}) {
    if (unscaled && unscaled_.empty()) continue;
    read_(writer,
          {now_ns(), ReadPoint::BeforeClipping, unscaled ? losses_.no_scale() : losses_.gradient_scale()},
          [&](const LiveParameter& each) {
            return clipped.contains(torch_.gradient(each.tensor)) &&
                   each.belongs_to_any(unscaled_) == unscaled;
          });
  }
}

}  // namespace stepscope
