#include "capture/recorder/parameter_registry.h"

#include <algorithm>
#include <utility>

#include "capture/recorder/tensor_elements.h"
#include "capture/recorder/tensor_values.h"

namespace stepscope {
namespace {

// For a script that makes them in a loop. Of parameters, only those count that are gone again.
constexpr std::uint32_t kMostModules = 100'000;
constexpr std::uint32_t kMostOptimizers = 10'000;
constexpr std::size_t kMostFormerParameters = 20'000;

bool in_module(const ss_slot& slot) { return slot.role == SS_PARAMETER || slot.role == SS_BUFFER; }

std::span<const std::int64_t> sizes_of(const ss_tensor_view& view) {
  return {view.sizes, view.sizes ? std::size_t{view.dimensions} : 0};
}

}  // namespace

bool ParameterRegistry::Form::describes(const ss_tensor_view& view) const {
  return dtype == view.dtype && device_type == view.device_type && device_index == view.device_index &&
         std::ranges::equal(sizes, sizes_of(view));
}

ModuleId ParameterRegistry::other_modules() {
  const ModuleId id{kMostModules + 1};
  if (std::exchange(last_module_id_, raw(id)) == raw(id)) return id;
  log_.definitions.limits.reached("modules", kMostModules, "later ones are shown as one");
  log_.definitions.define(ModuleDefinition{id, ModuleId::None, "(later modules)", "", "Module"});
  return id;
}

OptimizerId ParameterRegistry::new_optimizer_id() {
  if (last_optimizer_id_ < kMostOptimizers) return OptimizerId(++last_optimizer_id_);
  log_.definitions.limits.reached("optimizers", kMostOptimizers,
                                  "a later one takes the place of one that is gone");
  std::uint32_t id = kMostOptimizers + 1;
  while (optimizers_.contains(OptimizerId{id})) ++id;
  return OptimizerId{id};
}

ParameterId ParameterRegistry::new_parameter_id() {
  if (last_parameter_id_ < known_.size() + kMostFormerParameters) return ParameterId(++last_parameter_id_);
  log_.definitions.limits.reached("parameters and buffers that were made and freed again",
                                  kMostFormerParameters,
                                  "later ones are not followed, and their gradients not read");
  return ParameterId::None;
}

ModuleId ParameterRegistry::define_module(ModuleDefinition module) {
  if (raw(module.id) > kMostModules) return module.id;
  if (module.id == ModuleId::None && last_module_id_ >= kMostModules) return other_modules();
  if (module.id == ModuleId::None) module.id = ModuleId(++last_module_id_);
  freed_modules_.erase(module.id);
  has_new_modules_ = true;
  log_.definitions.define(modules_[module.id] = module);
  return module.id;
}

void ParameterRegistry::retire_module(ModuleId id, bool replaced) {
  auto module = modules_.extract(id);
  if (module.empty()) return;
  if (replaced) {
    module.mapped().removed = true;
    log_.definitions.define(module.mapped());
  } else {
    freed_modules_.insert(id);
  }
}

OptimizerId ParameterRegistry::define_optimizer(OptimizerId id, std::string class_name, std::string name) {
  if (id == OptimizerId::None) id = new_optimizer_id();
  OptimizerDefinition& optimizer = optimizers_[id];
  optimizer = {id, std::move(class_name), std::move(name), optimizer.groups};
  log_.definitions.define(optimizer);
  return id;
}

void ParameterRegistry::update(std::span<const ss_slot> slots) {
  has_new_modules_ = false;
  if (!same_objects(slots)) rebuild(slots);
  follow_tensors(slots);
  for (const ParameterId id : std::exchange(changed_, {})) log_.definitions.define(known_.at(id).definition);
}

bool ParameterRegistry::same_objects(std::span<const ss_slot> slots) const {
  return std::ranges::equal(slots, last_slots_, [](const ss_slot& now, const ss_slot& last) {
    return now.handle == last.handle && now.name == last.name && now.owner == last.owner &&
           now.group == last.group && now.role == last.role;
  });
}

ParameterRegistry::Sightings ParameterRegistry::sight(std::span<const ss_slot> slots) {
  Sightings sightings;
  for (const ss_slot& slot : slots) {
    Sighting& sighting = sightings[slot.handle];
    sighting.storage = log_.storages.identify(describe(torch_, slot.tensor).storage);
    sighting.places.push_back({slot.role, slot.owner, slot.name ? slot.name : ""});
  }
  return sightings;
}

bool ParameterRegistry::has_sizes(ParameterId id, const ss_tensor* tensor) const {
  return std::ranges::equal(known_.at(id).form.sizes, sizes_of(describe(torch_, tensor)));
}

void ParameterRegistry::assign_ids(std::span<const ss_slot> slots, Sightings& sightings) {
  // An object keeps its ID. Its address alone does not show that it is the same one.
  std::set<ParameterId> taken;
  for (const ss_slot& slot : slots) {
    const auto before = sightings_.find(slot.handle);
    if (before == sightings_.end()) continue;
    Sighting& now = sightings.at(slot.handle);
    const Sighting& then = before->second;
    const bool stayed = std::ranges::find_first_of(now.places, then.places) != now.places.end() &&
                        (slot.role != SS_LEAF || has_sizes(then.id, slot.tensor));
    if (stayed || now.storage == then.storage) taken.insert(now.id = then.id);
  }

  // A new object takes over from one of its shape that is gone, as after load_state_dict(assign=True).
  std::map<Place, ParameterId> vacated;
  for (const auto& [handle, then] : sightings_) {
    if (!taken.contains(then.id) && then.places.front().role != SS_LEAF)
      vacated[then.places.front()] = then.id;
  }
  for (const ss_slot& slot : slots) {
    Sighting& now = sightings.at(slot.handle);
    if (now.id != ParameterId::None) continue;
    const auto predecessor = in_module(slot) ? vacated.find(now.places.front()) : vacated.end();
    const bool succeeds = predecessor != vacated.end() && has_sizes(predecessor->second, slot.tensor);
    now.id = succeeds ? predecessor->second : new_parameter_id();
    if (now.id != ParameterId::None) known_[now.id].definition.id = now.id;
  }
}

void ParameterRegistry::rebuild(std::span<const ss_slot> slots) {
  Sightings sightings = sight(slots);
  assign_ids(slots, sightings);
  std::erase_if(sightings, [](const auto& entry) { return entry.second.id == ParameterId::None; });
  // Leaves show only in the graphs that use them, so one that is absent now may well come back.
  constexpr std::size_t kMaxRemembered = 4096;
  for (auto& [handle, then] : sightings_) {
    if (then.places.front().role == SS_LEAF && sightings.size() < kMaxRemembered) {
      sightings.try_emplace(handle, std::move(then));
    }
  }
  sightings_ = std::move(sightings);
  last_slots_.assign(slots.begin(), slots.end());

  live_.clear();
  slot_of_live_.clear();
  known_of_live_.clear();
  std::unordered_map<ParameterId, std::size_t> index_of;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const ParameterId id = parameter_of(slots[i].handle);
    if (id == ParameterId::None) continue;
    const auto [index, is_new] = index_of.try_emplace(id, live_.size());
    if (is_new) {
      live_.push_back({.id = id, .is_buffer = slots[i].role == SS_BUFFER});
      slot_of_live_.push_back(i);
      known_of_live_.push_back(&known_.at(id));
    }
    if (slots[i].role == SS_OPTIMIZED) {
      live_[index->second].optimizers.push_back(OptimizerId{slots[i].owner});
      live_[index->second].is_buffer = false;
    }
  }
  define_attributes(slots);
  define_groups(slots);
}

