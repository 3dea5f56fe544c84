#include "model/analysis/tensor/choice.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace stepscope {
namespace {

// Higher for a copy that has more to show.
int richness(const TensorCopy& copy) {
  if (copy.head->outcome == CopyOutcome::Copied) return 3;
  if (copy.head->outcome == CopyOutcome::OverviewOnly) return 2;
  return copy.head->outcome == CopyOutcome::IsNone ? 1 : 0;
}

bool lies_within(const Catalog& catalog, ModuleId module, ParameterId id) {
  const ParameterDefinition* parameter = catalog.parameter(id);
  if (!parameter) return false;
  return module == ModuleId::None ||
         std::ranges::any_of(parameter->attributes, [&](const Attribute& attribute) {
           return catalog.module_contains(module, attribute.module);
         });
}

double latest_norm(const History& history, ParameterId parameter) {
  const auto log = history.gradients.find(parameter);
  if (log == history.gradients.end() || log->second.empty()) return -1;
  const GradientSample& sample = log->second.back();
  if (sample.state != GradientState::Measured) return -1;
  return std::isnan(sample.statistics.norm()) ? INFINITY : sample.statistics.norm();
}

}  // namespace

std::vector<TensorCopyPtr> kept_copies(const Process& process, const BindingKey& tensor) {
  return process.tensors ? process.tensors->copies_of(tensor) : std::vector<TensorCopyPtr>{};
}

std::int64_t step_of_copy(const Process& process, const CopyHead& head) {
  return process.history.step_holding(head.time_ns);
}

std::string step_text_of_copy(const Process& process, const CopyHead& head) {
  const CompactedSteps* bucket = process.history.steps.bucket_at(head.time_ns);
  if (bucket == nullptr) return "step " + std::to_string(step_of_copy(process, head));
  return "one of steps " + std::to_string(bucket->first_step) + "-" + std::to_string(bucket->end_step - 1);
}

std::vector<BindingKey> tensors_of_parameter(const Process& process, ParameterId parameter) {
  const ParameterDefinition* definition = process.catalog.parameter(parameter);
  if (!definition) return {};
  std::vector<BindingKey> keys;
  if (!definition->is_buffer) keys.push_back({parameter, BindingRole::Gradient});
  keys.push_back({parameter, BindingRole::Value});
  const auto& bindings = process.history.bindings;
  for (auto at = bindings.lower_bound({parameter, BindingRole::OptimizerState});
       at != bindings.end() && at->first.parameter == parameter; ++at) {
    keys.push_back(at->first);
  }
  return keys;
}

BindingKey tensor_meant(const Process& process, ParameterId parameter, TensorId tensor) {
  const auto& bindings = process.history.bindings;
  for (auto at = bindings.lower_bound({parameter});
       tensor != TensorId::None && at != bindings.end() && at->first.parameter == parameter; ++at) {
    if (at->first.role == BindingRole::Gradient) continue;
    if (std::ranges::find(at->second, tensor, &Binding::tensor) != at->second.end()) return at->first;
  }
  const ParameterDefinition* definition = process.catalog.parameter(parameter);
  const bool trained =
      definition && !definition->is_buffer && (definition->requires_grad || tensor != TensorId::None);
  return {parameter, trained ? BindingRole::Gradient : BindingRole::Value};
}

TensorCopyPtr best_copy(const Process& process, const std::vector<TensorCopyPtr>& copies,
                        std::optional<std::int64_t> step) {
  const auto best = std::ranges::max_element(copies, {}, [&](const TensorCopyPtr& copy) {
    const std::int64_t its_step = step_of_copy(process, *copy->head);
    const std::int64_t distance = step ? std::abs(its_step - *step) : 0;
    return std::tuple(distance == 0, richness(*copy), -distance, its_step, copy->is_whole(),
                      copy->head->time_ns);
  });
  return best == copies.end() ? nullptr : *best;
}

std::optional<TellingTensor> telling_tensor(const Process& process, ModuleId within, bool can_fetch,
                                            const std::stop_token& stop) {
  const Catalog& catalog = process.catalog;
  std::set<BindingKey> candidates;
  if (process.tensors) {
    for (const BindingKey& key : process.tensors->tensors()) candidates.insert(key);
  }
  for (const auto& [id, parameter] : catalog.structure->parameters)
    candidates.insert(tensor_meant(process, id));

  using Merit = std::tuple<bool, std::int64_t, int, bool, bool, double>;
  std::optional<Merit> best_merit;
  std::optional<TellingTensor> best;
  for (const BindingKey& key : candidates) {
    if (stop.stop_requested()) break;
    if (!lies_within(catalog, within, key.parameter)) continue;
    const std::vector<TensorCopyPtr> copies = kept_copies(process, key);
    const auto bad =
        std::ranges::find_if(copies, [](const auto& it) { return it->head->first_non_finite.has_value(); });
    const bool offends = bad != copies.end();
    const TensorCopyPtr copy = best_copy(
        process, copies, offends ? std::optional(step_of_copy(process, *(*bad)->head)) : std::nullopt);
    const TensorSpec* spec = catalog.spec(catalog.parameter(key.parameter)->spec);
    const Merit merit{offends,
                      offends ? -step_of_copy(process, *copy->head) : 0,
                      copy && (offends || !can_fetch) ? richness(*copy) : 0,
                      key.role == BindingRole::Gradient,
                      spec && spec->sizes.size() > 1,
                      latest_norm(process.history, key.parameter)};
    if (best_merit && merit <= *best_merit) continue;
    best_merit = merit;
    best = {key, offends ? copy->head->id : CopyId::None};
  }
  return best;
}

}  // namespace stepscope
