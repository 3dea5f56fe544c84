#define Py_BUILD_CORE
#include "capture/python/native/profile_hook.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#include <opcode.h>

#include <string_view>
#include <utility>
#include <vector>

#include "capture/recorder/abi.h"

namespace stepscope::python {
namespace {

CallListener listener{};
bool is_enabled = false;
const PyThreadState* paused_for = nullptr;
thread_local bool uses_torch = false;
thread_local std::vector<PyObject*> open_codes;

// A generator is reported as called and as returning around every yield.
bool resumes(const _PyInterpreterFrame& frame) {
  return frame.owner == FRAME_OWNED_BY_GENERATOR &&
         frame.f_code->_co_firsttraceable < _PyInterpreterFrame_LASTI(&frame);
}
bool yields(const _PyInterpreterFrame& frame) { return _Py_OPCODE(*frame.prev_instr) == YIELD_VALUE; }

int on_event(PyObject* /*unused*/, PyFrameObject* frame, int event, PyObject* result) {
  if (event != PyTrace_CALL && event != PyTrace_RETURN) return 0;
  const _PyInterpreterFrame& running = *frame->f_frame;
  auto* code = reinterpret_cast<PyObject*>(running.f_code);
  if (event == PyTrace_CALL) {
    if (!listener.is_watched(code) || resumes(running)) return 0;
    uses_torch = true;
    open_codes.push_back(code);
    listener.on_start(code);
  } else if (!open_codes.empty() && open_codes.back() == code && (result == nullptr || !yields(running))) {
    open_codes.pop_back();
    listener.on_end(code, result);
  }
  return 0;
}

void replace(PyThreadState* thread, Py_tracefunc before, Py_tracefunc after) {
  if (thread->c_profilefunc == before && _PyEval_SetProfile(thread, after, nullptr) < 0) PyErr_Clear();
}

void replace_in_all_threads(Py_tracefunc before, Py_tracefunc after) {
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread != nullptr;
       thread = PyThreadState_Next(thread))
    replace(thread, before, after);
}

// Just after a profile function was set on this thread.
int check_holder(void* /*unused*/) {
  if (!is_enabled) return 0;
  const PyThreadState* thread = PyThreadState_Get();
  if (thread->c_profilefunc == nullptr || thread->c_profilefunc == on_event) {
    replace_in_all_threads(nullptr, on_event);
    if (paused_for != thread) return 0;
    paused_for = nullptr;
    ss_resume();
    return 0;
  }
  for (; !open_codes.empty(); open_codes.pop_back()) listener.on_end(open_codes.back(), Py_None);
  if (ss_recording() == 0 || ss_paused()) return 0;
  ss_warn(
      "recording is paused while another profiler runs, since Python 3.11 serves only one; 3.12 serves both");
  ss_pause();
  paused_for = thread;
  return 0;
}

int check_holder_once(PyObject* /*unused*/, PyFrameObject* /*frame*/, int /*event*/, PyObject* /*result*/) {
  PyEval_SetTrace(nullptr, nullptr);
  return check_holder(nullptr);
}

// This comes before the change. Only the main thread runs pending calls, so another borrows its trace
// function.
int on_audit_event(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (!is_enabled || std::string_view(event) != "sys.setprofile" || !uses_torch) return 0;
  if (_PyOS_IsMainThread() != 0) {
    Py_AddPendingCall(check_holder, nullptr);
  } else if (PyThreadState_Get()->c_tracefunc == nullptr) {
    PyEval_SetTrace(check_holder_once, nullptr);
  }
  return 0;
}

}  // namespace

void enable_profile_hook(const CallListener& new_listener) {
  [[maybe_unused]] static const int added = PySys_AddAuditHook(on_audit_event, nullptr);
  PyErr_Clear();
  listener = new_listener;
  is_enabled = true;
  uses_torch = true;
  open_codes.clear();
  replace_in_all_threads(nullptr, on_event);
  check_holder(nullptr);
}

void disable_profile_hook() {
  is_enabled = false;
  paused_for = nullptr;
  replace_in_all_threads(on_event, nullptr);
}

void hook_new_thread() { PyEval_SetProfile(is_enabled ? on_event : nullptr, nullptr); }

}  // namespace stepscope::python
#else
namespace stepscope::python {

void enable_profile_hook(const CallListener& /*listener*/) {}
void disable_profile_hook() {}
void hook_new_thread() {}

}  // namespace stepscope::python
#endif
