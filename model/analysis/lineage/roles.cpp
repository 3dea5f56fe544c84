#include "model/analysis/lineage/roles.h"

#include <algorithm>

namespace stepscope {

Roles::Roles(const History& history, TimeRange step) {
  for (const auto& [key, log] : history.bindings) {
    auto binding = std::ranges::upper_bound(log, step.begin_ns, {}, &Binding::time_ns);
    const auto end = std::ranges::upper_bound(log, step.end_ns, {}, &Binding::time_ns);
    if (binding != log.begin()) --binding;
    for (; binding != end; ++binding) {
      if (binding->tensor == TensorId::None) continue;
      keys_.try_emplace(binding->tensor, key);
      if (binding + 1 != end) continue;
      bound_.push_back({.tensor = binding->tensor,
                        .storage = binding->storage,
                        .offset = binding->offset,
                        .spec = binding->spec,
                        .allocation = binding->allocation,
                        .storage_bytes = binding->storage_bytes});
    }
  }
}

ParameterId Roles::parameter_with_value(TensorId tensor) const {
  const auto found = keys_.find(tensor);
  return found != keys_.end() && found->second.role == BindingRole::Value ? found->second.parameter
                                                                          : ParameterId::None;
}

void Roles::add_gradient(TensorId tensor, ParameterId parameter) {
  if (parameter != ParameterId::None) keys_.try_emplace(tensor, BindingKey{parameter, BindingRole::Gradient});
}

void Roles::apply(const Catalog& catalog, LineageNode& node) const {
  if (const auto found = keys_.find(node.use.tensor); found != keys_.end()) {
    node.parameter = found->second.parameter;
    node.role = found->second.role;
    node.state_name = found->second.name;
  }
  if (node.parameter == ParameterId::None) return;
  const ParameterDefinition* parameter = catalog.parameter(node.parameter);
  if (parameter != nullptr && !parameter->attributes.empty())
    node.module = parameter->attributes.front().module;
}

}  // namespace stepscope
