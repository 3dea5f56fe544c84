// Reads tensors and storages for the core.
#include <ATen/SparseTensorImpl.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <atomic>
#include <string>
#include <utility>

#include "capture/torch/observers.h"
#include "capture/torch/shim.h"
#include "capture/torch/torch_release.h"

namespace stepscope::shim {
namespace {

using c10::DispatchKey;
using c10::ScalarType;

// With any of these, the bytes in the storage are not the tensor's values.
constexpr c10::DispatchKeySet kIndirectValues({DispatchKey::Python, DispatchKey::Batched,
                                               DispatchKey::FuncTorchBatched,
                                               DispatchKey::FuncTorchGradWrapper, DispatchKey::Functionalize,
                                               DispatchKey::ZeroTensor, DispatchKey::Negative,
                                               DispatchKey::Conjugate});

std::atomic<bool> cpu_is_device{false};

// The public device() may call into Python.
struct Exposed : c10::TensorImpl {
  static constexpr auto kDevice = &Exposed::device_default;
};

std::uint8_t layout_of(const c10::TensorImpl& tensor) {
  if (tensor.is_nested()) return SS_NESTED;
  if (tensor.is_sparse() || tensor.is_sparse_compressed()) return SS_SPARSE;
  return tensor.is_mkldnn() ? SS_MKLDNN : SS_STRIDED;
}

std::uint8_t float_type_of(ScalarType type) {
  switch (type) {
    case ScalarType::Half:
      return SS_F16;
    case ScalarType::BFloat16:
      return SS_BF16;
    case ScalarType::Float:
      return SS_F32;
    case ScalarType::Double:
      return SS_F64;
    default:
      return SS_NOT_FLOAT;
  }
}

const char* dtype_name(std::uint8_t dtype) {
  static constexpr std::pair<ScalarType, const char*> kShortNames[] = {
      {ScalarType::Float, "f32"},
      {ScalarType::Double, "f64"},
      {ScalarType::Half, "f16"},
      {ScalarType::BFloat16, "bf16"},
      {ScalarType::Bool, "b8"},
      {ScalarType::Char, "i8"},
      {ScalarType::Short, "i16"},
      {ScalarType::Int, "i32"},
      {ScalarType::Long, "i64"},
      {ScalarType::Byte, "u8"},
      {ScalarType::UInt16, "u16"},
      {ScalarType::UInt32, "u32"},
      {ScalarType::UInt64, "u64"},
      {ScalarType::ComplexHalf, "c32"},
      {ScalarType::ComplexFloat, "c64"},
      {ScalarType::ComplexDouble, "c128"},
      {ScalarType::Float8_e5m2, "f8e5m2"},
      {ScalarType::Float8_e4m3fn, "f8e4m3fn"}};
  for (const auto& [type, name] : kShortNames) {
    if (type == static_cast<ScalarType>(dtype)) return name;
  }
  return c10::toString(static_cast<ScalarType>(dtype));
}

const char* device_name(std::int8_t device_type) {
  thread_local std::string name;
  name = c10::DeviceTypeName(static_cast<c10::DeviceType>(device_type), /*lower_case=*/true);
  return name.c_str();
}

c10::StorageImpl* unwrap_storage(ss_storage* storage) { return reinterpret_cast<c10::StorageImpl*>(storage); }

bool describe_sparse(const ss_tensor* tensor, ss_tensor_view* indices, ss_tensor_view* values) {
  const auto* sparse = dynamic_cast<const at::SparseTensorImpl*>(&unwrap(tensor));
  if (sparse == nullptr) return false;
  // These return handles to the tensors that the sparse one holds, so the views outlive them.
  *indices = view_of(*sparse->indices().unsafeGetTensorImpl());
  *values = view_of(*sparse->values().unsafeGetTensorImpl());
  return indices->data != nullptr || indices->element_count == 0;
}

// Whether the storage has the tensor's values, where its strides say.
bool is_plain(const c10::TensorImpl& tensor, const ss_tensor_view& view) {
  if (!view.strides || !view.storage || view.element_count == 0 || !tensor.dtype().isScalarType() ||
      tensor.key_set().has_any(kIndirectValues)) {
    return false;
  }
  // Sharding wrappers free a parameter by resizing its storage to nothing.
  std::int64_t last = view.offset;
  for (int i = 0; i < view.dimensions; ++i) last += (view.sizes[i] - 1) * view.strides[i];
  return std::cmp_less_equal((last + 1) * tensor.dtype().itemsize(), view.storage_bytes);
}

bool is_tracing() {
  using Modes = c10::impl::TorchDispatchModeTLS;
  using Key = c10::impl::TorchDispatchModeKey;
  return Modes::any_modes_set() && (Modes::get_mode(Key::FAKE) || Modes::get_mode(Key::PROXY));
}

}  // namespace

ss_tensor_view metadata_of(const c10::TensorImpl& tensor) {
  ss_tensor_view view{};
  if (&tensor == c10::UndefinedTensorImpl::singleton()) return view;
  const c10::Device device = (tensor.*Exposed::kDevice)();
  const ScalarType type =
      tensor.dtype().isScalarType() ? tensor.dtype().toScalarType() : ScalarType::Undefined;
  view.layout = layout_of(tensor);
  view.dtype = static_cast<std::uint8_t>(type);
  view.float_type = float_type_of(type);
  view.device_type = static_cast<std::int8_t>(device.type());
  view.device_index = device.is_cpu() ? c10::DeviceIndex{-1} : device.index();
  if (c10::StorageImpl* storage = tensor.unsafe_storage().unsafeGetStorageImpl()) {
    view.storage = reinterpret_cast<ss_storage*>(storage);
    view.storage_address = storage->_mutable_data_ptr_no_checks().get();
    if (view.storage_address) view.storage_bytes = storage->sym_nbytes().maybe_as_int().value_or(0);
  }
  if (view.layout == SS_NESTED || tensor.has_symbolic_sizes_strides()) return view;

  const c10::IntArrayRef sizes = tensor.sizes_default();
  view.sizes = sizes.data();
  view.dimensions = static_cast<std::uint16_t>(sizes.size());
  view.element_count = tensor.numel_default();
  if (view.layout == SS_STRIDED) {
    view.strides = tensor.strides_default().data();
    view.offset = tensor.storage_offset_default();
  }
  return view;
}

ss_tensor_view view_of(const c10::TensorImpl& tensor) {
  ss_tensor_view view = metadata_of(tensor);
  if (!is_plain(tensor, view)) return view;
  view.dense = tensor.is_non_overlapping_and_dense_default();
  if (unwrap_storage(view.storage)->device_type() != c10::kCPU ||
      cpu_is_device.load(std::memory_order_relaxed))
    return view;
  view.data = static_cast<const std::byte*>(view.storage_address) + (view.offset * tensor.dtype().itemsize());
  return view;
}

// Other devices may lack doubles, events or asynchronous copies. ROCm goes by the name of CUDA.
bool is_readable_on_device(const ss_tensor* tensor) {
  const c10::TensorImpl& impl = unwrap(tensor);
#ifdef STEPSCOPE_TORCH_CUDA
  if (!impl.key_set().has_backend(c10::BackendComponent::CUDABit) && !cpu_is_device) return false;
#else
  if (!cpu_is_device) return false;  // Without the CUDA part, a reading could spoil a graph.
#endif
  const ss_tensor_view view = metadata_of(impl);
  return view.float_type != SS_NOT_FLOAT && is_plain(impl, view);
}

const ss_tensor* gradient_of(const ss_tensor* tensor) {
  const at::Tensor& gradient = unwrap(tensor).grad();
  return gradient.defined() ? wrap(gradient.unsafeGetTensorImpl()) : nullptr;
}

void add_tensor_access(ss_torch& torch) {
  namespace weak = c10::raw::weak_intrusive_ptr;
  torch.describe = [](const ss_tensor* tensor, ss_tensor_view* view) { *view = view_of(unwrap(tensor)); };
  torch.gradient = gradient_of;
  torch.requires_grad = [](const ss_tensor* tensor) { return unwrap(tensor).requires_grad(); };
  torch.write_count = [](const ss_tensor* tensor) {
    const c10::VariableVersion& version = unwrap(tensor).version_counter();
    return version.enabled() ? version.current_version() : 0;
  };
  torch.describe_sparse = describe_sparse;
  torch.is_tracing = is_tracing;
  torch.retain_storage = [](ss_storage* storage) { weak::incref(unwrap_storage(storage)); };
  torch.release_storage = [](ss_storage* storage) { weak::decref(unwrap_storage(storage)); };
  torch.storage_expired = [](ss_storage* storage) { return weak::use_count(unwrap_storage(storage)) == 0; };
  torch.dtype_name = dtype_name;
  torch.device_name = device_name;
}

}  // namespace stepscope::shim

void* ss_shim_python_object(const ss_tensor* tensor) {
#if STEPSCOPE_TORCH_SINCE(2, 10)
  return stepscope::shim::unwrap(tensor).pyobj_slot()->load_pyobj();
#else
  return stepscope::shim::unwrap(tensor).pyobj_slot()->_unchecked_untagged_pyobj();
#endif
}

void ss_shim_treat_cpu_as_device(bool on) { stepscope::shim::cpu_is_device = on; }
