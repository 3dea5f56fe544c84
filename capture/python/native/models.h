// Finds the user's models from the modules that get called, and keeps their definitions current.
// Holds modules weakly. Needs the GIL.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/python/native/objects.h"

namespace stepscope::python {

class Models {
 public:
  // Every module that is made passes through here, so that a model is found even if only its parts are
  // called.
  void note_constructed(PyObject* module);

  std::uint32_t identify(PyObject* module);  // One that is being called, unwrapped.
  void name(PyObject* module, const std::string& model_name);

  // For models that never get called where we can see it, as inside a compiled function. With no
  // `parameters`, takes every model that has any.
  void adopt_owners_of(const std::unordered_set<const void*>& parameters);

  // If any module has changed, walks every model, defining what is new or moved and retiring what is gone.
  void list_slots(std::vector<ss_slot>& slots);

 private:
  struct Root {
    WeakRef module;
    std::string name;
    std::size_t outline = 0;  // A hash of its classes and names.
  };

  struct Entry {
    WeakRef module;
    const PyTypeObject* type = nullptr;  // A lazy module's changes.
    std::uint32_t id = 0;
    std::uint32_t parent = 0;
    std::string model;
    std::string path;
    std::uint64_t walk = 0;  // The last that reached it.
  };

  // Modules like the `nn.ReLU()` in `nn.ReLU()(x)` are made anew for each call, so they share a definition.
  struct LooseClass {
    std::uint32_t id = 0;
    int searches = 0;
  };

  using Parents = std::unordered_map<PyObject*, PyObject*>;

  const Entry* find(PyObject* module) const;
  const char* loose_class_of(PyObject* module) const;
  std::uint32_t discover(PyObject* module);
  std::uint32_t loose_id(PyObject* module);
  Parents find_parents();
  void adopt(PyObject* root, const std::string& name = {});
  std::string unique_name(const std::string& name);
  void walk(PyObject* module, std::uint32_t parent, const std::string& model, std::string& path,
            std::vector<ss_slot>& slots);
  void rewalk();
  bool are_slots_current() const;
  void retire(const Entry& entry);

  std::vector<WeakRef> constructed_;
  std::size_t prune_constructed_at_ = 0;
  std::vector<Root> roots_;
  std::unordered_map<PyObject*, Entry> entries_;
  std::unordered_map<PyObject*, std::pair<WeakRef, std::uint32_t>> loose_modules_;
  std::map<std::string, LooseClass> loose_classes_;
  std::map<std::string, int> name_counts_;
  // A model that is made anew in every step, like a target network, takes over from the one that was freed.
  std::multimap<std::size_t, std::string> freed_names_;                     // By outline.
  std::map<std::pair<std::string, std::string>, std::uint32_t> freed_ids_;  // By model and path.
  std::vector<ss_slot> slots_;                                              // From the last walk,
  std::optional<std::uint64_t> slots_change_count_;  // and tree_change_count() before it.
  std::uint64_t walk_ = 0;
  std::size_t defined_count_ = 0;
};

}  // namespace stepscope::python
