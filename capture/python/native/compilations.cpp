#include "capture/python/native/compilations.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "capture/python/native/frames.h"
#include "capture/recorder/abi_compiler.h"

namespace stepscope::python {
namespace {

PyFrameObject* as_frame(const Ref& frame) { return reinterpret_cast<PyFrameObject*>(frame.get()); }

Ref caller_of(PyFrameObject* frame) {
  return frame ? Ref(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame))) : Ref();
}

Ref attribute(const Ref& object, const char* name) {
  return object ? Ref(PyObject_GetAttrString(object.get(), name)) : Ref();
}

std::string text_or_empty(const Ref& string) {
  const char* text = text_of(string.get());
  return text ? text : "";
}

std::string file_of(const Ref& code) { return text_or_empty(attribute(code, "co_filename")); }

// Empty where torch enters the context for something else, such as a first call that tunes its kernels.
std::string subject_of(PyFrameObject* frame) {
  static const Name code("code");
  if (frame == nullptr) return "";
  const std::string file = file_of(Ref(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame))));
  if (file.ends_with("/runtime_wrappers.py")) return "the backward pass";
  if (!file.ends_with("/convert_frame.py")) return "";
  const Ref compiled = frame_variable(frame, code);
  // Dynamo wraps what is torch's own, such as nn.Sequential, in a function whose name says nothing.
  if (file_of(compiled).ends_with("/_dynamo/external_utils.py")) return "a part of torch";
  return text_or_empty(attribute(compiled, "co_qualname"));
}

}  // namespace

bool start_compilation() {
  static const Name context("context");
  const Ref entering = caller_of(PyEval_GetFrame());  // contextlib's __enter__
  const std::string subject = subject_of(as_frame(caller_of(as_frame(entering))));
  if (subject.empty()) return false;
  const Ref earlier = attribute(attribute(local_variable(context), "compile_id"), "frame_compile_id");
  return ss_compilation_begin(subject.c_str(), std::max(0, integer_of(earlier.get()).value_or(0)));
}

void end_compilation() { ss_compilation_end(); }

}  // namespace stepscope::python
