#include "model/store/catalog.h"

#include <limits>

namespace stepscope {
namespace {

template <typename Id, typename Definition>
const Definition* find(const std::map<Id, Definition>& definitions, Id id) {
  const auto found = definitions.find(id);
  return found == definitions.end() ? nullptr : &found->second;
}

template <typename Id, typename Value>
const Value* find(const AppendLog<Value>& values, Id id) {
  return id == Id::None || raw(id) > values.size() ? nullptr : &values[raw(id) - 1];
}

}  // namespace

std::string_view Catalog::text(StringId id) const {
  const std::string* found = find(strings, id);
  return found != nullptr ? *found : std::string_view();
}

const TensorSpec* Catalog::spec(SpecId id) const {
  const TensorSpec* found = find(specs, id);
  return found != nullptr && found->id == id ? found : nullptr;  // A lost definition leaves a blank.
}

const ModuleDefinition* Catalog::module(ModuleId id) const { return find(structure->modules, id); }

const ParameterDefinition* Catalog::parameter(ParameterId id) const {
  return find(structure->parameters, id);
}

bool Catalog::module_contains(ModuleId outer, ModuleId inner) const {
  while (inner != outer && inner != ModuleId::None) {
    const ModuleDefinition* found = module(inner);
    inner = found != nullptr ? found->parent : ModuleId::None;
  }
  return inner != ModuleId::None;
}

std::string Catalog::spec_text(SpecId id) const {
  if (id == SpecId::None) return "None";
  const TensorSpec* found = spec(id);
  if (found == nullptr) return "?";
  if (!found->has_shape) return found->dtype + "[?]";
  std::string result = found->dtype + '[';
  for (std::size_t i = 0; i < found->sizes.size(); ++i) {
    if (i > 0) result += ", ";
    result += std::to_string(found->sizes[i]);
  }
  return result + ']';
}

std::string Catalog::module_label(ModuleId id) const {
  if (id == ModuleId::None) return {};
  const ModuleDefinition* found = module(id);
  if (found == nullptr) return "(module " + std::to_string(raw(id)) + ')';
  if (!found->path.empty()) return found->path;
  return found->model.empty() ? found->class_name : found->model;
}

std::string Catalog::attribute_path(const Attribute& attribute) const {
  const ModuleDefinition* owner = module(attribute.module);
  return owner == nullptr || owner->path.empty() ? attribute.name : owner->path + '.' + attribute.name;
}

std::string Catalog::parameter_path(ParameterId id) const {
  const ParameterDefinition* found = parameter(id);
  if (found == nullptr || found->attributes.empty()) return "(parameter " + std::to_string(raw(id)) + ')';
  return attribute_path(found->attributes.front());
}

std::uint64_t Catalog::element_count(SpecId id) const {
  const TensorSpec* found = spec(id);
  if (found == nullptr || !found->has_shape) return 0;
  std::uint64_t count = 1;
  for (const std::int64_t size : found->sizes) {
    if (size <= 0) return 0;
    if (__builtin_mul_overflow(count, size, &count)) count = std::numeric_limits<std::uint64_t>::max();
  }
  return count;
}

}  // namespace stepscope
