#include "capture/python/native/tree_changes.h"

#include <algorithm>
#include <array>

namespace stepscope::python {
namespace {

std::uint64_t change_count = 0;

#if PY_VERSION_HEX < 0x030C0000
void watch(PyObject* /*object*/) { ++change_count; }  // This version has no dict watchers.
#else
PyObject* modules_key = nullptr;

bool names_members(PyObject* key) {
  constexpr std::array kNames{"_modules", "_parameters", "_buffers"};
  return std::ranges::any_of(
      kNames, [&](const char* name) { return PyUnicode_CompareWithASCIIString(key, name) == 0; });
}

// The dict is either one of members or a module's __dict__, whose other attributes may change in every step.
int on_change(PyDict_WatchEvent event, PyObject* dict, PyObject* key, PyObject* /*value*/) {
  const bool is_of_one_key =
      event == PyDict_EVENT_ADDED || event == PyDict_EVENT_MODIFIED || event == PyDict_EVENT_DELETED;
  const bool is_other_attribute =
      is_of_one_key && PyUnicode_Check(key) && !names_members(key) && item(dict, modules_key) != nullptr;
  if (!is_other_attribute) ++change_count;
  return 0;
}

// Kept for good: dicts remember the number, and its next holder would be told of them. Negative if Python
// has none left.
int watcher() {
  static const int number = [] {
    modules_key = Name("_modules").get();
    const int added = PyDict_AddWatcher(on_change);
    PyErr_Clear();
    return added;
  }();
  return number;
}

// What cannot be watched, like a scripted module's members, may change at any time.
void watch(PyObject* object) {
  if (watcher() < 0 || !PyDict_Check(object) || PyDict_Watch(watcher(), object) != 0) ++change_count;
}
#endif

}  // namespace

PyObject* watched_members(PyObject* module, const Name& name) {
  const Ref attributes(module ? PyObject_GenericGetDict(module, nullptr) : nullptr);
  if (!attributes) return nullptr;
  watch(attributes.get());
  PyObject* members = item(attributes.get(), name.get());
  if (members != nullptr) watch(members);
  return members;
}

std::uint64_t tree_change_count() { return change_count; }

}  // namespace stepscope::python
