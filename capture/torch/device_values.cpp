// Reduces and copies tensors on a device without waiting for it. Every operator here is one that does not
// synchronise; tests/e2e/test_values.py holds the list.
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <limits>
#include <vector>

#include "capture/recorder/abi_values.h"
#include "capture/torch/observers.h"
#include "capture/torch/torch_release.h"

struct ss_batch {
  c10::Stream stream;
  c10::Event copied{stream.device_type()};
  std::vector<at::Tensor> parts;  // As bytes, until they are sent.
  at::Tensor result;
  bool failed = false;
};

namespace stepscope::shim {
namespace {

using c10::DispatchKey;

// Our operators must not show in the user's autograd graph, autocast, dispatch modes or profiler.
struct Unobserved {
  at::DisableRecordFunctionGuard no_callbacks;
  c10::impl::ExcludeDispatchKeyGuard no_layers{
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
      c10::DispatchKeySet({DispatchKey::Python, DispatchKey::PythonTLSSnapshot, DispatchKey::PreDispatch,
                           DispatchKey::Functionalize, DispatchKey::Tracer,
                           DispatchKey::FuncTorchDynamicLayerFrontMode,
                           DispatchKey::FuncTorchDynamicLayerBackMode})};
};

// Running out of device memory is the likely failure, and costs only this reading.
template <typename Work>
bool attempt(c10::Device device, Work work) noexcept {
  try {
    const Unobserved unobserved;
    // Without it, destroying an event makes a context on device 0 for a script that never chose a device.
    const c10::DeviceGuard on_its_device(device);
#ifdef STEPSCOPE_TORCH_CUDA
    if (device.is_cuda()) return beside_graph_captures(work);
#endif
    return work();
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    ss_warn(("some values on the device were not read: " +
             std::string(cause.substr(0, cause.find_first_of(".\n"))))
                .c_str());
    return false;
  }
}

at::Tensor handle_of(const ss_tensor* tensor) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  return at::Tensor(Pointer::reclaim_copy(const_cast<c10::TensorImpl*>(&unwrap(tensor))));
}

c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

bool is_capturing([[maybe_unused]] c10::Stream stream) {
#if STEPSCOPE_TORCH_SINCE(2, 12)
  return stream.is_capturing();
#elif defined(STEPSCOPE_TORCH_CUDA)
  return stream.device().is_cuda() && is_cuda_stream_capturing(stream);
#else
  return false;
#endif
}

bool is_capturing(const ss_batch& batch) {
  return is_capturing(current_stream(batch.stream.device())) || is_capturing(batch.stream);
}

bool add(ss_batch& batch, const at::Tensor& values) {
  const at::Tensor row = values.reshape(-1).contiguous();
  // One element is contiguous whatever its stride, but only a stride of 1 can be seen as bytes.
  batch.parts.push_back(row.as_strided({row.numel()}, {1}).view(at::kByte));
  return true;
}

ss_batch* open(const ss_tensor* tensor) {
  ss_batch* batch = nullptr;
  attempt(unwrap(tensor).device(), [&] {
    const c10::Stream stream = current_stream(unwrap(tensor).device());
    if (!is_capturing(stream)) batch = new ss_batch{stream};
    return true;
  });
  return batch;
}

bool fits(const ss_batch* batch, const ss_tensor* tensor) {
  return attempt(unwrap(tensor).device(), [&] {
    return current_stream(unwrap(tensor).device()) == batch->stream && !is_capturing(batch->stream);
  });
}

// In double, no sum of finite floats overflows, so a norm is non-finite only if an element is.
bool add_norms(ss_batch* batch, const ss_tensor* const* tensors, std::size_t count) {
  return attempt(batch->stream.device(), [&] {
    std::vector<at::Tensor> list;
    list.reserve(count);
    for (std::size_t i = 0; i < count; ++i) list.push_back(handle_of(tensors[i]));
    return add(*batch, at::stack(at::_foreach_norm(list, 2, at::kDouble)));
  });
}

at::Tensor count_exponents(const at::Tensor& finite) {
  // Constant bounds: histc() would otherwise fetch the extremes, and wait for them.
  constexpr double kLowEdge = double{SS_LOWEST_EXPONENT} - 0.5;
  const at::Tensor exponents = std::get<1>(finite.frexp()).to(at::kFloat);
  return exponents.histc(SS_EXPONENT_COUNT, kLowEdge, kLowEdge + double{SS_EXPONENT_COUNT}).to(at::kDouble);
}

bool add_statistics(ss_batch* batch, const ss_tensor* tensor, std::int64_t first, std::int64_t count,
                    bool histogram) {
  return attempt(batch->stream.device(), [&] {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const at::Tensor whole = handle_of(tensor);
    const at::Tensor row =
        whole.is_non_overlapping_and_dense() ? whole.as_strided({whole.numel()}, {1}) : whole.reshape(-1);
    const at::Tensor values = row.slice(0, first, first + count).to(at::kDouble);
    const auto non_finite_as = [&](double fill) { return values.nan_to_num(fill, fill, fill); };
    const at::Tensor finite = non_finite_as(0);
    const at::Tensor statistics =
        at::stack({values.ne(values).sum(at::kDouble), values.ne(finite).sum(at::kDouble),
                   values.eq(0).sum(at::kDouble), finite.sum(), at::linalg_vector_norm(finite),
                   non_finite_as(kInfinity).amin(), non_finite_as(-kInfinity).amax()});
    return add(*batch, histogram ? at::cat({statistics, count_exponents(finite)}) : statistics);
  });
}

bool add_elements(ss_batch* batch, const ss_tensor* tensor, std::int64_t stride) {
  return attempt(batch->stream.device(),
                 [&] { return add(*batch, handle_of(tensor).reshape(-1).slice(0, 0, {}, stride)); });
}

void copy_to_host(ss_batch& batch) {
  const c10::StreamGuard on_its_stream(batch.stream);
  const std::vector<at::Tensor> parts = std::exchange(batch.parts, {});
  const at::Tensor packed = parts.size() == 1 ? parts.front() : at::cat(parts);
  // Torch pools pinned memory. Into any other kind, or across dtypes, the copy would block.
  const auto on_host = at::TensorOptions(at::kByte).device(at::kCPU).pinned_memory(!packed.is_cpu());
  batch.result = at::empty(packed.sizes(), on_host).copy_(packed, /*non_blocking=*/true);
  batch.copied.record(batch.stream);
}

void send(ss_batch* batch) {
  if (batch->failed || batch->result.defined()) return;
  const auto unless_capturing = [&] {
    if (!is_capturing(*batch)) copy_to_host(*batch);
    return true;
  };
  batch->failed = batch->parts.empty() || !attempt(batch->stream.device(), unless_capturing);
}

int poll(ss_batch* batch) {
  send(batch);
  bool arrived = false;
  const auto query = [&] {
    arrived = batch->result.defined() && !is_capturing(*batch) && batch->copied.query();
    return true;
  };
  batch->failed = batch->failed || !attempt(batch->stream.device(), query);
  if (batch->failed) return SS_BATCH_FAILED;
  return arrived ? SS_BATCH_ARRIVED : SS_BATCH_WAITING;
}

void close(ss_batch* batch) {
  attempt(batch->stream.device(), [&] {
    delete batch;
    return true;
  });
}

}  // namespace

const ss_device_values kDeviceValues{
    .is_readable = is_readable_on_device,
    .can_count_exponents = [] { return !at::globalContext().deterministicAlgorithms(); },
    .open = open,
    .fits = fits,
    .add_norms = add_norms,
    .add_statistics = add_statistics,
    .add_elements = add_elements,
    .send = send,
    .poll = poll,
    .result = [](const ss_batch* batch) { return batch->result.const_data_ptr(); },
    .close = close};

}  // namespace stepscope::shim
