// The local variables of running Python functions. Needs the GIL.
#pragma once

#include "capture/python/native/objects.h"

namespace stepscope::python {

Ref frame_variable(PyFrameObject* frame, const Name& name);
inline Ref local_variable(const Name& name) { return frame_variable(PyEval_GetFrame(), name); }

}  // namespace stepscope::python
