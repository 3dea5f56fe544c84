#define Py_BUILD_CORE
#include "capture/python/native/frames.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

namespace stepscope::python {

#if PY_VERSION_HEX < 0x030C0000
// This version's public way copies every local into a dictionary, which would keep tensors alive.
Ref frame_variable(PyFrameObject* frame, const Name& name) {
  if (frame == nullptr) return {};
  const _PyInterpreterFrame& running = *frame->f_frame;
  PyObject* names = running.f_code->co_localsplusnames;
  for (Py_ssize_t i = 0; i < length(names); ++i) {
    if (element(names, i) != name.get()) continue;
    PyObject* value = running.localsplus[i];
    return Ref::borrow(value != nullptr && PyCell_Check(value) ? PyCell_GET(value) : value);
  }
  return {};
}
#else
Ref frame_variable(PyFrameObject* frame, const Name& name) {
  return frame ? Ref(PyFrame_GetVar(frame, name.get())) : Ref();
}
#endif

}  // namespace stepscope::python
