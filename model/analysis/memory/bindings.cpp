#include "model/analysis/memory/bindings.h"

#include <algorithm>

namespace stepscope {

std::vector<Binding> bindings_during(const History& history, TimeRange range) {
  std::vector<Binding> bindings;
  for (const auto& [key, log] : history.bindings) {
    auto binding = std::ranges::upper_bound(log, range.begin_ns, {}, &Binding::time_ns);
    if (binding != log.begin()) --binding;
    for (; binding != log.end() && binding->time_ns <= range.end_ns; ++binding) {
      if (binding->storage != StorageId::None) bindings.push_back(*binding);
    }
  }
  return bindings;
}

MemoryCategory category_of(const Catalog& catalog, const Binding& binding) {
  if (binding.role == BindingRole::Gradient) return MemoryCategory::Gradient;
  if (binding.role == BindingRole::OptimizerState) return MemoryCategory::OptimizerState;
  const ParameterDefinition* parameter = catalog.parameter(binding.parameter);
  return parameter != nullptr && parameter->is_buffer ? MemoryCategory::Other : MemoryCategory::Parameter;
}

ModuleId module_of(const Catalog& catalog, ParameterId parameter) {
  const ParameterDefinition* known = catalog.parameter(parameter);
  return known != nullptr && !known->attributes.empty() ? known->attributes.front().module : ModuleId::None;
}

std::string_view device_of(const Catalog& catalog, SpecId spec) {
  const TensorSpec* known = catalog.spec(spec);
  return known != nullptr ? std::string_view(known->device) : "unknown device";
}

}  // namespace stepscope
