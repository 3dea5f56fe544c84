#include "capture/recorder/update_detector.h"

#include <algorithm>
#include <ranges>

#include "capture/recorder/tensor_values.h"

namespace stepscope {
namespace {

// An update touches nearly every parameter with a gradient, so a few stand for all.
constexpr std::size_t kMaxRemembered = 32;

}  // namespace

UpdateDetector::Fingerprint UpdateDetector::fingerprint(const ss_tensor* parameter) const {
  const ss_tensor_view view = describe(torch_, parameter);
  Fingerprint result{view.storage, torch_.write_count(parameter), sample_hash(view)};
  if (const ss_tensor* gradient = torch_.gradient(parameter))
    result.gradient = sample_hash(describe(torch_, gradient));
  return result;
}

void UpdateDetector::remember(std::span<const LiveParameter> parameters) {
  remembered_.clear();
  const auto has_gradient = [&](const LiveParameter& each) {
    return torch_.gradient(each.tensor) != nullptr;
  };
  const bool any_has_gradient = std::ranges::any_of(parameters, has_gradient);  // Not after autograd.grad().
  for (const LiveParameter& each : std::views::reverse(parameters)) {
    if (any_has_gradient ? !has_gradient(each) : !torch_.requires_grad(each.tensor)) continue;
    remembered_[each.id] = fingerprint(each.tensor);
    if (remembered_.size() == kMaxRemembered) return;
  }
}

UpdateDetector::Changes UpdateDetector::compare(std::span<const LiveParameter> parameters) const {
  bool any_left = false;
  Changes changes;
  for (const LiveParameter& parameter : parameters) {
    const auto remembered = remembered_.find(parameter.id);
    if (remembered == remembered_.end()) continue;
    any_left = true;
    const Fingerprint& then = remembered->second;
    const Fingerprint now = fingerprint(parameter.tensor);
    changes.weights_written |=
        now.storage != then.storage || now.write_count != then.write_count || now.weights != then.weights;
    changes.gradients_cleared |=
        then.gradient && (!now.gradient || (now.gradient == 0U && then.gradient != 0U));
  }
  return any_left ? changes : Changes{true, true};  // Replaced by new tensors, as functional code does.
}

}  // namespace stepscope
