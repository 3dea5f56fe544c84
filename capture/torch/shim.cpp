#include "capture/torch/shim.h"

#include <torch/version.h>

#include <string_view>

#include "capture/torch/allocator.h"
#include "capture/torch/observers.h"

const char* ss_shim_torch_version() { return TORCH_VERSION; }

const ss_torch* ss_shim_connect(const char* torch_version) {
  using namespace stepscope::shim;
  if (std::string_view(torch_version) != TORCH_VERSION) return nullptr;
  static const ss_torch torch = [] {
    observe_allocations();
    observe_collectives();
#ifdef STEPSCOPE_TORCH_CUDA
    connect_cuda();
#endif
    ss_torch functions{.version = TORCH_VERSION,
                       .observe_operators = observe_operators,
                       .visit_leaves = visit_leaves,
                       .in_backward = in_backward,
                       .device_values = &kDeviceValues,
                       .observe_allocations = ss_shim_observe_allocations};
    add_tensor_access(functions);
    return functions;
  }();
  return &torch;
}
