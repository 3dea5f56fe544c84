#include "capture/python/native/training_loop.h"

#include <algorithm>
#include <array>

#include "capture/python/native/compilations.h"
#include "capture/python/native/frames.h"
#include "capture/python/native/module_tree.h"

namespace stepscope::python {
namespace {

Ref self_argument() {
  static const Name self("self");
  return local_variable(self);
}

Ref optimizer_argument() {
  static const Name optimizer("optimizer");
  return local_variable(optimizer);
}

Ref positional_arguments() {
  static const Name args("args");
  return local_variable(args);
}

PyObject* keyword_argument(const Name& name) {
  static const Name kwargs("kwargs");
  return item(local_variable(kwargs).get(), name.get());
}

bool is_given(PyObject* value) { return value != nullptr && value != Py_None; }

// Nothing if the scaler's flags are on a device.
std::optional<bool> scaler_found_non_finite(PyObject* scaler, PyObject* optimizer) {
  static const Name states("_per_optimizer_states");
  static const Name found_by_device("found_inf_per_device");
  PyObject* state = item(own_attribute(scaler, states), Ref(PyLong_FromVoidPtr(optimizer)).get());
  std::optional<bool> found = false;
  for_each_item(item(state, found_by_device.get()), [&](PyObject* /*device*/, PyObject* flag) {
    const auto value = host_scalar(flag);
    if (found != true && value != 0.0) found = value ? std::optional(true) : std::nullopt;
  });
  return found;
}

// Not with backward(inputs=[image]), as in adversarial training.
bool accumulates_into_parameters() {
  static const Name accumulate("accumulate_grad");
  constexpr Py_ssize_t kInputsPosition = 3;
  if (keyword_argument(accumulate) != Py_True) return false;
  const Ref arguments = positional_arguments();
  PyObject* inputs = element(arguments.get(), kInputsPosition);
  for (Py_ssize_t i = 0; i < length(inputs); ++i) {
    if (inherits_from(element(inputs, i), "Parameter")) return true;
  }
  return length(inputs) == 0;
}

void start_function() {
  static const Name cls("cls");
  const Ref function = local_variable(cls);
  const bool is_class = function && PyType_Check(function.get());
  ss_function_begin(is_class ? reinterpret_cast<PyTypeObject*>(function.get())->tp_name : "");
}

void end_function(PyObject* result) {
  std::vector<const ss_tensor*> outputs;
  if (const ss_tensor* only = tensor_of(result)) outputs.push_back(only);
  for (Py_ssize_t i = 0; i < length(result); ++i) outputs.push_back(tensor_of(element(result, i)));
  ss_function_end(outputs.data(), outputs.size(), result == nullptr);
}

void note_default_group(Distributed& distributed) {
  static const Name group_name("pg");
  const Ref group = local_variable(group_name);
  if (!is_given(group.get())) return;
  const auto rank = integer_of(Ref(PyObject_CallMethod(group.get(), "rank", nullptr)).get());
  const auto size = integer_of(Ref(PyObject_CallMethod(group.get(), "size", nullptr)).get());
  if (rank && size) distributed.join(*rank, *size);
}

}  // namespace

std::optional<Watched> watched_from_name(std::string_view name) {
  constexpr std::array<std::string_view, 18> kNames{
      "module_call",   "module_init", "function_apply", "backward",     "optimizer_init", "optimizer_step",
      "zero_grad",     "loader_next", "loader_worker",  "scaler_scale", "scaler_unscale", "scaler_step",
      "default_group", "clip_norm",   "clip_with_norm", "clip_value",   "group_tensors",  "compilation"};
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Watched>(found - kNames.begin());
}

std::vector<TrainingLoop::OpenCall>& TrainingLoop::open_calls() {
  thread_local std::pair<std::uint64_t, std::vector<OpenCall>> of_thread;
  auto& [loop, calls] = of_thread;
  if (std::exchange(loop, number_) != number_) calls.clear();
  return calls;
}

void TrainingLoop::note_constructed(PyObject* module) {
  models.note_constructed(module);
  distributed.note_constructed(module);
}

const ss_slot* TrainingLoop::list_slots(void* loop, std::size_t* count) {
  auto& self = *static_cast<TrainingLoop*>(loop);
  self.slots_.clear();
  self.models.list_slots(self.slots_);
  self.distributed.restore_sharded(self.slots_);
  self.optimizers.list_slots(self.slots_);
  *count = self.slots_.size();
  return self.slots_.data();
}

// Most calls are of a module inside another, and a light step only counts them.
void TrainingLoop::on_start(Watched function) {
  std::vector<OpenCall>& open = open_calls();
  const bool is_inner = function == Watched::ModuleCall && !open.empty() && open.back().function == function;
  if (!is_inner || ss_detailed()) return start_call(function, open);
  ++open.back().ignored_calls;
}

void TrainingLoop::on_end(Watched function, PyObject* result) {
  std::vector<OpenCall>& open = open_calls();
  if (open.empty() || open.back().function != function) return;  // It began before the recording did.
  if (open.back().ignored_calls == 0) return end_call(function, result, open);
  --open.back().ignored_calls;
}

[[gnu::noinline]] void TrainingLoop::start_call(Watched function, std::vector<OpenCall>& open) {
  OpenCall call;
  switch (function) {
    case Watched::ModuleCall:
      call = start_module(open);
      break;
    case Watched::ModuleInit:
      if (const Ref module = self_argument()) note_constructed(module.get());
      break;
    case Watched::FunctionApply:
      start_function();
      break;
    case Watched::Backward:
      call = start_backward();
      break;
    case Watched::OptimizerStep:
      call = start_optimizer();
      break;
    case Watched::ZeroGrad:
      ss_zero_grad();
      break;
    case Watched::LoaderNext:
      call.began_phase = ss_data_begin();
      break;
    case Watched::LoaderWorker:
      ss_set_loader_worker();
      ss_stop();
      break;
    case Watched::ScalerStep:
      call.optimizer_entries = optimizer_entries_;
      break;
    case Watched::DefaultGroup:
      note_default_group(distributed);
      break;
    case Watched::ClipNorm:
    case Watched::ClipWithNorm:
    case Watched::GroupTensors:
      if (!ss_paused()) call = start_clipping(function, open.empty() ? OpenCall{} : open.back());
      break;
    case Watched::Compilation:
      call.began_phase = start_compilation();
      break;
    default:
      break;
  }
  call.function = function;
  open.push_back(call);
}

[[gnu::noinline]] void TrainingLoop::end_call(Watched function, PyObject* result,
                                              std::vector<OpenCall>& open) {
  const bool threw = result == nullptr;
  const OpenCall call = open.back();
  open.pop_back();
  switch (function) {
    case Watched::ModuleCall:
      end_module(call, result);
      break;
    case Watched::FunctionApply:
      end_function(result);
      break;
    case Watched::Backward:
      if (call.began_phase) ss_backward_end(threw);
      break;
    case Watched::OptimizerInit:
      if (const Ref optimizer = threw ? Ref() : self_argument()) optimizers.identify(optimizer.get());
      may_have_unowned_parameters_ = true;
      break;
    case Watched::OptimizerStep:
      end_optimizer(call);
      break;
    case Watched::LoaderNext:
      if (call.began_phase) ss_data_end();
      break;
    case Watched::ScalerScale:
    case Watched::ScalerUnscale:
    case Watched::ScalerStep:
      if (!threw) end_scaler_call(call, result);
      break;
    case Watched::Compilation:
      if (call.began_phase) end_compilation();
      break;
    default:
      break;
  }
}

TrainingLoop::OpenCall TrainingLoop::start_module(const std::vector<OpenCall>& open) {
  const bool nested = !open.empty() && open.back().function == Watched::ModuleCall;
  if ((nested && !ss_detailed()) || torch_.is_tracing()) return {};
  // A forward pass may be what shows that a step has ended, and with it a pause.
  const bool was_paused = ss_paused();
  const bool began_in_pause = was_paused && ss_forward_begin(0);
  if (was_paused && ss_paused()) return {.began_phase = began_in_pause};
  const Ref called = self_argument();
  if (!called) return {.began_phase = began_in_pause};
  PyObject* module = unwrapped(called.get());
  OpenCall call{.is_wrapper = module != called.get(), .id = models.identify(module)};
  if (nested && open.back().is_wrapper && open.back().id == call.id) return call;  // Counted already.
  call.began_phase = began_in_pause || (!nested && ss_forward_begin(call.id));
  call.span = ss_module_begin(call.id);
  return call;
}

void TrainingLoop::end_module(const OpenCall& call, PyObject* result) {
  ss_module_end(call.span, result == nullptr);
  if (call.span.recording != 0) {
    if (const ss_tensor* only = tensor_of(result)) ss_module_output(call.span, call.id, only);
    for (Py_ssize_t i = 0; i < length(result); ++i) {
      if (const ss_tensor* output = tensor_of(element(result, i)))
        ss_module_output(call.span, call.id, output);
    }
  }
  if (call.began_phase) ss_forward_end();
}

// A clipping function may be given a generator, so its gradients are taken from where it groups them.
TrainingLoop::OpenCall TrainingLoop::start_clipping(Watched function, const OpenCall& caller) {
  static const Name norm_type("norm_type");
  static const Name total_norm("total_norm");
  static const Name lists("tensorlistlist");
  if (function == Watched::ClipNorm) {
    const Ref order = local_variable(norm_type);
    const bool is_number = order && (PyFloat_CheckExact(order.get()) || PyLong_CheckExact(order.get()));
    const bool by_l2_norm = is_number && PyFloat_AsDouble(order.get()) == 2;
    PyErr_Clear();
    return {.by_l2_norm = by_l2_norm};
  }
  if (function == Watched::ClipWithNorm) {
    return {.l2_norm = caller.by_l2_norm ? tensor_of(local_variable(total_norm).get()) : nullptr};
  }
  const bool clips = caller.function == Watched::ClipWithNorm || caller.function == Watched::ClipValue;
  if (!clips || torch_.is_tracing()) return {};
  const Ref grouped = local_variable(lists);
  PyObject* listed = element(grouped.get(), 0);
  std::vector<const ss_tensor*> gradients;
  for (Py_ssize_t i = 0; i < length(listed); ++i) {
    if (const ss_tensor* gradient = tensor_of(element(listed, i))) gradients.push_back(gradient);
  }
  ss_clipping(gradients.data(), gradients.size(), caller.l2_norm);
  return {};
}

// A model that only runs inside a compiled function, or through forward(), is never seen being called.
void TrainingLoop::find_models_of_unowned_parameters() {
  if (!std::exchange(may_have_unowned_parameters_, false)) return;
  std::size_t count = 0;
  list_slots(this, &count);
  std::unordered_set<const void*> unowned;
  for (const ss_slot& slot : slots_) {
    if (slot.role == SS_OPTIMIZED) unowned.insert(slot.handle);
  }
  for (const ss_slot& slot : slots_) {
    if (slot.role != SS_OPTIMIZED) unowned.erase(slot.handle);
  }
  if (count == 0 || !unowned.empty()) models.adopt_owners_of(unowned);
}

TrainingLoop::OpenCall TrainingLoop::start_backward() {
  static const Name outputs_name("t_outputs");
  if (torch_.is_tracing()) return {};
  find_models_of_unowned_parameters();
  const Ref outputs = local_variable(outputs_name);
  std::vector<const ss_tensor*> roots;
  for (Py_ssize_t i = 0; i < length(outputs.get()); ++i) {
    if (const ss_tensor* root = tensor_of(element(outputs.get(), i))) roots.push_back(root);
  }
  const ss_backward backward{roots.data(), roots.size(), accumulates_into_parameters()};
  const bool began = ss_backward_begin(&backward);
  if (began && !ss_paused()) optimizers.send_those_never_seen_stepping();
  return {.began_phase = began};
}

TrainingLoop::OpenCall TrainingLoop::start_optimizer() {
  static const Name closure("closure");
  static const Name grad_scale("grad_scale");
  static const Name found_inf("found_inf");
  const Ref arguments = positional_arguments();
  PyObject* optimizer = element(arguments.get(), 0);
  if (optimizer == nullptr || torch_.is_tracing()) return {};

  ++optimizer_entries_;
  const std::uint32_t id = optimizers.identify(optimizer);
  optimizers.note_stepped(id);
  find_models_of_unowned_parameters();
  std::vector<ss_slot> own_slots;
  if (torch_.in_backward()) Optimizers::add_slots(id, optimizer, own_slots);
  const ss_optimizer_step step{
      .optimizer = id,
      .has_closure = is_given(element(arguments.get(), 1)) || is_given(keyword_argument(closure)),
      .slots = own_slots.data(),
      .slot_count = own_slots.size(),
      .loss_scale = tensor_of(own_attribute(optimizer, grad_scale)),
      .found_non_finite = tensor_of(own_attribute(optimizer, found_inf))};
  const bool began = ss_optimizer_begin(&step);
  if (!ss_paused()) optimizers.send_hyperparameters(id, optimizer);
  return {.began_phase = began, .id = id};
}

void TrainingLoop::end_optimizer(const OpenCall& call) {
  if (const Ref optimizer = call.id != 0 && !ss_paused() ? self_argument() : Ref())
    Optimizers::send_state(call.id, optimizer.get());
  if (call.began_phase) ss_optimizer_end();
}

void TrainingLoop::end_scaler_call(const OpenCall& call, PyObject* result) {
  static const Name enabled("_enabled");
  static const Name scale("_scale");
  const Ref scaler = self_argument();
  if (own_attribute(scaler.get(), enabled) != Py_True) return;
  if (call.function == Watched::ScalerScale) {
    return ss_loss_scaled(tensor_of(own_attribute(scaler.get(), scale)), tensor_of(result));
  }
  const Ref optimizer = optimizer_argument();
  if (!optimizer) return;
  if (call.function == Watched::ScalerUnscale) {
    ss_unscaled(optimizers.identify(optimizer.get()),
                scaler_found_non_finite(scaler.get(), optimizer.get()) == true);
  } else if (call.optimizer_entries == optimizer_entries_ &&
             scaler_found_non_finite(scaler.get(), optimizer.get()) != false) {
    // No step was seen, and not merely because it is compiled.
    ss_optimizer_skipped(optimizers.identify(optimizer.get()));
  }
}

}  // namespace stepscope::python
