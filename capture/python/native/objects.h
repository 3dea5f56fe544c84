// Reading Python objects without running Python code, which torch.compile would try to trace, and without
// leaving an exception set. All of it needs the GIL.
#pragma once

#include <Python.h>

#ifdef Py_GIL_DISABLED
#error "Stepscope needs a Python with the GIL"
#endif

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "capture/recorder/abi.h"

namespace stepscope::python {

// Owns one reference.
class Ref {
 public:
  Ref() = default;
  // Takes the result of a call that returns a new reference, or null with an exception.
  explicit Ref(PyObject* result) : object_(result) {
    if (result == nullptr) PyErr_Clear();
  }
  static Ref borrow(PyObject* object) { return object ? Ref(Py_NewRef(object)) : Ref(); }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  PyObject* object_ = nullptr;
};

class WeakRef {
 public:
  WeakRef() = default;
  explicit WeakRef(PyObject* object) : reference_(PyWeakref_NewRef(object, nullptr)) {}
  PyObject* get() const;  // Borrowed; null once it is gone.

 private:
  Ref reference_;
};

// An interned string that is never freed. Make these `static`.
class Name {
 public:
  explicit Name(const char* text) : text_(PyUnicode_InternFromString(text)) {}
  PyObject* get() const { return text_; }

 private:
  PyObject* text_;
};

// These return borrowed references, or null when there is no such thing or the argument is null.
PyObject* item(PyObject* dict, PyObject* key);
PyObject* own_attribute(PyObject* object, const Name& name);       // From its __dict__.
PyObject* module_attribute(const Name& module, const Name& name);  // Of one that is imported already.
PyObject* element(PyObject* list_or_tuple, Py_ssize_t index);

Py_ssize_t length(PyObject* list_or_tuple);      // 0 for anything else.
const char* text_of(PyObject* string);           // Null for anything else.
const char* kept_text(const std::string& text);  // A copy that is never freed.
std::optional<std::int32_t> integer_of(PyObject* number);
const char* class_name(PyObject* object);  // The user's, where FSDP2 has swapped it for a subclass.
bool inherits_from(PyObject* object, std::string_view class_name);

template <typename Visit>
void for_each_item(PyObject* dict, Visit visit) {
  if (dict == nullptr || !PyDict_Check(dict)) return;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) visit(key, value);
}

// Finds where a tensor object keeps its TensorImpl from one example, which spares linking libtorch_python.
bool learn_tensor_layout(PyObject* tensor_type, PyObject* example, const void* its_impl);
const ss_tensor* tensor_of(PyObject* object);  // Null unless it is a tensor.
void find_tensor_objects_with(void* (*find)(const ss_tensor*));
PyObject* object_of(const ss_tensor* tensor);  // Borrowed; null if Python has never seen it.
std::optional<double> host_scalar(PyObject* tensor);

}  // namespace stepscope::python