void ParameterRegistry::define_attributes(std::span<const ss_slot> slots) {
  std::unordered_map<ParameterId, std::vector<Attribute>> attributes;
  for (const ss_slot& slot : slots) {
    if (in_module(slot)) attributes[parameter_of(slot.handle)].push_back({ModuleId{slot.owner}, slot.name});
  }
  std::set<ParameterId> sighted;
  for (const auto& [handle, sighting] : sightings_) sighted.insert(sighting.id);

  for (auto entry = known_.begin(); entry != known_.end();) {
    ParameterDefinition& definition = entry->second.definition;
    const ParameterDefinition before = definition;
    if (const auto held = attributes.find(definition.id); held != attributes.end()) {
      definition.attributes = held->second;
      definition.removed = false;
    } else if (!definition.attributes.empty()) {
      // A model that was freed whole stays as it was last seen.
      definition.removed = !freed_modules_.contains(definition.attributes.front().module);
    }
    const bool changed = definition != before;
    if (sighted.contains(definition.id)) {
      if (changed) changed_.insert(definition.id);
      ++entry;
    } else {
      if (changed) log_.definitions.define(definition);
      entry = known_.erase(entry);
    }
  }
}

void ParameterRegistry::define_groups(std::span<const ss_slot> slots) {
  std::map<OptimizerId, std::vector<std::vector<ParameterId>>> groups;
  for (const ss_slot& slot : slots) {
    if (slot.role != SS_OPTIMIZED) continue;
    auto& of_optimizer = groups[OptimizerId{slot.owner}];
    of_optimizer.resize(std::max<std::size_t>(of_optimizer.size(), slot.group + 1));
    const ParameterId parameter = parameter_of(slot.handle);
    if (parameter != ParameterId::None) of_optimizer[slot.group].push_back(parameter);
  }
  for (auto& [id, optimizer] : optimizers_) {
    const auto now = groups.find(id);
    if (now == groups.end() || now->second == optimizer.groups) continue;
    optimizer.groups = now->second;
    log_.definitions.define(optimizer);
  }
}

