// Tells the core what the training loop is doing, from the starts and ends of a few of torch's functions.
// Needs the GIL. One for each recording.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "capture/python/native/distributed.h"
#include "capture/python/native/models.h"
#include "capture/python/native/optimizers.h"

namespace stepscope::python {

// Which functions these are is in stepscope/_monitoring.py.
enum class Watched : std::uint8_t {
  ModuleCall,
  ModuleInit,
  FunctionApply,
  Backward,
  OptimizerInit,
  OptimizerStep,
  ZeroGrad,
  LoaderNext,
  LoaderWorker,
  ScalerScale,
  ScalerUnscale,
  ScalerStep,
  DefaultGroup,
  ClipNorm,
  ClipWithNorm,
  ClipValue,
  GroupTensors,
  Compilation,
};

std::optional<Watched> watched_from_name(std::string_view name);

class TrainingLoop {
 public:
  explicit TrainingLoop(const ss_torch& torch) : distributed(torch), torch_(torch) {}

  // Called with that function's frame on top.
  void on_start(Watched function);
  void on_end(Watched function, PyObject* result);  // Null if it raised.

  void note_constructed(PyObject* module);
  static const ss_slot* list_slots(void* loop, std::size_t* count);

  Models models;
  Optimizers optimizers;
  Distributed distributed;

 private:
  struct OpenCall {
    Watched function{};
    bool began_phase = false;
    bool is_wrapper = false;
    std::uint32_t ignored_calls = 0;  // Of modules, open inside this one in a light step.
    std::uint32_t id = 0;             // Of the module or optimizer.
    ss_span span{};
    std::uint64_t optimizer_entries = 0;
    bool by_l2_norm = false;
    const ss_tensor* l2_norm = nullptr;
  };

  std::vector<OpenCall>& open_calls();
  void start_call(Watched function, std::vector<OpenCall>& open);
  void end_call(Watched function, PyObject* result, std::vector<OpenCall>& open);
  OpenCall start_module(const std::vector<OpenCall>& open);
  OpenCall start_backward();
  OpenCall start_optimizer();
  OpenCall start_clipping(Watched function, const OpenCall& caller);
  static void end_module(const OpenCall& call, PyObject* result);
  void end_optimizer(const OpenCall& call);
  void end_scaler_call(const OpenCall& call, PyObject* result);
  void find_models_of_unowned_parameters();

  static inline std::uint64_t last_number_ = 0;
  const ss_torch& torch_;
  const std::uint64_t number_ = ++last_number_;
  std::vector<ss_slot> slots_;
  std::uint64_t optimizer_entries_ = 0;
  bool may_have_unowned_parameters_ = true;
};

}  // namespace stepscope::python
