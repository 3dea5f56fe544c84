// Tells whether any module has gained, lost or replaced a child, parameter or buffer, which spares walking
// the models in every step. Python reports changes to the dicts that hold them. Needs the GIL.
#pragma once

#include <cstdint>

#include "capture/python/native/objects.h"

namespace stepscope::python {

// The module's `_modules`, `_parameters` or `_buffers`, borrowed, or null. From now on its changes count.
PyObject* watched_members(PyObject* module, const Name& name);

// Stays the same only while all that watched_members() has given out does.
std::uint64_t tree_change_count();

}  // namespace stepscope::python
