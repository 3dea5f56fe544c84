#include "capture/python/native/models.h"

#include <algorithm>

#include "capture/python/native/module_tree.h"
#include "capture/python/native/tree_changes.h"

namespace stepscope::python {
namespace {

// After this many modules of a class turned out to belong to no model, its others are assumed not to either.
constexpr int kMaxSearchesForClass = 16;
// A script that copies its model in every step must not grow the definitions for ever.
constexpr std::size_t kMaxDefinedModules = 100'000;
constexpr std::size_t kMaxLooseClasses = 1000;
constexpr std::size_t kMaxModelNames = 100'000;
constexpr std::size_t kMaxLooseModules = 256;

PyObject* topmost(PyObject* module, const std::unordered_map<PyObject*, PyObject*>& parents) {
  std::unordered_set<PyObject*> seen;
  while (seen.insert(module).second) {
    const auto parent = parents.find(module);
    if (parent == parents.end()) break;
    module = parent->second;
  }
  return module;
}

// A module under a second path has no second definition, but its parameters do have second names.
void add_aliases(PyObject* module, const std::string& prefix, std::uint32_t owner,
                 std::vector<ss_slot>& slots, std::unordered_set<PyObject*>& seen) {
  if (!seen.insert(module).second) return;
  for_each_parameter(module, [&](const char* name, PyObject* tensor) {
    slots.push_back({tensor, tensor_of(tensor), kept_text(prefix + "." + name), owner, 0, SS_PARAMETER});
  });
  for_each_child(module, [&](const char* name, PyObject* child) {
    add_aliases(child, prefix + "." + name, owner, slots, seen);
  });
}

std::size_t outline_of(PyObject* root) {
  std::string text;
  any_in_tree(root, [&](PyObject* module) {
    text.append(class_name(module)).append("(");
    for_each_child(module, [&](const char* name, PyObject* /*child*/) { text.append(name).append(","); });
    return false;
  });
  return std::hash<std::string>{}(text);
}

// "Sequential" says little; the script's variable for it usually says more.
std::string default_model_name(PyObject* root) {
  std::string name = class_name(root);
  if (name != "Sequential" && name != "ModuleList" && name != "ModuleDict") return name;
  static const Name main_name("__main__");
  const Ref main_module(PyImport_GetModule(main_name.get()));
  bool found = false;
  for_each_item(main_module ? PyModule_GetDict(main_module.get()) : nullptr,
                [&](PyObject* key, PyObject* value) {
                  const char* variable = value == root ? text_of(key) : nullptr;
                  if (variable != nullptr && *variable != '_' && !std::exchange(found, true)) name = variable;
                });
  PyErr_Clear();
  return name;
}

}  // namespace

void Models::note_constructed(PyObject* module) {
  if (constructed_.size() >= prune_constructed_at_) {
    std::erase_if(constructed_, [](const WeakRef& each) { return each.get() == nullptr; });
    prune_constructed_at_ = (2 * constructed_.size()) + 64;
  }
  constructed_.emplace_back(module);
}

const Models::Entry* Models::find(PyObject* module) const {
  const auto entry = entries_.find(module);
  return entry != entries_.end() && entry->second.module.get() == module ? &entry->second : nullptr;
}

std::uint32_t Models::identify(PyObject* module) {
  if (const Entry* entry = find(module)) {
    if (entry->type != Py_TYPE(module)) slots_change_count_.reset();
    return entry->id;
  }
  const auto loose = loose_modules_.find(module);
  if (loose != loose_modules_.end() && loose->second.first.get() == module) return loose->second.second;
  return discover(module);
}

const char* Models::loose_class_of(PyObject* module) const {
  const char* name = class_name(module);
  if (loose_classes_.size() < kMaxLooseClasses || loose_classes_.contains(name)) return name;
  ss_limit_reached("classes of modules", kMaxLooseClasses, "further ones outside any model are shown as one");
  return "(other classes)";
}

std::uint32_t Models::discover(PyObject* module) {
  if (defined_count_ >= kMaxDefinedModules)
    ss_limit_reached("modules in models", kMaxDefinedModules,
                     "later models are shown by their classes alone");
  const auto has_new_tensors = [&](PyObject* each) { return !find(each) && holds_tensors(each); };
  const bool may_search = loose_classes_[loose_class_of(module)].searches < kMaxSearchesForClass;
  if (defined_count_ >= kMaxDefinedModules || (!may_search && !any_in_tree(module, has_new_tensors))) {
    return loose_id(module);
  }

  rewalk();  // It may have been added to a known model.
  if (const Entry* entry = find(module)) return entry->id;
  PyObject* root = topmost(module, find_parents());
  // A container made on the spot around known modules, like `layers[:3]`, is not a model.
  const auto is_new_part = [&](PyObject* each) { return each != root && !find(each); };
  const bool has_state = any_in_tree(root, has_new_tensors);
  if (!has_state) ++loose_classes_[loose_class_of(module)].searches;
  if (has_state || any_in_tree(root, is_new_part)) adopt(root);
  const Entry* entry = find(module);
  return entry ? entry->id : loose_id(module);
}

std::uint32_t Models::loose_id(PyObject* module) {
  const char* name = loose_class_of(module);
  std::uint32_t& id = loose_classes_[name].id;
  if (id == 0) id = ss_define_module(0, 0, unique_name(name).c_str(), "", name);
  if (loose_modules_.size() >= kMaxLooseModules) loose_modules_.clear();
  loose_modules_[module] = {WeakRef(module), id};
  return id;
}

// Of several parents, the oldest: later ones tend to be helpers that borrow a model's parts.
Models::Parents Models::find_parents() {
  Parents parents;
  for (const WeakRef& each : constructed_) {
    PyObject* module = each.get();
    if (module == nullptr || unwrapped(module) != module) continue;
    for_each_child(module,
                   [&](const char* /*name*/, PyObject* child) { parents.try_emplace(child, module); });
  }
  return parents;
}

std::string Models::unique_name(const std::string& name) {
  const int count = ++name_counts_[name];
  return count == 1 ? name : name + "#" + std::to_string(count);
}

void Models::adopt(PyObject* root, const std::string& name) {
  // Models inside the new one, such as a pretrained encoder, become its parts and keep their IDs.
  std::erase_if(roots_, [&](const Root& known) {
    return any_in_tree(root, [&](PyObject* each) { return each == known.module.get(); });
  });
  const std::size_t outline = outline_of(root);
  const auto freed = name.empty() ? freed_names_.extract(outline) : decltype(freed_names_)::node_type();
  roots_.push_back({WeakRef(root),
                    freed ? freed.mapped() : unique_name(name.empty() ? default_model_name(root) : name),
                    outline});
  rewalk();
}

void Models::name(PyObject* module, const std::string& model_name) {
  if (name_counts_.size() >= kMaxModelNames || defined_count_ >= kMaxDefinedModules)
    return ss_limit_reached("names of models and modules", kMaxModelNames, "watch() names no more of them");
  rewalk();
  const auto root = std::ranges::find(roots_, module, [](const Root& each) { return each.module.get(); });
  if (root != roots_.end()) {
    if (!model_name.empty() && model_name != root->name) root->name = unique_name(model_name);
    slots_change_count_.reset();
  } else if (!find(module)) {
    adopt(module, model_name);
  }
}

void Models::adopt_owners_of(const std::unordered_set<const void*>& parameters) {
  const Parents parents = find_parents();
  for (const WeakRef& each : constructed_) {
    PyObject* module = each.get();
    if (module == nullptr || find(module) || defined_count_ >= kMaxDefinedModules) continue;
    bool owns = false;
    for_each_parameter(module, [&](const char* /*name*/, PyObject* parameter) {
      owns = owns || parameters.empty() || parameters.contains(parameter);
    });
    if (owns) adopt(topmost(module, parents));
  }
}

bool Models::are_slots_current() const {
  return slots_change_count_ == tree_change_count() &&
         std::ranges::all_of(roots_, [](const Root& root) { return root.module.get() != nullptr; });
}

void Models::list_slots(std::vector<ss_slot>& slots) {
  if (!are_slots_current()) rewalk();
  // swap_tensors() gives an object another tensor, and changes no dict.
  for (ss_slot& slot : slots_)
    slot.tensor = tensor_of(static_cast<PyObject*>(const_cast<void*>(slot.handle)));
  slots.insert(slots.end(), slots_.begin(), slots_.end());
}

void Models::rewalk() {
  const std::uint64_t change_count = tree_change_count();
  slots_change_count_.reset();
  slots_.clear();
  ++walk_;
  std::erase_if(roots_, [&](const Root& root) {
    if (root.module.get() == nullptr) freed_names_.emplace(root.outline, root.name);
    return root.module.get() == nullptr;
  });
  std::string path;
  for (const Root& root : roots_) walk(root.module.get(), 0, root.name, path, slots_);

  std::erase_if(entries_, [&](const auto& item) {
    if (item.second.walk != walk_) retire(item.second);
    return item.second.walk != walk_;
  });
  slots_change_count_ = change_count;
}

void Models::retire(const Entry& entry) {
  const bool replaced = std::ranges::find(roots_, entry.model, &Root::name) != roots_.end();
  ss_retire_module(entry.id, replaced);
  if (!replaced) freed_ids_[{entry.model, entry.path}] = entry.id;
}

void Models::walk(PyObject* module, std::uint32_t parent, const std::string& model, std::string& path,
                  std::vector<ss_slot>& slots) {
  Entry& entry = entries_[module];
  if (entry.module.get() != module) {
    if (entry.id != 0) retire(entry);  // Its address has been reused.
    entry = {.module = WeakRef(module)};
  }
  if (std::exchange(entry.walk, walk_) == walk_) return;
  if (entry.id == 0) {
    const auto freed = freed_ids_.extract({model, path});
    entry.id = freed ? freed.mapped() : 0;
    defined_count_ += freed ? 0 : 1;
  }
  if (std::exchange(entry.type, Py_TYPE(module)) != Py_TYPE(module) || entry.parent != parent ||
      entry.path != path || entry.model != model) {
    entry.id = ss_define_module(entry.id, parent, model.c_str(), path.c_str(), class_name(module));
    entry.parent = parent;
    entry.model = model;
    entry.path = path;
  }

  ss_slot slot{.owner = entry.id, .role = SS_PARAMETER};
  const VisitNamed add_slot = [&slot, &slots](const char* name, PyObject* tensor) {
    slot.handle = tensor;
    slot.tensor = tensor_of(tensor);
    slot.name = name;
    slots.push_back(slot);
  };
  for_each_parameter(module, add_slot);
  slot.role = SS_BUFFER;
  for_each_buffer(module, add_slot);

  const auto walk_child = [&, path_size = path.size()](const char* name, PyObject* child) {
    if (const auto met = entries_.find(child); met != entries_.end() && met->second.walk == walk_) {
      std::unordered_set<PyObject*> seen{module};
      return add_aliases(child, name, slot.owner, slots, seen);
    }
    path.append(path_size == 0 ? "" : ".").append(name);
    walk(child, slot.owner, model, path, slots);
    path.resize(path_size);
  };
  for_each_child(module, std::ref(walk_child));
}

}  // namespace stepscope::python
