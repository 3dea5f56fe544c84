// The functions of stepscope._native; _native.pyi describes them.
#include <Python.h>

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "capture/python/native/module_tree.h"
#include "capture/python/native/profile_hook.h"
#include "capture/python/native/source_line.h"
#include "capture/python/native/training_loop.h"
#include "capture/recorder/abi_gpu.h"
#include "capture/torch/shim.h"

namespace stepscope::python {
namespace {

// Never destroyed: the interpreter is gone by the time static destructors run.
struct State {
  const ss_torch* torch = nullptr;
  std::vector<std::pair<PyObject*, Watched>> functions;  // By code object.
  std::unique_ptr<TrainingLoop> loop;
  pid_t process = 0;  // That began to record.
};
State& state = *new State;

TrainingLoop* recording_loop() { return ss_recording() != 0 ? state.loop.get() : nullptr; }

// No C++ exception may cross into the interpreter, and no Python one into the user's code.
template <typename Function>
PyObject* with_loop(Function function) {
  try {
    if (TrainingLoop* loop = recording_loop()) function(*loop);
  } catch (const std::exception& error) {
    ss_warn((std::string("some modules or steps may be missing: ") + error.what()).c_str());
  }
  Py_RETURN_NONE;
}

template <typename Function>
PyObject* on_event(PyObject* const* arguments, Py_ssize_t count, Function function) {
  for (const auto& [code, watched] : state.functions) {
    if (count > 0 && code == arguments[0])
      return with_loop([&, which = watched](TrainingLoop& loop) { function(loop, which); });
  }
  Py_RETURN_NONE;
}

void warn_if_forked_child_trains(PyObject* code) {
  if (std::ranges::count(state.functions, std::pair(code, Watched::Backward)) > 0 &&
      getpid() != state.process) {
    ss_warn("a forked process is training and is not recorded; start it with the 'spawn' method instead");
  }
}

PyObject* on_start(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  if (ss_recording() == 0 && count > 0) warn_if_forked_child_trains(arguments[0]);
  return on_event(arguments, count, [](TrainingLoop& loop, Watched watched) { loop.on_start(watched); });
}

template <bool kThrew>
PyObject* on_end(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  PyObject* result = kThrew || count < 3 ? nullptr : arguments[2];
  return on_event(arguments, count,
                  [&](TrainingLoop& loop, Watched watched) { loop.on_end(watched, result); });
}

constexpr CallListener kProfileListener{
    .is_watched =
        [](PyObject* code) {
          return std::ranges::any_of(state.functions, [&](const auto& each) { return each.first == code; });
        },
    .on_start =
        [](PyObject* code) {
          Py_DECREF(on_start(nullptr, &code, 1));
          // The hook slows all Python code, and a worker records nothing.
          if (std::ranges::count(state.functions, std::pair(code, Watched::LoaderWorker)) > 0)
            disable_profile_hook();
        },
    .on_end =
        [](PyObject* code, PyObject* result) {
          Py_DECREF(
              on_event(&code, 1, [&](TrainingLoop& loop, Watched watched) { loop.on_end(watched, result); }));
        }};

PyObject* set_profile_hook(PyObject* /*module*/, PyObject* on) {
  if (on == Py_True) {
    enable_profile_hook(kProfileListener);
  } else {
    disable_profile_hook();
  }
  Py_RETURN_NONE;
}

PyObject* hook_thread(PyObject* /*module*/, PyObject* /*unused*/) {
  hook_new_thread();
  Py_RETURN_NONE;
}

PyObject* connect(PyObject* /*module*/, PyObject* arguments) {
  const char* shim_path = nullptr;
  const char* torch_version = nullptr;
  PyObject* tensor_type = nullptr;
  PyObject* example = nullptr;
  PyObject* example_impl = nullptr;
  PyObject* folders = nullptr;
  if (!PyArg_ParseTuple(arguments, "ssOOO!O!", &shim_path, &torch_version, &tensor_type, &example,
                        &PyLong_Type, &example_impl, &PyList_Type, &folders)) {
    return nullptr;
  }
  if (!learn_tensor_layout(tensor_type, example, PyLong_AsVoidPtr(example_impl))) {
    return PyErr_Format(PyExc_ImportError, "this torch lays out its tensor objects in an unknown way");
  }
  void* shim = dlopen(shim_path, RTLD_NOW | RTLD_LOCAL);
  void* entry = shim ? dlsym(shim, "ss_shim_connect") : nullptr;
  if (entry == nullptr) return PyErr_Format(PyExc_ImportError, "%s", dlerror());
  state.torch = reinterpret_cast<decltype(&ss_shim_connect)>(entry)(torch_version);
  if (state.torch == nullptr) return PyErr_Format(PyExc_ImportError, "%s is not for this torch", shim_path);
  find_tensor_objects_with(
      reinterpret_cast<decltype(&ss_shim_python_object)>(dlsym(shim, "ss_shim_python_object")));

  std::vector<std::string> library_folders;
  for (Py_ssize_t i = 0; i < length(folders); ++i) {
    if (const char* folder = text_of(element(folders, i))) library_folders.emplace_back(folder);
  }
  enable_source_lines(std::move(library_folders));
  Py_RETURN_NONE;
}

PyObject* watch_function(PyObject* /*module*/, PyObject* arguments) {
  PyObject* code = nullptr;
  const char* name = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!s", &PyCode_Type, &code, &name)) return nullptr;
  const auto watched = watched_from_name(name);
  if (!watched) return PyErr_Format(PyExc_ValueError, "no watched function is called %s", name);
  state.functions.emplace_back(Py_NewRef(code), *watched);
  Py_RETURN_NONE;
}

PyObject* start(PyObject* /*module*/, PyObject* arguments) {
  const char* path = nullptr;
  const char* address = nullptr;
  int detail_all = 0;
  int watch_nan = 0;
  const char* patterns = nullptr;
  long long every = 0;
  const char* max_size = nullptr;
  if (!PyArg_ParseTuple(arguments, "yyppsLs", &path, &address, &detail_all, &watch_nan, &patterns, &every,
                        &max_size))
    return nullptr;
  if (state.torch == nullptr) return PyErr_Format(PyExc_RuntimeError, "connect() must come before start()");
  auto loop = std::make_unique<TrainingLoop>(*state.torch);
  const ss_options options{path,
                           address,
                           detail_all != 0,
                           state.torch,
                           {loop.get(), TrainingLoop::list_slots, current_source_line},
                           watch_nan != 0,
                           patterns,
                           every,
                           max_size};
  if (const char* error = ss_start(&options)) return PyErr_Format(PyExc_RuntimeError, "%s", error);
  state.loop = std::move(loop);
  state.process = getpid();
  return Py_BuildValue("yy", ss_capture_path(), ss_address());
}

PyObject* stop(PyObject* /*module*/, PyObject* /*unused*/) {
  ss_stop();
  state.loop.reset();
  Py_RETURN_NONE;
}

PyObject* note_interrupt(PyObject* /*module*/, PyObject* /*unused*/) {
  ss_note_interrupt();
  Py_RETURN_NONE;
}

PyObject* hand_over_gpu(PyObject* /*module*/, PyObject* arguments) {
  const char* reason = nullptr;
  if (!PyArg_ParseTuple(arguments, "s", &reason)) return nullptr;
  ss_hand_over_gpu(reason);
  Py_RETURN_NONE;
}

PyObject* is_recording(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(ss_recording() != 0);
}

PyObject* join_job(PyObject* /*module*/, PyObject* arguments) {
  int rank = 0;
  int world_size = 0;
  if (!PyArg_ParseTuple(arguments, "ii", &rank, &world_size)) return nullptr;
  return with_loop([&](TrainingLoop& loop) { loop.distributed.join(rank, world_size); });
}

PyObject* add_existing(PyObject* /*module*/, PyObject* arguments) {
  PyObject* modules = nullptr;
  PyObject* optimizers = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &modules, &optimizers)) return nullptr;
  return with_loop([&](TrainingLoop& loop) {
    for (Py_ssize_t i = 0; i < length(modules); ++i) loop.note_constructed(element(modules, i));
    for (Py_ssize_t i = 0; i < length(optimizers); ++i) loop.optimizers.identify(element(optimizers, i));
  });
}

