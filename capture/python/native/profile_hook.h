// What stands in for sys.monitoring on Python 3.11: the profile function, of which a thread has one. It
// yields to any other profiler, and recording is paused until that one has gone. All of it needs the GIL.
#pragma once

#include <Python.h>

namespace stepscope::python {

struct CallListener {
  bool (*is_watched)(PyObject* code);
  void (*on_start)(PyObject* code);
  void (*on_end)(PyObject* code, PyObject* result);  // Null if it raised.
};

// For the threads that exist. These do nothing on later versions.
void enable_profile_hook(const CallListener& listener);
void disable_profile_hook();

// For a new thread, from the profile function that `threading` gave it.
void hook_new_thread();

}  // namespace stepscope::python
