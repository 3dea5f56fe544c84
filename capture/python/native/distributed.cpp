#include "capture/python/native/distributed.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "capture/python/native/device_mesh.h"

namespace stepscope::python {
namespace {

constexpr std::size_t kMostKnownPlacements = 256;

// For a slot of the class, or a field of a C++ one, neither of which runs Python code.
Ref member(PyObject* object, const Name& name) {
  return object ? Ref(PyObject_GenericGetAttr(object, name.get())) : Ref();
}

// A hook of the user's own may leave the gradients different on purpose, as local SGD does.
bool averages_gradients(PyObject* wrapper) {
  static const Name synchronised("require_forward_param_sync");  // Whether its last forward pass was.
  static const Name python_reducer("_use_python_reducer");
  static const Name hooks_name("_comm_hooks");
  constexpr std::array<std::string_view, 4> kAveraging{"allreduce_hook", "fp16_compress_hook",
                                                       "bf16_compress_hook", "powerSGD_hook"};
  if (own_attribute(wrapper, synchronised) != Py_True || own_attribute(wrapper, python_reducer) == Py_True)
    return false;
  PyObject* hooks = own_attribute(wrapper, hooks_name);
  for (Py_ssize_t i = 0; i < length(hooks); ++i) {
    PyObject* hook = element(element(hooks, i), 0);
    if (hook == nullptr || !PyFunction_Check(hook)) return false;
    const auto* function = reinterpret_cast<PyFunctionObject*>(hook);
    const char* name = text_of(function->func_name);
    const char* module = text_of(function->func_module);
    if (!name || !module || !std::string_view(module).starts_with("torch.") ||
        std::ranges::find(kAveraging, name) == kAveraging.end()) {
      return false;
    }
  }
  return true;
}

MeshAxis axis_of(PyObject* placement, std::string& text) {
  static const Name dimension_name("dim");
  if (inherits_from(placement, "Replicate")) {
    text += "Replicate";
    return MeshAxis::Replicate;
  }
  if (!inherits_from(placement, "Shard") && !inherits_from(placement, "_StridedShard")) {
    text += class_name(placement);
    return MeshAxis::Partial;  // Or unknown, which is no more readable.
  }
  text += "Shard";
  const Ref dimension = member(placement, dimension_name);
  if (const auto index = integer_of(dimension.get())) text += '(' + std::to_string(*index) + ')';
  return MeshAxis::Shard;
}

std::uint32_t define_placement(PyObject* mesh, std::span<const MeshAxis> axes, const std::string& text,
                               std::int32_t rank) {
  const auto shards = ranks_along(mesh, axes, MeshAxis::Shard, rank);
  const auto replicas = ranks_along(mesh, axes, MeshAxis::Replicate, rank);
  const auto terms = ranks_along(mesh, axes, MeshAxis::Partial, rank);
  if (!shards || !replicas || !terms) return 0;
  const bool is_partial = terms->size() > 1;
  const ss_placement placement{text.c_str(),
                               shards->data(),
                               shards->size() > 1 && !is_partial ? shards->size() : 0,
                               replicas->data(),
                               replicas->size() > 1 && !is_partial ? replicas->size() : 0,
                               is_partial};
  return ss_define_placement(&placement);
}

template <typename Visit>
void for_each_fsdp_parameter(Visit visit) {
  static const Name states_module("torch.distributed._composable_state");
  static const Name states_name("_module_state_mapping");
  static const Name entries("data");
  static const Name groups_name("_fsdp_param_groups");
  static const Name only_group_name("_fsdp_param_group");  // In older releases.
  static const Name parameters_name("fsdp_params");
  PyObject* states = own_attribute(module_attribute(states_module, states_name), entries);
  const auto visit_group = [&](PyObject* group) {
    PyObject* parameters = own_attribute(group, parameters_name);
    for (Py_ssize_t i = 0; i < length(parameters); ++i) visit(element(parameters, i));
  };
  for_each_item(states, [&](PyObject* /*module*/, PyObject* reference) {
    const Ref state(PyWeakref_CheckRef(reference) ? PyObject_CallNoArgs(reference) : nullptr);
    PyObject* groups = own_attribute(state.get(), groups_name);
    if (groups == nullptr) visit_group(own_attribute(state.get(), only_group_name));
    for (Py_ssize_t i = 0; i < length(groups); ++i) visit_group(element(groups, i));
  });
}

}  // namespace

void Distributed::join(std::int32_t rank, std::int32_t world_size) {
  rank_ = rank;
  placements_.clear();
  ss_join_job(rank, world_size);
  ss_set_gradient_placer(place, this);
}

void Distributed::note_constructed(PyObject* module) {
  if (rank_ < 0 || !inherits_from(module, "DistributedDataParallel")) return;
  std::erase_if(wrappers_, [](const WeakRef& wrapper) { return wrapper.get() == nullptr; });
  wrappers_.emplace_back(module);
}

void Distributed::restore_sharded(std::vector<ss_slot>& slots) const {
  static const Name whole_name("_unsharded_param");
  static const Name sharded_name("sharded_param");
  if (rank_ < 0) return;
  std::unordered_map<const void*, PyObject*> sharded_of;
  for_each_fsdp_parameter([&](PyObject* parameter) {
    PyObject* whole = own_attribute(parameter, whole_name);
    PyObject* sharded = own_attribute(parameter, sharded_name);
    if (whole != nullptr && tensor_of(sharded) != nullptr) sharded_of[whole] = sharded;
  });
  if (sharded_of.empty()) return;
  for (ss_slot& slot : slots) {
    const auto sharded = sharded_of.find(slot.handle);
    if (sharded == sharded_of.end()) continue;
    slot.handle = sharded->second;
    slot.tensor = tensor_of(sharded->second);
  }
}

void Distributed::place(void* self, ss_placed_gradient* gradients, std::size_t count) {
  auto& distributed = *static_cast<Distributed*>(self);
  const std::span all(gradients, count);
  // Within a backward pass, as with an optimizer in a hook, they have not been averaged yet.
  if (!distributed.torch_.in_backward()) {
    for (const WeakRef& wrapper : distributed.wrappers_) distributed.place_replicas(wrapper.get(), all);
  }
  for (ss_placed_gradient& gradient : all) distributed.place_distributed_tensor(gradient);
}

void Distributed::place_replicas(PyObject* wrapper, std::span<ss_placed_gradient> gradients) const {
  static const Name group_name("process_group");
  static const Name parameters_name("_module_parameters");  // Without those that it was told to ignore.
  if (wrapper == nullptr || !averages_gradients(wrapper)) return;
  const std::vector<std::int32_t> ranks = ranks_of_group(own_attribute(wrapper, group_name));
  if (ranks.size() < 2) return;
  const ss_placement placement{
      .text = "DDP", .replica_ranks = ranks.data(), .replica_rank_count = ranks.size()};
  const std::uint32_t id = ss_define_placement(&placement);

  PyObject* parameters = own_attribute(wrapper, parameters_name);
  std::unordered_set<const ss_tensor*> replicated(length(parameters));
  for (Py_ssize_t i = 0; i < length(parameters); ++i) replicated.insert(tensor_of(element(parameters, i)));
  for (ss_placed_gradient& gradient : gradients) {
    if (replicated.contains(gradient.parameter)) gradient.placement = id;
  }
}

void Distributed::place_distributed_tensor(ss_placed_gradient& gradient) {
  static const Name local_name("_local_tensor");
  static const Name spec_name("_spec");
  static const Name mesh_name("mesh");
  static const Name placements_name("placements");
  PyObject* tensor = object_of(gradient.gradient);
  if (tensor == nullptr || !inherits_from(tensor, "DTensor")) return;
  const Ref spec = member(tensor, spec_name);
  PyObject* mesh = own_attribute(spec.get(), mesh_name);
  PyObject* placements = own_attribute(spec.get(), placements_name);
  gradient.placement = 0;
  if (mesh == nullptr || length(placements) == 0) return;

  std::string text;
  std::vector<MeshAxis> axes;
  axes.reserve(length(placements));
  for (Py_ssize_t i = 0; i < length(placements); ++i)
    axes.push_back(axis_of(element(placements, i), text += i == 0 ? "" : ", "));
  if (placements_.size() >= kMostKnownPlacements) placements_.clear();
  KnownPlacement& known = placements_[{mesh, text}];
  if (known.mesh.get() != mesh) {
    const auto terms = ranks_along(mesh, axes, MeshAxis::Partial, rank_);
    known = {WeakRef(mesh), define_placement(mesh, axes, text, rank_), terms && terms->size() == 1};
  }
  gradient.placement = known.id;
  // The DTensor holds its local tensor. Left as it is, it counts as unreadable.
  const ss_tensor* local = tensor_of(member(tensor, local_name).get());
  if (known.id != 0 && known.is_readable && local != nullptr) gradient.gradient = local;
}

}  // namespace stepscope::python