// The same objects may hold other tensors by now, after module.to() or requires_grad_().
void ParameterRegistry::follow_tensors(std::span<const ss_slot> slots) {
  bool moved = false;
  trainable_bytes_ = 0;
  for (std::size_t i = 0; i < live_.size(); ++i) {
    LiveParameter& parameter = live_[i];
    const ss_tensor* tensor = slots[slot_of_live_[i]].tensor;
    moved |= std::exchange(parameter.tensor, tensor) != tensor;

    auto& [definition, form] = *known_of_live_[i];
    const ss_tensor_view view = describe(torch_, tensor);
    const bool requires_grad = torch_.requires_grad(tensor);
    if (requires_grad) trainable_bytes_ += view.element_count * element_bytes(view);
    if (definition.spec != SpecId::None && form.describes(view) &&
        definition.requires_grad == requires_grad && definition.is_buffer == parameter.is_buffer) {
      continue;
    }
    const auto sizes = sizes_of(view);
    form = {{sizes.begin(), sizes.end()}, view.dtype, view.device_type, view.device_index};
    definition.spec = log_.definitions.intern(view);
    definition.requires_grad = requires_grad;
    definition.is_buffer = parameter.is_buffer;
    changed_.insert(parameter.id);
  }
  if (!moved && !live_.empty()) return;

  const std::lock_guard lock(leaves_mutex_);
  leaves_.clear();
  for (const LiveParameter& parameter : live_) {
    const auto& attributes = known_.at(parameter.id).definition.attributes;
    leaves_[parameter.tensor] = {parameter.id,
                                 attributes.empty() ? ModuleId::None : attributes.front().module};
  }
}

ParameterId ParameterRegistry::parameter_of(const void* handle) const {
  const auto sighting = sightings_.find(handle);
  return sighting == sightings_.end() ? ParameterId::None : sighting->second.id;
}

std::vector<std::string> ParameterRegistry::paths_of(ParameterId id) const {
  const auto known = known_.find(id);
  if (known == known_.end()) return {};
  std::vector<std::string> paths;
  for (const Attribute& attribute : known->second.definition.attributes) {
    const auto owner = modules_.find(attribute.module);
    if (owner == modules_.end()) continue;
    const ModuleDefinition& module = owner->second;
    paths.push_back(module.path.empty() ? attribute.name : module.path + '.' + attribute.name);
    paths.push_back(module.model + ':' + paths.back());
  }
  if (paths.empty()) paths.push_back("(parameter " + std::to_string(raw(id)) + ')');
  return paths;
}

LeafOwner ParameterRegistry::leaf_owner(const ss_tensor* leaf) {
  const std::lock_guard lock(leaves_mutex_);
  const auto owner = leaves_.find(leaf);
  return owner == leaves_.end() ? LeafOwner{} : owner->second;
}

}  // namespace stepscope
