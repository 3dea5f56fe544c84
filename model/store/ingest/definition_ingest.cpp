#include "model/store/ingest/definition_ingest.h"

#include <ranges>
#include <utility>

namespace stepscope {
namespace {

// Views walk the tree recursively.
constexpr int kDeepestModule = 500;

// Makes a root of each module whose parent is unknown, closes a cycle or lies too deep.
void make_forest(std::map<ModuleId, ModuleDefinition>& modules) {
  constexpr int kOnPath = -1;
  std::map<ModuleId, int> depths;
  for (const ModuleId start : std::views::keys(modules)) {
    std::vector<ModuleDefinition*> path;
    for (auto at = modules.find(start); at != modules.end() && depths.emplace(at->first, kOnPath).second;
         at = modules.find(at->second.parent)) {
      path.push_back(&at->second);
    }
    for (ModuleDefinition* module : std::views::reverse(path)) {
      const auto parent = depths.find(module->parent);
      const bool is_root =
          parent == depths.end() || parent->second == kOnPath || parent->second == kDeepestModule;
      if (is_root) module->parent = ModuleId::None;
      depths[module->id] = is_root ? 0 : parent->second + 1;
    }
  }
}

}  // namespace

template <typename Value>
bool DefinitionIngest::place(AppendLog<Value>& values, std::uint32_t id, Value value) {
  if (id == 0) return false;
  const std::size_t index = id - 1;
  if (index < values.size()) {
    if (values[index] != value) values.replace(index, std::move(value));
    return true;
  }
  if (index - values.size() > blanks_left_) return false;
  blanks_left_ -= index - values.size();
  while (values.size() < index) values.push_back({});
  values.push_back(std::move(value));
  return true;
}

template <typename Id, typename Definition>
std::uint64_t DefinitionIngest::define(std::map<Id, Definition>& known,
                                       std::vector<Definition>& definitions) {
  const std::uint64_t refused =
      std::erase_if(definitions, [](const Definition& definition) { return definition.id == Id::None; });
  for (Definition& definition : definitions) {
    Definition& slot = known[definition.id];
    if (slot == definition) continue;
    slot = std::move(definition);
    structure_changed_ = true;
  }
  return refused;
}

std::uint64_t DefinitionIngest::add(Definitions definitions, Process& process) {
  if (definitions.process) {
    process.info = std::move(*definitions.process);
    process.info.begin_ns = clamp_time(process.info.begin_ns);
  }
  std::uint64_t refused = 0;
  for (StringDefinition& string : definitions.strings) {
    if (!place(process.catalog.strings, raw(string.id), std::move(string.text))) ++refused;
  }
  for (TensorSpec& spec : definitions.specs) {
    const SpecId id = spec.id;
    if (!place(process.catalog.specs, raw(id), std::move(spec))) ++refused;
  }
  refused += define(structure_.threads, definitions.threads);
  refused += define(structure_.modules, definitions.modules);
  refused += define(structure_.parameters, definitions.parameters);
  refused += define(structure_.optimizers, definitions.optimizers);
  return refused;
}

void DefinitionIngest::publish(Catalog& catalog) {
  if (!std::exchange(structure_changed_, false)) return;
  auto structure = std::make_shared<Structure>(structure_);
  make_forest(structure->modules);
  catalog.structure = std::move(structure);
}

}  // namespace stepscope
