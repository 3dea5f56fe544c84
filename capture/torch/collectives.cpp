// Sees every collective, in light steps too, through a kernel in front of each c10d operator's own. Other
// operators pay nothing for it, and passing a call on makes no record for torch.profiler.
#include <ATen/SparseTensorImpl.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <atomic>
#include <exception>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>

#include "capture/recorder/abi_distributed.h"
#include "capture/torch/observers.h"
#include "capture/torch/torch_release.h"
#include "capture/torch/waited_work.h"

namespace stepscope::shim {
namespace {

// Every call passes this key, after autograd and Python's modes and just before the backend.
constexpr c10::DispatchKey kKey = c10::DispatchKey::BackendSelect;
constexpr c10::DispatchKeySet kLaterKeys(c10::DispatchKeySet::FULL_AFTER, kKey);

constexpr std::pair<const char*, std::uint8_t> kOperators[] = {
    {"c10d::barrier", SS_BARRIER},
    {"c10d::monitored_barrier_", SS_BARRIER},
    {"c10d::allreduce_", SS_ALL_REDUCE},
    {"c10d::allreduce_coalesced_", SS_ALL_REDUCE},
    {"c10d::allgather_", SS_ALL_GATHER},
    {"c10d::_allgather_base_", SS_ALL_GATHER},
    {"c10d::allgather_coalesced_", SS_ALL_GATHER},
    {"c10d::allgather_into_tensor_coalesced_", SS_ALL_GATHER},
    {"c10d::reduce_scatter_", SS_REDUCE_SCATTER},
    {"c10d::_reduce_scatter_base_", SS_REDUCE_SCATTER},
    {"c10d::reduce_scatter_tensor_coalesced_", SS_REDUCE_SCATTER},
    {"c10d::alltoall_", SS_ALL_TO_ALL},
    {"c10d::alltoall_base_", SS_ALL_TO_ALL},
    {"c10d::broadcast_", SS_BROADCAST},
    {"c10d::reduce_", SS_REDUCE},
    {"c10d::gather_", SS_GATHER},
    {"c10d::scatter_", SS_SCATTER},
    {"c10d::send", SS_SEND},
    {"c10d::recv_", SS_RECEIVE},
    {"c10d::recv_any_source_", SS_RECEIVE}};

std::uint64_t bytes_of(const c10::TensorImpl& tensor) {
  if (const auto* sparse = dynamic_cast<const at::SparseTensorImpl*>(&tensor))
    return bytes_of(*sparse->indices().unsafeGetTensorImpl()) +
           bytes_of(*sparse->values().unsafeGetTensorImpl());
  const ss_tensor_view view = metadata_of(tensor);
  return view.layout == SS_STRIDED ? view.element_count * tensor.dtype().itemsize() : 0;
}

std::uint64_t bytes_of(const c10::IValue& value) {
  if (value.isTensor()) return bytes_of(*value.unsafeToTensorImpl());
  std::uint64_t bytes = 0;
  if (value.isList()) {
    for (const c10::IValue& member : value.toListRef()) bytes += bytes_of(member);
  }
  return bytes;
}

std::uint32_t define_group(const c10d::ProcessGroup& group, c10d::Backend& backend, const std::string& name) {
  std::vector<std::int32_t> ranks;
  std::uint64_t earlier_collectives = 0;
  if (name == "gloo" || name == "nccl") {  // Others may throw.
    earlier_collectives = backend.getSequenceNumberForGroup();
#if STEPSCOPE_TORCH_SINCE(2, 9)
    const auto options = backend.getBackendOptions();
    ranks.assign(options->global_ranks_in_group.begin(), options->global_ranks_in_group.end());
#endif
  }
  if (ranks.empty() && group.getGroupDesc() == "default_pg") {
    ranks.resize(backend.getSize());
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  const ss_group defined{group.getGroupName().c_str(),
                         group.getGroupDesc().c_str(),
                         name.c_str(),
                         backend.getSize(),
                         backend.getRank(),
                         ranks.data(),
                         ranks.size(),
                         earlier_collectives};
  return ss_define_group(&defined);
}

class CollectiveKernel final : public c10::OperatorKernel {
 public:
  explicit CollectiveKernel(std::uint8_t kind) : kind_(kind) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    keys = keys & kLaterKeys;
    ss_collective collective{.kind = kind_, .peer = -1};
    if (ss_recording() == 0 || !describe(op.schema(), keys, *stack, collective))
      return op.redispatchBoxed(keys, stack);
    const ss_call call = ss_collective_begin(&collective);
    try {
      op.redispatchBoxed(keys, stack);
    } catch (...) {
      ss_collective_end(call, SS_FAILED);
      throw;
    }
    if (call.recording == 0) return;
    if (!collective.runs_on_host) return ss_collective_end(call, SS_ISSUED);
    if (op.schema().returns().empty()) return ss_collective_end(call, SS_COMPLETED);
    follow(call, stack->back());
  }

 private:
  // False for a call that is only being traced, or that torch is about to refuse.
  bool describe(const c10::FunctionSchema& schema, c10::DispatchKeySet keys, const torch::jit::Stack& stack,
                ss_collective& collective) const noexcept {
    try {
      const c10::DispatchKey key = keys.highestPriorityTypeId();
      if (keys.has_backend(c10::BackendComponent::MetaBit) || key == c10::DispatchKey::Undefined)
        return false;
      const c10::DeviceType device = c10::dispatchKeyToDeviceType(
          c10::toRuntimePerBackendFunctionalityKey(c10::DispatchKey::Dense, keys.highestBackendKey()));
      const std::vector<c10::Argument>& arguments = schema.arguments();
      for (std::size_t i = 0; i < arguments.size(); ++i)
        take_argument(arguments[i].name(), stack[stack.size() - arguments.size() + i], device, collective);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void take_argument(std::string_view name, const c10::IValue& value, c10::DeviceType device,
                     ss_collective& collective) const {
    if (name == "tensors") {
      const std::uint64_t bytes = bytes_of(value);
      collective.input_bytes = kind_ == SS_RECEIVE ? 0 : bytes;
      collective.output_bytes = kind_ == SS_SEND ? 0 : bytes;
    } else if (name.starts_with("input")) {
      collective.input_bytes += bytes_of(value);
    } else if (name.starts_with("output")) {
      collective.output_bytes += bytes_of(value);
    } else if (name == "root_rank" || name == "dst" || name == "src") {
      collective.peer = static_cast<std::int32_t>(value.toInt());
    } else if (name == "process_group") {
      const auto group = value.toCustomClass<c10d::ProcessGroup>();
      const auto backend = group->getBackend(device);
      const std::string backend_name = backend->getBackendName();
      collective.runs_on_host = backend_name == "gloo";
      collective.group = ss_find_group(group->getGroupName().c_str(), backend_name.c_str());
      if (collective.group == 0) collective.group = define_group(*group, *backend, backend_name);
    }
  }

  void follow(ss_call call, c10::IValue& result) noexcept {
    try {
      auto work = result.toCustomClass<c10d::Work>();
      if (work && follow_future(call, *work)) return;
      // In that mode torch keeps a table of works by their address.
      if (work && !c10d::allow_inflight_collective_as_graph_input()) {
        result = c10::intrusive_ptr<c10d::Work>(c10::make_intrusive<WaitedWork>(std::move(work), call));
        return;
      }
    } catch (const std::exception& error) {
      ss_warn((std::string("cannot tell when collectives complete: ") + error.what()).c_str());
    }
    ss_collective_end(call, SS_ISSUED);
  }

  bool follow_future(ss_call call, c10d::Work& work) {
    if (lacks_future_) return false;
    c10::intrusive_ptr<c10::ivalue::Future> future;
    try {
      future = work.getFuture();
    } catch (const c10::Error&) {
      lacks_future_ = true;
      return false;
    }
    future->addCallback(
        [call](c10::ivalue::Future& done) {
          ss_collective_end(call, done.hasError() ? SS_FAILED : SS_COMPLETED);
        },
        /*uses_future=*/false);
    return true;
  }

  const std::uint8_t kind_;
  std::atomic<bool> lacks_future_{false};
};

}  // namespace

void observe_collectives() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;  // For good.
  for (const auto& [name, kind] : kOperators) {
    const auto op = dispatcher.findSchema({name, ""});
    if (!op || op->hasKernelForDispatchKey(kKey)) continue;
    registrations->push_back(dispatcher.registerImpl(
        {name, ""}, kKey, c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<CollectiveKernel>(kind)),
        std::nullopt, nullptr, "stepscope"));
  }
}

}  // namespace stepscope::shim
