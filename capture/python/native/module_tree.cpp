#include "capture/python/native/module_tree.h"

#include <string>
#include <unordered_set>
#include <vector>

#include "capture/python/native/tree_changes.h"

namespace stepscope::python {
namespace {

const Name& modules_name() {
  static const Name name("_modules");
  return name;
}

void for_each_entry(PyObject* entries, const VisitNamed& visit) {
  const auto visit_pair = [&](PyObject* key, PyObject* value) {
    const char* name = text_of(key);
    if (name != nullptr && value != nullptr && value != Py_None) visit(name, value);
  };
  if (entries == nullptr || PyDict_Check(entries)) return for_each_item(entries, visit_pair);

  // A scripted module keeps its children in a dict one level down, and its tensors in C++.
  static const Name python_modules("_python_modules");
  static const Name native("_c");
  if (PyObject* children = own_attribute(entries, python_modules)) return for_each_item(children, visit_pair);
  PyObject* tensors = own_attribute(entries, native);
  const Ref pairs(tensors ? PyObject_CallMethod(tensors, "items", nullptr) : nullptr);
  for (Py_ssize_t i = 0; i < length(pairs.get()); ++i) {
    // The names must outlive the list. The tensors do, since torch keeps their Python objects.
    PyObject* pair = element(pairs.get(), i);
    const char* name = text_of(element(pair, 0));
    if (name != nullptr) visit(kept_text(name), element(pair, 1));
  }
}

bool wraps_under(PyObject* module, std::string_view child_name) {
  if (child_name == "module") {
    return inherits_from(module, "DistributedDataParallel") || inherits_from(module, "DataParallel");
  }
  return child_name == "_orig_mod" || child_name == "_fsdp_wrapped_module" ||
         child_name == "_checkpoint_wrapped_module";
}

void for_each_tensor(PyObject* entries, const VisitNamed& visit) {
  for_each_entry(entries, [&](const char* name, PyObject* value) {
    if (tensor_of(value)) visit(name, value);
  });
}

}  // namespace

PyObject* unwrapped(PyObject* module) {
  constexpr int kMaxWrappers = 8;
  for (int depth = 0; depth < kMaxWrappers; ++depth) {
    PyObject* children = watched_members(module, modules_name());
    if (children == nullptr || !PyDict_Check(children) || PyDict_GET_SIZE(children) != 1) break;
    PyObject* inner = nullptr;
    for_each_entry(children, [&](const char* name, PyObject* child) {
      if (wraps_under(module, name)) inner = child;
    });
    if (inner == nullptr) break;
    module = inner;
  }
  return module;
}

void for_each_child(PyObject* module, const VisitNamed& visit) {
  for_each_entry(watched_members(module, modules_name()),
                 [&](const char* name, PyObject* child) { visit(name, unwrapped(child)); });
}

void for_each_parameter(PyObject* module, const VisitNamed& visit) {
  static const Name parameters("_parameters");
  for_each_tensor(watched_members(module, parameters), visit);
}

void for_each_buffer(PyObject* module, const VisitNamed& visit) {
  static const Name buffers("_buffers");
  for_each_tensor(watched_members(module, buffers), visit);
}

bool any_in_tree(PyObject* module, const std::function<bool(PyObject*)>& test) {
  std::vector<PyObject*> waiting{module};
  std::unordered_set<PyObject*> seen{module};
  while (!waiting.empty()) {
    PyObject* next = waiting.back();
    waiting.pop_back();
    if (test(next)) return true;
    for_each_child(next, [&](const char* /*name*/, PyObject* child) {
      if (seen.insert(child).second) waiting.push_back(child);
    });
  }
  return false;
}

bool holds_tensors(PyObject* module) {
  bool found = false;
  const auto note = [&](const char* /*name*/, PyObject* /*tensor*/) { found = true; };
  for_each_parameter(module, note);
  for_each_buffer(module, note);
  return found;
}

}  // namespace stepscope::python
