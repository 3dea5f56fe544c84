// The loss of each backward pass, and what GradScaler multiplied it by. Used under the step tracker's lock.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "capture/recorder/tensor_values.h"
#include "model/format/summary.h"

namespace stepscope {

class LossTracker {
 public:
  explicit LossTracker(const ss_torch& torch) : torch_(torch) {}

  // `is_loss` is false for the scaled ones that a script passes to backward() as the gradient.
  void scale_next_pass(double scale, bool is_loss) {
    next_ = {scale, is_loss};
    ++scaled_passes_waiting_;
  }

  // The passes so far will not reach the weights, as in a closure that is evaluated again.
  void discard_earlier_passes() { afresh_ = true; }

  void begin_pass(std::span<const ss_tensor* const> roots) {
    current_ = scaled_passes_waiting_ > 0 ? next_ : Scale{};
    scaled_passes_waiting_ = std::max(0, scaled_passes_waiting_ - 1);
    const double divisor = current_.is_in_root ? current_.factor : 1;
    loss_ = roots.empty() || !(divisor > 0) ? std::nullopt : std::optional(0.0);
    for (const ss_tensor* root : roots) {
      const auto value = scalar_value(describe(torch_, root));
      loss_ = loss_ && value ? std::optional(*loss_ + (*value / divisor)) : std::nullopt;
    }
  }

  double gradient_scale() const { return current_.factor; }

  // For a pass that succeeded. The caller gives it a time.
  std::optional<Scalar> take_loss() {
    if (!loss_) return std::nullopt;
    return Scalar{.kind = std::exchange(afresh_, false) ? ScalarKind::LossAfresh : ScalarKind::Loss,
                  .value = *loss_};
  }

  void end_step() {
    scaled_passes_waiting_ = 0;
    afresh_ = false;
  }

 private:
  struct Scale {
    double factor = 1;
    bool is_in_root = true;
  };

  const ss_torch& torch_;
  Scale next_;
  Scale current_;
  int scaled_passes_waiting_ = 0;
  std::optional<double> loss_;
  bool afresh_ = false;
};

}  // namespace stepscope
