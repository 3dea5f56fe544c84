// Records a libtorch program for as long as a Capture lives. Link the CMake target Stepscope::capture.
//
//   stepscope::Capture capture;
//   capture.watch(*model, optimizer);
//   for (auto& batch : *loader) { ...; loss.backward(); optimizer.step(); capture.step(); }
//
// That records operators, backward nodes, steps and gradients. The C++ front end does not announce module
// calls, the loss or optimizer steps, so those appear where you use call(), backward() and optimize().
// Use a Capture from one thread; span(), log() and call() may be used from any.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <stepscope/watched.h>
#include <torch/version.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "capture/recorder/abi_gpu.h"
#include "capture/torch/shim.h"

namespace stepscope {

enum class DetailLevel : bool { Auto, All };

// Under `stepscope run`, its options take the place of these.
struct CaptureOptions {
  std::string path;  // Must not exist. Empty for a new name in the working folder.
  DetailLevel detail = DetailLevel::Auto;
  std::string listen;  // "ipc://PATH". Empty for a private address.
  bool watch_nan = false;
  std::vector<std::string> snapshot;  // Patterns of parameter paths.
  std::int64_t snapshot_every = 0;    // In steps; 0 for the default.
  std::string max_size;               // "500MB". Empty for the default.
};

// A named range on the timeline, until it goes out of scope.
class ScopedSpan {
 public:
  explicit ScopedSpan(const std::string& name) : range_(ss_shim_range_begin(name.c_str())) {}
  ~ScopedSpan() { ss_shim_range_end(range_); }
  ScopedSpan(const ScopedSpan&) = delete;
  ScopedSpan& operator=(const ScopedSpan&) = delete;

 private:
  void* range_;  // In the shim, since torch's type for it changes with NDEBUG.
};

class Capture {
 public:
  // Throws std::runtime_error if the capture exists already or cannot be written. Nothing later throws.
  explicit Capture(const CaptureOptions& options = {}) { start(options); }
  explicit Capture(std::string path, DetailLevel detail = DetailLevel::Auto)
      : Capture(CaptureOptions{std::move(path), detail, {}}) {}
  ~Capture() { stop(); }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  // The constructor calls this; call it yourself only after stop().
  void start(const CaptureOptions& options = {}) {
    const ss_torch* shim = ss_shim_connect(TORCH_VERSION);
    if (shim == nullptr) {
      const std::string built_for = ss_shim_torch_version();
      ss_warn(("not recording: built for torch " + built_for + ", not " TORCH_VERSION "; rebuild Stepscope")
                  .c_str());
      return;
    }
    std::string patterns;
    for (const std::string& pattern : options.snapshot) patterns += pattern + '\n';
    const ss_options settings{options.path.c_str(),
                              options.listen.c_str(),
                              options.detail == DetailLevel::All,
                              shim,
                              {&watched_, detail::Watched::list_slots, nullptr},
                              options.watch_nan,
                              patterns.c_str(),
                              options.snapshot_every,
                              options.max_size.c_str()};
    if (const char* error = ss_start(&settings)) throw std::runtime_error(std::string("stepscope: ") + error);
    started_ = true;
    ss_shim_observe_backward(true);
  }

  void stop() {
    if (!std::exchange(started_, false)) return;
    ss_shim_observe_backward(false);
    ss_stop();
    watched_ = {};
  }

  std::string path() const { return text_or_empty(ss_capture_path()); }
  std::string address() const { return text_or_empty(ss_address()); }

  // Notes the submodules, parameters and buffers that the model has now. It may be freed at any time.
  void watch(const torch::nn::Module& model, std::string name = {}) {
    watched_.add(model, std::move(name));
    ss_slots_changed();
  }

  // step() reads the optimizer, so forget() one that is destroyed before the last step().
  void watch(const torch::optim::Optimizer& optimizer) {
    watched_.add(optimizer);
    ss_slots_changed();
  }
  void forget(const torch::optim::Optimizer& optimizer) { watched_.remove(optimizer); }

  void watch(const torch::nn::Module& model, const torch::optim::Optimizer& optimizer,
             std::string name = {}) {
    watch(model, std::move(name));
    watch(optimizer);
  }

  // Ends a step. Without any call to it, steps are inferred as for a Python script.
  void step() {
    const auto optimizers = watched_.optimizers();
    for (const auto* optimizer : optimizers) watched_.send_state(*optimizer);
    ss_step();
    for (const auto* optimizer : optimizers) watched_.add(*optimizer);
  }

  // Records nothing until resume(). Steps that end meanwhile are counted, but get no numbers.
  static void pause() { ss_pause(); }
  static void resume() { ss_resume(); }

  [[nodiscard]] static ScopedSpan span(const std::string& name) { return ScopedSpan(name); }
  static void log(const std::string& name, double value) { ss_log(name.c_str(), value); }

  // Call this before using torch's own profiler, since CUPTI serves only one. Kernels are recorded no more.
  static void hand_over_gpu() { ss_hand_over_gpu("the program gave CUPTI to another profiler"); }

  // module.forward(arguments...), with its time and operators put down to that watched module.
  template <typename Module, typename... Arguments>
  auto call(Module& module, Arguments&&... arguments) const {
    const std::uint32_t id = watched_.id_of(module);
    const bool began_phase = ss_forward_begin(id);
    const ss_span span = id != 0 ? ss_module_begin(id) : ss_span{};
    const auto end = c10::make_scope_exit([&, exceptions = std::uncaught_exceptions()] {
      ss_module_end(span, std::uncaught_exceptions() > exceptions);
      if (began_phase) ss_forward_end();
    });
    return module.forward(std::forward<Arguments>(arguments)...);
  }

  // loss.backward(), recording the loss.
  static void backward(const at::Tensor& loss) {
    const ss_tensor* root = detail::as_tensor(loss);
    const ss_backward pass{&root, 1, true};
    const auto end =
        c10::make_scope_exit([began = ss_backward_begin(&pass), exceptions = std::uncaught_exceptions()] {
          if (began) ss_backward_end(std::uncaught_exceptions() > exceptions);
        });
    loss.backward();
  }

  // optimizer.step(), as the optimizer phase. Gradients are then read after clipping.
  void optimize(torch::optim::Optimizer& optimizer) {
    const ss_optimizer_step step{watched_.add(optimizer), false, nullptr, 0, nullptr, nullptr};
    const auto end = c10::make_scope_exit([began = ss_optimizer_begin(&step)] {
      if (began) ss_optimizer_end();
    });
    optimizer.step();
    watched_.send_state(optimizer);
  }

 private:
  static std::string text_or_empty(const char* text) { return text ? text : ""; }

  detail::Watched watched_;
  bool started_ = false;
};

}  // namespace stepscope
