// The parts of the shim, as they see each other.
#pragma once

#include <cstdint>
#include <functional>

#include "capture/recorder/abi.h"

namespace c10 {
class Stream;
struct TensorImpl;
}  // namespace c10

namespace stepscope::shim {

inline const c10::TensorImpl& unwrap(const ss_tensor* tensor) {
  return *reinterpret_cast<const c10::TensorImpl*>(tensor);
}
inline const ss_tensor* wrap(const c10::TensorImpl* tensor) {
  return reinterpret_cast<const ss_tensor*>(tensor);
}

// tensors.cpp. Neither calls a virtual method, which for a subclass would call into Python.
ss_tensor_view metadata_of(const c10::TensorImpl& tensor);
ss_tensor_view view_of(const c10::TensorImpl& tensor);  // With `data`.
const ss_tensor* gradient_of(const ss_tensor* tensor);
bool is_readable_on_device(const ss_tensor* tensor);
void add_tensor_access(ss_torch& torch);

// device_values.cpp
extern const ss_device_values kDeviceValues;

// autograd.cpp
struct RunningNode {
  std::int64_t sequence = -1;
  std::uint64_t forward_thread = 0;
  const ss_tensor* leaf = nullptr;  // Of an AccumulateGrad.
};
RunningNode running_node();
bool in_backward();
void visit_leaves(const ss_tensor* root, ss_visit_tensor visit, void* context);

// operators.cpp
void observe_operators(bool on);

// collectives.cpp
void observe_collectives();

// allocator.cpp
void observe_allocations();

// ../torch_cuda, which only a CUDA build of torch has.
void connect_cuda();
bool is_cuda_stream_capturing(const c10::Stream& stream);
// Runs `work` so that its queries and allocations cannot spoil a graph that another thread or device
// captures.
bool beside_graph_captures(const std::function<bool()>& work);

}  // namespace stepscope::shim
