// What the rules about gradients all ask of a process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/analysis/findings/finding.h"
#include "model/analysis/inventory.h"
#include "model/store/snapshot.h"

namespace stepscope {

using GradientLog = AppendLog<GradientSample, 64>;

// Fewer steps show nothing that lasts.
inline constexpr std::size_t kFewestSteps = 3;

inline bool has_gradient(const GradientSample& sample) {
  return sample.state == GradientState::Measured || sample.state == GradientState::Unreadable;
}

inline bool is_all_zero(const GradientSample& sample) {
  return sample.state == GradientState::Measured && sample.statistics.count > 0 &&
         sample.statistics.norm() == 0;
}

// A gradient that no optimizer is about to take is read at the end of the backward pass.
inline bool is_unclaimed(const GradientSample& sample) { return sample.point == ReadPoint::BackwardEnd; }

// If there are too few gradients to judge by, lists the kind as not checked and says why.
bool can_judge_gradients(const Process& process, std::string_view kind, Diagnosis& diagnosis);
// The same for rules that need values. A few unreadable gradients are listed, but do not stop the rule.
bool can_judge_norms(const Process& process, std::string_view kind, Diagnosis& diagnosis);

inline bool is_in_a_module(const ParameterDefinition& parameter) {
  return !parameter.removed && !parameter.attributes.empty();
}

bool is_matrix(const Catalog& catalog, ParameterId parameter);  // It has two dimensions or more.

// Whether its values differ between the readings from that step on.
bool weights_changed(const History& history, ParameterId parameter, std::int64_t since_step);

// Of steps that have all their operators.
std::optional<std::int64_t> first_step_from(const StepRanges& detailed, std::int64_t step);
std::optional<std::int64_t> last_step_from(const StepRanges& detailed, std::int64_t step);

class OptimizerUse {
 public:
  explicit OptimizerUse(const Process& process);

  bool any() const { return !held_.empty(); }  // Some optimizer holds a parameter.
  bool holds(ParameterId parameter) const { return held_.contains(parameter); }
  // Its optimizer does not step while another does. Where no optimizer's step is seen to take the gradients,
  // as with a closure or a compiled one, none counts as idle.
  bool is_held_idly(ParameterId parameter) const { return held_idly_.contains(parameter); }
  bool updates(ParameterId parameter) const { return holds(parameter) && !is_held_idly(parameter); }

 private:
  std::set<ParameterId> held_;
  std::set<ParameterId> held_idly_;
};

std::string_view model_of(const Catalog& catalog, ParameterId parameter);

// "fc.weight and fc.bias"; as in "Critic:fc.weight" where several models have parameters.
std::string parameters_text(const Catalog& catalog, std::span<const ParameterId> parameters);

// The module's path, or the parameter's where the module is a root or there is none.
std::string layer_path(const Catalog& catalog, ParameterId parameter);

// The same for a sentence, where "3" alone would not do: "Sequential:3".
std::string layer_text(const Catalog& catalog, ParameterId parameter);

// The line that first uses the parameter in a forward pass: in the first detailed step from `step` on, or
// else the last. Empty if there is none.
std::string forward_line(const Process& process, ParameterId parameter, std::int64_t step);

}  // namespace stepscope
