// Follows gradients from their update until they are cleared, to tell those that get applied again.
// Used under the step tracker's lock.
#pragma once

#include <set>
#include <span>
#include <unordered_map>

#include "capture/recorder/device_reader.h"
#include "capture/recorder/parameter_registry.h"

namespace stepscope {

class StaleGradients {
 public:
  StaleGradients(const ss_torch& torch, DeviceReader& devices) : torch_(torch), devices_(devices) {}

  void note_applied(OptimizerId optimizer) { applied_by_.insert(optimizer); }  // None for an unseen update.
  void note_zero_grad() { zero_grad_seen_ = true; }
  void forget() {
    applied_by_.clear();
    suspects_.clear();
  }

  // Whether to call the next two around a backward pass. With `may_trust_zero_grad`, a loop that has been
  // clearing its gradients is spared listing them.
  bool wants_to_look(bool may_trust_zero_grad);
  void before_backward(std::span<const LiveParameter> parameters);
  bool has_suspects() const { return !suspects_.empty(); }
  void after_backward(std::span<const LiveParameter> parameters);

  // Whether the gradient still holds what its last update applied. Null if it does not.
  Late<bool> is_carried_over(const LiveParameter& parameter) const;

 private:
  struct Suspect {
    Late<bool> never_cleared;
    const ss_storage* storage = nullptr;  // Another one by the next update was assigned, not added to.
  };

  bool was_applied(const LiveParameter& parameter, bool any_is_optimized) const;
  bool holds_anything(const ss_tensor* gradient) const;
  const ss_storage* gradient_storage(const LiveParameter& parameter) const;

  const ss_torch& torch_;
  DeviceReader& devices_;
  std::set<OptimizerId> applied_by_;  // Since the last look.
  bool zero_grad_seen_ = false;
  std::unordered_map<ParameterId, Suspect> suspects_;
};

}  // namespace stepscope
