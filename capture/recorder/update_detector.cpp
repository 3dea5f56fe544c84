#include "capture/recorder/update_detector.h"

#include <ranges>

#include "capture/recorder/tensor_values.h"

namespace stepscope {
namespace {

// An update touches nearly every parameter with a gradient, so a few stand for all.
constexpr std::size_t kMaxRemembered = 32;

}  // namespace

UpdateDetector::Fingerprint UpdateDetector::fingerprint(const ss_tensor* parameter) const {
  const ss_tensor_view view = describe(torch_, parameter);
  return {view.storage, torch_.write_count(parameter), sample_hash(view),
          sample_hash(describe(torch_, torch_.gradient(parameter)))};
}

void UpdateDetector::remember(std::span<const LiveParameter> parameters) {
  remembered_.clear();
  // From the end: in fine-tuning, those are the ones being trained.
  for (const LiveParameter& each : std::views::reverse(parameters)) {
    if (each.is_buffer || !torch_.gradient(each.tensor)) continue;
    remembered_[each.id] = fingerprint(each.tensor);
    if (remembered_.size() == kMaxRemembered) return;
  }
}

std::optional<MarkKind> UpdateDetector::compare(std::span<const LiveParameter> parameters) const {
  bool any_left = false;
  bool cleared = false;
  for (const LiveParameter& parameter : parameters) {
    const auto remembered = remembered_.find(parameter.id);
    if (remembered == remembered_.end()) continue;
    any_left = true;
    const Fingerprint& then = remembered->second;
    const Fingerprint now = fingerprint(parameter.tensor);
    if (now.storage != then.storage || now.write_count != then.write_count || now.weights != then.weights) {
      return MarkKind::WeightsWritten;
    }
    cleared |= !torch_.gradient(parameter.tensor) || (now.gradient == 0 && then.gradient != 0);
  }
  if (!any_left) return MarkKind::WeightsWritten;  // Replaced by new tensors, as functional code does.
  return cleared ? std::optional(MarkKind::GradientsCleared) : std::nullopt;
}

}  // namespace stepscope
