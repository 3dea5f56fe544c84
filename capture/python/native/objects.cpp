#include "capture/python/native/objects.h"

#include <cstring>
#include <unordered_set>

namespace stepscope::python {
namespace {

PyTypeObject* tensor_class = nullptr;
std::size_t impl_word = 0;
void* (*find_tensor_object)(const ss_tensor*) = nullptr;

const void* const* words_of(PyObject* object) { return reinterpret_cast<const void* const*>(object); }

}  // namespace

PyObject* WeakRef::get() const {
  if (!reference_) return nullptr;
#if PY_VERSION_HEX < 0x030D0000
  PyObject* target = PyWeakref_GET_OBJECT(reference_.get());
  return target == Py_None ? nullptr : target;
#else
  PyObject* target = nullptr;
  PyWeakref_GetRef(reference_.get(), &target);
  Py_XDECREF(target);
  return target;
#endif
}

PyObject* item(PyObject* dict, PyObject* key) {
  return dict && key && PyDict_Check(dict) ? PyDict_GetItem(dict, key) : nullptr;
}

PyObject* own_attribute(PyObject* object, const Name& name) {
  if (object == nullptr) return nullptr;
  return item(Ref(PyObject_GenericGetDict(object, nullptr)).get(), name.get());
}

PyObject* module_attribute(const Name& module, const Name& name) {
  PyObject* imported = item(PyImport_GetModuleDict(), module.get());
  return imported && PyModule_Check(imported) ? item(PyModule_GetDict(imported), name.get()) : nullptr;
}

Py_ssize_t length(PyObject* list_or_tuple) {
  const bool is_sequence = list_or_tuple && (PyList_Check(list_or_tuple) || PyTuple_Check(list_or_tuple));
  return is_sequence ? PySequence_Fast_GET_SIZE(list_or_tuple) : 0;
}

PyObject* element(PyObject* list_or_tuple, Py_ssize_t index) {
  return index < length(list_or_tuple) ? PySequence_Fast_GET_ITEM(list_or_tuple, index) : nullptr;
}

const char* text_of(PyObject* string) {
  if (string == nullptr || !PyUnicode_Check(string)) return nullptr;
  const char* text = PyUnicode_AsUTF8(string);
  if (text == nullptr) PyErr_Clear();
  return text;
}

const char* kept_text(const std::string& text) {
  static auto* const kept = new std::unordered_set<std::string>;
  constexpr std::size_t kMostKept = 100'000;
  if (kept->size() >= kMostKept && !kept->contains(text)) {
    ss_limit_reached("second names of parameters", kMostKept, "further ones share one name");
    return "(alias)";
  }
  return kept->insert(text).first->c_str();
}

std::optional<std::int32_t> integer_of(PyObject* number) {
  if (number == nullptr || !PyLong_Check(number)) return std::nullopt;
  int overflow = 0;
  const long value = PyLong_AsLongAndOverflow(number, &overflow);
  return overflow == 0 && std::in_range<std::int32_t>(value) ? std::optional<std::int32_t>(value)
                                                             : std::nullopt;
}

const char* class_name(PyObject* object) {
  constexpr std::string_view kSharded = "FSDP";
  const char* name = Py_TYPE(object)->tp_name;
  if (std::string_view(name).starts_with(kSharded) && inherits_from(object, "FSDPModule"))
    name += kSharded.size();
  const char* dot = std::strrchr(name, '.');
  return dot ? dot + 1 : name;
}

bool inherits_from(PyObject* object, std::string_view class_name) {
  PyObject* classes = Py_TYPE(object)->tp_mro;
  for (Py_ssize_t i = 0; i < length(classes); ++i) {
    if (reinterpret_cast<PyTypeObject*>(element(classes, i))->tp_name == class_name) return true;
  }
  return false;
}

bool learn_tensor_layout(PyObject* tensor_type, PyObject* example, const void* its_impl) {
  auto* type = reinterpret_cast<PyTypeObject*>(tensor_type);
  if (!PyType_Check(tensor_type) || !PyObject_TypeCheck(example, type)) return false;
  for (std::size_t word = sizeof(PyObject) / sizeof(void*); word < type->tp_basicsize / sizeof(void*);
       ++word) {
    if (words_of(example)[word] != its_impl) continue;
    tensor_class = type;
    impl_word = word;
    return true;
  }
  return false;
}

const ss_tensor* tensor_of(PyObject* object) {
  if (object == nullptr || tensor_class == nullptr || !PyObject_TypeCheck(object, tensor_class))
    return nullptr;
  return static_cast<const ss_tensor*>(words_of(object)[impl_word]);
}

void find_tensor_objects_with(void* (*find)(const ss_tensor*)) { find_tensor_object = find; }

PyObject* object_of(const ss_tensor* tensor) {
  return tensor && find_tensor_object ? static_cast<PyObject*>(find_tensor_object(tensor)) : nullptr;
}

std::optional<double> host_scalar(PyObject* tensor) {
  double value = 0;
  const ss_tensor* impl = tensor_of(tensor);
  return impl && ss_read_scalar(impl, &value) ? std::optional(value) : std::nullopt;
}

}  // namespace stepscope::python
