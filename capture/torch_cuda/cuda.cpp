// Tells the core when torch has initialised CUDA, and what its caching allocator does. Nothing here
// initialises CUDA or makes a context, which would take memory from a device and break forked children.
#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <dlfcn.h>

#include <exception>
#include <map>
#include <string>

#include "capture/recorder/abi_gpu.h"
#include "capture/torch/observers.h"

namespace stepscope::shim {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// Loading the driver's library does not initialise it.
bool has_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

bool is_initialized() {
  allocator::CUDAAllocator* current = allocator::get();
  if (current == nullptr || !current->initialized()) return false;
  try {
    // The allocator says yes as soon as another thread has begun to set it up. This waits for that thread.
    at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool is_current_stream_capturing() {
  try {
    return c10::cuda::hasPrimaryContext(c10::cuda::current_device()) &&
           c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
  } catch (const std::exception&) {
    return false;  // The device has failed, and the script will hear of it from its own next call.
  }
}

std::int32_t device_count() { return c10::cuda::device_count(); }

// The driver's own function, since the layout of the runtime's cudaDeviceProp changes between versions.
const char* device_name(std::int32_t device) {
  thread_local std::array<char, 256> name{};
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return "";
  const auto get_device = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto get_name = reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetName"));
  int handle = 0;
  const bool found = get_device != nullptr && get_name != nullptr && get_device(&handle, device) == 0 &&
                     get_name(name.data(), name.size(), handle) == 0;
  return found ? name.data() : "";
}

// On a thread of its own, so the current device need not be restored and no error is left for the script.
void synchronize() {
  for (c10::DeviceIndex device = 0; device < c10::cuda::device_count(); ++device) {
    if (c10::cuda::hasPrimaryContext(device) && cudaSetDevice(device) == cudaSuccess) cudaDeviceSynchronize();
  }
}

void report(std::uint8_t kind, c10::DeviceIndex device, std::size_t address, std::size_t bytes) {
  const ss_device_event event{.kind = kind,
                              .device = static_cast<std::uint16_t>(device),
                              // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
                              .address = reinterpret_cast<const void*>(address),
                              .bytes = bytes,
                              .free_bytes = kind == SS_DEVICE_OUT_OF_MEMORY ? address : 0};
  ss_device_memory(&event);
}

// Under the allocator's lock: no GIL, and no call into torch.
void on_trace(const allocator::TraceEntry& entry) {
  const auto as = [&](std::uint8_t kind) { report(kind, entry.device_, entry.addr_, entry.size_); };
  switch (entry.action_) {
    case allocator::TraceEntry::ALLOC:
      return as(SS_DEVICE_ALLOCATED);
    case allocator::TraceEntry::FREE_REQUESTED:  // When torch, too, stops counting it as allocated.
      return as(SS_DEVICE_FREED);
    case allocator::TraceEntry::SEGMENT_ALLOC:
    case allocator::TraceEntry::SEGMENT_MAP:
      return as(SS_DEVICE_RESERVED);
    case allocator::TraceEntry::SEGMENT_FREE:
    case allocator::TraceEntry::SEGMENT_UNMAP:
      return as(SS_DEVICE_RELEASED);
    case allocator::TraceEntry::OOM:
      return as(SS_DEVICE_OUT_OF_MEMORY);
    default:
      return;
  }
}

// Without the history of events, where torch can leave it out.
template <typename Allocator>
auto snapshot_of(Allocator& current) {
  if constexpr (requires { current.snapshot({0, 0}, false); }) {
    return current.snapshot({0, 0}, false);
  } else {
    return current.snapshot();
  }
}

void report_what_is_held() {
  std::map<c10::DeviceIndex, std::size_t> reserved_bytes;
  for (const allocator::SegmentInfo& segment : snapshot_of(*allocator::get()).segments) {
    reserved_bytes[segment.device] += segment.total_size;
    std::size_t address = segment.address;
    for (const allocator::BlockInfo& block : segment.blocks) {
      if (block.allocated) report(SS_DEVICE_FOUND_ALLOCATED, segment.device, address, block.requested_size);
      address += block.size;
    }
  }
  for (const auto& [device, bytes] : reserved_bytes) report(SS_DEVICE_FOUND_RESERVED, device, 0, bytes);
}

const char* observe_allocator() {
  static bool attached = false;  // There is no way to detach.
  thread_local std::string cause;
  try {
    if (const std::string name = allocator::get()->name(); name != "native") {
      cause = "torch's '" + name + "' allocator reports no events; use the default one";
      return cause.c_str();
    }
    if (!attached) allocator::attachAllocatorTraceTracker(on_trace);
    attached = true;
    report_what_is_held();
    return nullptr;
  } catch (const std::exception& error) {
    cause = error.what();
    cause = cause.substr(0, cause.find('\n'));
    return cause.c_str();
  }
}

const char* torch_library() {
  Dl_info found{};
  return dladdr(reinterpret_cast<void*>(&at::globalContext), &found) != 0 ? found.dli_fname : "";
}

}  // namespace

bool is_cuda_stream_capturing(const c10::Stream& stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(c10::cuda::CUDAStream(stream), &status));
  return status != cudaStreamCaptureStatusNone;
}

bool beside_graph_captures(const std::function<bool()>& work) {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  return work();
}

void connect_cuda() {
  static const ss_cuda cuda{.major_version = STEPSCOPE_CUDA_MAJOR,
                            .torch_library = torch_library(),
                            .has_driver = has_driver,
                            .is_initialized = is_initialized,
                            .is_capturing = is_current_stream_capturing,
                            .device_count = device_count,
                            .device_name = device_name,
                            .synchronize = synchronize,
                            .observe_allocator = observe_allocator};
  ss_connect_cuda(&cuda);
}

}  // namespace stepscope::shim
