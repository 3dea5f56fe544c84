#include "widgets/tables/bindings.h"

#include <algorithm>
#include <limits>

#include "widgets/shared/text.h"

namespace stepscope {

std::int64_t shown_time_ns(const ViewState& state) {
  const Step* step = state.selected_step();
  return step ? step->time.end_ns : std::numeric_limits<std::int64_t>::max();
}

std::vector<Binding> bindings_of(const History& history, ParameterId parameter, std::int64_t time_ns) {
  std::vector<Binding> found;
  for (auto at = history.bindings.lower_bound({.parameter = parameter});
       at != history.bindings.end() && at->first.parameter == parameter; ++at) {
    if (const Binding* binding = history.binding_at(at->first, time_ns)) found.push_back(*binding);
  }
  return found;
}

QString binding_name(const Catalog& catalog, const Binding& binding) {
  if (binding.role == BindingRole::OptimizerState) return display_text(catalog.text(binding.name));
  return binding.role == BindingRole::Value ? "value" : "grad";
}

std::vector<HyperparameterKey> hyperparameters_of(const Process& process, OptimizerId optimizer,
                                                  std::uint32_t group) {
  std::vector<HyperparameterKey> keys;
  const auto& all = process.history.hyperparameters;
  for (auto at = all.lower_bound({optimizer, group});
       at != all.end() && at->first.optimizer == optimizer && at->first.group == group; ++at) {
    keys.push_back(at->first);
  }
  std::ranges::sort(keys, {}, [&](const HyperparameterKey& key) {
    const std::string_view name = process.catalog.text(key.name);
    return std::pair(name != "lr", name);
  });
  return keys;
}

}  // namespace stepscope