PyObject* watch(PyObject* /*module*/, PyObject* arguments) {
  PyObject* model = nullptr;
  PyObject* optimizer = nullptr;
  const char* name = nullptr;
  if (!PyArg_ParseTuple(arguments, "OOs", &model, &optimizer, &name)) return nullptr;
  return with_loop([&](TrainingLoop& loop) {
    if (model != Py_None) loop.models.name(unwrapped(model), name);
    if (optimizer != Py_None) loop.optimizers.name(optimizer, name);
    ss_slots_changed();
  });
}

PyObject* step(PyObject* /*module*/, PyObject* /*unused*/) {
  ss_step();
  Py_RETURN_NONE;
}

PyObject* pause_recording(PyObject* /*module*/, PyObject* /*unused*/) {
  ss_pause();
  Py_RETURN_NONE;
}

PyObject* resume_recording(PyObject* /*module*/, PyObject* /*unused*/) {
  ss_resume();
  Py_RETURN_NONE;
}

PyObject* log(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  double value = 0;
  if (!PyArg_ParseTuple(arguments, "sd", &name, &value)) return nullptr;
  ss_log(name, value);
  Py_RETURN_NONE;
}

PyObject* read_scalar(PyObject* /*module*/, PyObject* tensor) {
  const auto value = host_scalar(tensor);
  return value ? PyFloat_FromDouble(*value) : Py_NewRef(Py_None);
}

template <typename Function>
PyMethodDef fast(const char* name, Function* function) {
  // NOLINTNEXTLINE(bugprone-casting-through-void): the C API stores every calling convention as one type.
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)), METH_FASTCALL, nullptr};
}

PyMethodDef methods[] = {fast("on_start", on_start),
                         fast("on_return", on_end<false>),
                         fast("on_unwind", on_end<true>),
                         {"set_profile_hook", set_profile_hook, METH_O, nullptr},
                         {"hook_new_thread", hook_thread, METH_VARARGS, nullptr},
                         {"connect", connect, METH_VARARGS, nullptr},
                         {"watch_function", watch_function, METH_VARARGS, nullptr},
                         {"start", start, METH_VARARGS, nullptr},
                         {"stop", stop, METH_NOARGS, nullptr},
                         {"note_interrupt", note_interrupt, METH_NOARGS, nullptr},
                         {"hand_over_gpu", hand_over_gpu, METH_VARARGS, nullptr},
                         {"is_recording", is_recording, METH_NOARGS, nullptr},
                         {"join_job", join_job, METH_VARARGS, nullptr},
                         {"add_existing", add_existing, METH_VARARGS, nullptr},
                         {"watch", watch, METH_VARARGS, nullptr},
                         {"step", step, METH_NOARGS, nullptr},
                         {"pause", pause_recording, METH_NOARGS, nullptr},
                         {"resume", resume_recording, METH_NOARGS, nullptr},
                         {"log", log, METH_VARARGS, nullptr},
                         {"read_scalar", read_scalar, METH_O, nullptr},
                         {}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "stepscope._native", nullptr, -1, methods};

}  // namespace
}  // namespace stepscope::python

PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&stepscope::python::definition); }
