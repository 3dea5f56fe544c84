// Only this thread changes its own frames, and it is waiting in a call, so they can be read without the GIL
// as long as no reference count is touched. The public API cannot do that; the interpreter's structs can.
#define Py_BUILD_CORE
#include "capture/python/native/source_line.h"
#include <Python.h>

#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "capture/recorder/abi.h"

namespace stepscope::python {
namespace {

bool enabled = false;

std::vector<std::string>& library_folders() {
  static auto* const folders = new std::vector<std::string>;
  return *folders;
}

#if PY_VERSION_HEX < 0x030D0000
_PyInterpreterFrame* top_frame(const PyThreadState& thread) { return thread.cframe->current_frame; }
PyCodeObject* code_of(_PyInterpreterFrame* frame) { return frame->f_code; }
#else
_PyInterpreterFrame* top_frame(const PyThreadState& thread) { return thread.current_frame; }
PyCodeObject* code_of(_PyInterpreterFrame* frame) { return _PyFrame_GetCode(frame); }
#endif

// PyUnicode_AsUTF8 may allocate.
std::string utf8_of(PyObject* string) {
  std::string text;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(string); ++i) {
    const Py_UCS4 point = PyUnicode_READ_CHAR(string, i);
    int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    constexpr std::array<Py_UCS4, 4> kLeadBits{0x00, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(kLeadBits[trailing] | (point >> (6 * trailing)));
    while (trailing-- > 0) text += static_cast<char>(0x80 | ((point >> (6 * trailing)) & 0x3F));
  }
  return text;
}

std::uint32_t user_line(PyCodeObject* code, int instruction) {
  const std::string path = utf8_of(code->co_filename);
  const bool generated = path.starts_with('<') && path != "<string>" && path != "<stdin>";
  const auto holds_path = [&](const std::string& folder) { return path.starts_with(folder); };
  if (generated || std::ranges::any_of(library_folders(), holds_path)) return 0;
  const int line = PyCode_Addr2Line(code, instruction * static_cast<int>(sizeof(_Py_CODEUNIT)));
  return line > 0 ? ss_intern((path + ":" + std::to_string(line)).c_str()) : 0;
}

// A code object's address can be reused, so every one that is freed makes the caches stale.
std::atomic<std::uint64_t> freed_code_count{0};

#if PY_VERSION_HEX < 0x030C0000
// This version has no code watchers.
bool count_freed_code() {
  static const destructor free_code = PyCode_Type.tp_dealloc;
  PyCode_Type.tp_dealloc = [](PyObject* code) {
    ++freed_code_count;
    free_code(code);
  };
  return true;
}
#else
bool count_freed_code() {
  return PyCode_AddWatcher([](PyCodeEvent event, PyCodeObject* /*code*/) {
           if (event == PY_CODE_EVENT_DESTROY) ++freed_code_count;
           return 0;
         }) >= 0;
}
#endif

struct Position {
  std::uint64_t recording = 0;
  std::uint64_t freed_code = 0;
  const PyCodeObject* code = nullptr;
  int instruction = 0;
  bool operator==(const Position&) const = default;
};

struct CachedLine {
  Position position;
  std::uint32_t line = 0;
};

constexpr std::size_t kCacheSize = 2039;

}  // namespace

void enable_source_lines(std::vector<std::string> folders) {
  if (enabled) return;
  library_folders() = std::move(folders);
  enabled = count_freed_code();
  PyErr_Clear();
}

std::uint32_t current_source_line() {
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (thread == nullptr || !enabled) return 0;
  thread_local const auto cache = std::make_unique<std::array<CachedLine, kCacheSize>>();
  const std::uint64_t recording = ss_recording();
  for (_PyInterpreterFrame* frame = top_frame(*thread); frame != nullptr; frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
    PyCodeObject* code = code_of(frame);
    const Position position{recording, freed_code_count, code, _PyInterpreterFrame_LASTI(frame)};
    CachedLine& cached =
        (*cache)[(reinterpret_cast<std::uintptr_t>(code) + position.instruction) % kCacheSize];
    if (cached.position != position) cached = {position, user_line(code, position.instruction)};
    if (cached.line != 0) return cached.line;
  }
  return 0;
}

}  // namespace stepscope::python
