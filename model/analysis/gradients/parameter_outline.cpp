#include "model/analysis/gradients/parameter_outline.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "model/analysis/inventory.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    parts.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

std::string_view without_number(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

bool holds_in_order(std::string_view name, std::string_view word) {
  const auto same_letter = [](unsigned char left, unsigned char right) {
    return std::tolower(left) == std::tolower(right);
  };
  for (const std::string_view piece : split(word, '*')) {
    const auto found = std::ranges::search(name, piece, same_letter);
    if (found.empty() && !piece.empty()) return false;
    name = {found.end(), name.end()};
  }
  return true;
}

// When each module, or one inside it, was first called in an early detailed step.
std::map<ModuleId, std::int64_t> first_calls(const Process& process) {
  std::map<ModuleId, std::int64_t> calls;
  const auto step = nearest_step_in_capture(process, 0);
  if (!step) return calls;
  const auto in_step = with_detail(process, {&process.history.steps[*step].time, 1});
  for (const auto& [key, lane] : in_step->lanes) {
    if (key.track != Track::Modules) continue;
    lane.for_each(process.history.steps[*step].time, [&](const SpanView& view) {
      if (view.span.kind != SpanKind::ModuleForward) return true;
      for (const auto* module = process.catalog.module(view.span.module); module != nullptr;
           module = process.catalog.module(module->parent)) {
        std::int64_t& first_ns = calls.try_emplace(module->id, view.span.begin_ns).first->second;
        first_ns = std::min(first_ns, view.span.begin_ns);
      }
      return true;
    });
  }
  return calls;
}

// Depth first, and siblings as they were called. One that was not stays behind the one defined before it.
std::map<ModuleId, std::size_t> module_ranks(const Catalog& catalog,
                                             const std::map<ModuleId, std::int64_t>& calls) {
  std::map<ModuleId, std::vector<std::pair<std::int64_t, ModuleId>>> children;
  for (const auto& [id, module] : catalog.structure->modules) {
    auto& siblings = children[catalog.module(module.parent) != nullptr ? module.parent : ModuleId::None];
    const std::int64_t previous_ns = siblings.empty() ? kAllTime.begin_ns : siblings.back().first;
    siblings.emplace_back(calls.contains(id) ? calls.at(id) : previous_ns, id);
  }
  std::map<ModuleId, std::size_t> ranks;
  for (std::vector<ModuleId> waiting{ModuleId::None}; !waiting.empty();) {
    const ModuleId module = waiting.back();
    waiting.pop_back();
    if (!ranks.try_emplace(module, ranks.size()).second) continue;
    std::ranges::sort(children[module], std::greater());
    for (const auto& [time_ns, child] : children[module]) waiting.push_back(child);
  }
  return ranks;
}

const ModuleDefinition* owner_of(const Catalog& catalog, ParameterId id) {
  const ParameterDefinition* parameter = catalog.parameter(id);
  const bool has_owner = parameter != nullptr && !parameter->attributes.empty();
  return has_owner ? catalog.module(parameter->attributes.front().module) : nullptr;
}

bool has_sparse_gradient(const Process& process, ParameterId id) {
  const auto log = process.history.bindings.find({id, BindingRole::Gradient});
  if (log == process.history.bindings.end()) return false;
  for (const Binding& binding : log->second) {
    if (const TensorSpec* spec = process.catalog.spec(binding.spec)) return spec->layout == "sparse";
  }
  return false;
}

OutlineEntry entry_of(const Process& process, const Inventory& inventory, ParameterId id) {
  const Catalog& catalog = process.catalog;
  const auto listed = inventory.parameters.find(id);
  const ListedName name =
      listed != inventory.parameters.end() ? listed->second : ListedName{{}, catalog.parameter_path(id)};
  const std::string prefix = inventory.has_several_models && !name.model.empty() ? name.model + ": " : "";
  const FoldedPath folded = fold_path(name.path);
  OutlineEntry entry{id, prefix + name.path, {}, prefix + folded.pattern, prefix + folded.block};
  if (const ParameterDefinition* parameter = catalog.parameter(id)) {
    for (std::size_t index = 1; index < parameter->attributes.size(); ++index)
      entry.aliases.push_back(catalog.attribute_path(parameter->attributes[index]));
    const TensorSpec* spec = catalog.spec(parameter->spec);
    entry.is_matrix = spec != nullptr && spec->sizes.size() >= 2;
  }
  entry.is_sparse = has_sparse_gradient(process, id);
  return entry;
}

// In a plain Sequential, a convolution's weight and a normalisation's have the same pattern.
void tell_classes_apart(const Catalog& catalog, std::vector<OutlineEntry>& entries) {
  const auto class_of = [&](const OutlineEntry& entry) {
    const ModuleDefinition* owner = owner_of(catalog, entry.id);
    return owner != nullptr ? owner->class_name : std::string();
  };
  std::map<std::string, std::set<std::string>> classes;
  for (const OutlineEntry& entry : entries) classes[entry.pattern].insert(class_of(entry));
  for (OutlineEntry& entry : entries) {
    if (classes[entry.pattern].size() > 1) entry.pattern += " (" + class_of(entry) + ')';
  }
}

}  // namespace

// Within a repeated block, the numbers of the owning module and of the attribute tell roles apart, as in
// conv1 and conv2 or mlp.0 and mlp.2, so they stay.
FoldedPath fold_path(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '.');
  FoldedPath folded{.block = std::string(parts.front())};
  bool repeats = false;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const std::string_view part = parts[index];
    const std::string_view stem = without_number(part);
    const bool folds = stem != part && (!repeats || index + 2 < parts.size());
    if (index > 0) folded.pattern += '.';
    folded.pattern += folds ? std::string(stem) + '*' : std::string(part);
    if (folds && !repeats) folded.block = std::string(path.begin(), part.end());
    repeats = repeats || folds;
  }
  return folded;
}

bool matches_search(const OutlineEntry& entry, std::string_view search) {
  return std::ranges::all_of(split(search, ' '), [&](std::string_view word) {
    const auto holds_word = [&](const std::string& name) { return holds_in_order(name, word); };
    return holds_word(entry.name) || std::ranges::any_of(entry.aliases, holds_word);
  });
}

ParameterOutline outline_parameters(const Process& process) {
  const Catalog& catalog = process.catalog;
  const Inventory inventory = take_inventory(process);
  const auto calls = first_calls(process);
  const auto ranks = module_ranks(catalog, calls);
  std::vector<std::pair<std::size_t, ParameterId>> order;
  for (const auto& [id, samples] : process.history.gradients) {
    const ModuleDefinition* owner = owner_of(catalog, id);
    const auto rank = owner != nullptr ? ranks.find(owner->id) : ranks.end();
    if (id != ParameterId::None) order.emplace_back(rank != ranks.end() ? rank->second : ranks.size(), id);
  }
  std::ranges::sort(order);
  ParameterOutline outline{.in_call_order = !calls.empty()};
  for (const auto& [rank, id] : order) outline.entries.push_back(entry_of(process, inventory, id));
  tell_classes_apart(catalog, outline.entries);
  return outline;
}

}  // namespace stepscope
