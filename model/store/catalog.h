// What one process has defined. Lookups tolerate unknown IDs, since a damaged capture may lack some.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "model/format/definitions.h"
#include "model/store/append_log.h"

namespace stepscope {

// Replaced as a whole when any part changes, so comparing pointers tells whether it did.
struct Structure {
  std::map<ThreadId, ThreadDefinition> threads;
  std::map<ModuleId, ModuleDefinition> modules;  // Free of parent cycles.
  std::map<ParameterId, ParameterDefinition> parameters;
  std::map<OptimizerId, OptimizerDefinition> optimizers;
};

struct Catalog {
  AppendLog<std::string> strings;
  AppendLog<TensorSpec> specs;
  std::shared_ptr<const Structure> structure = std::make_shared<Structure>();

  std::string_view text(StringId id) const;  // Empty for None.
  const TensorSpec* spec(SpecId id) const;
  const ModuleDefinition* module(ModuleId id) const;
  const ParameterDefinition* parameter(ParameterId id) const;
  bool module_contains(ModuleId outer, ModuleId inner) const;  // As itself or a submodule at any depth.

  std::string spec_text(SpecId id) const;       // "f32[64, 32]", "bf16[]", "None"
  std::string module_label(ModuleId id) const;  // Its path, or the model's name for a root.
  std::string attribute_path(const Attribute& attribute) const;
  std::string parameter_path(ParameterId id) const;  // "blocks.0.qkv.weight", or "(parameter 3)" without one.
  std::uint64_t element_count(SpecId id) const;
};

}  // namespace stepscope
