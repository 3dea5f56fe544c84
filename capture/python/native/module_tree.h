// Walks nn.Module objects as named_modules() and named_parameters() do.
#pragma once

#include <functional>

#include "capture/python/native/objects.h"

namespace stepscope::python {

using VisitNamed = std::function<void(const char* name, PyObject* object)>;

// The user's own module inside whatever DDP, FSDP, torch.compile or a checkpoint wrapper put around it.
PyObject* unwrapped(PyObject* module);

void for_each_child(PyObject* module, const VisitNamed& visit);  // Unwrapped.
void for_each_parameter(PyObject* module, const VisitNamed& visit);
void for_each_buffer(PyObject* module, const VisitNamed& visit);

// Whether `test` holds for the module or anything beneath it.
bool any_in_tree(PyObject* module, const std::function<bool(PyObject*)>& test);
bool holds_tensors(PyObject* module);  // Itself, not its children.

}  // namespace stepscope::python
