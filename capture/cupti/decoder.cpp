#include "capture/cupti/decoder.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>

#include "capture/cupti/noise.h"

namespace stepscope::cupti {
namespace {

// Not std::format, which g++ 12 lacks.
template <typename... Parts>
std::string joined(const Parts&... parts) {
  std::string text;
  const auto add = [&]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (add(parts), ...);
  return text;
}

// Newer versions only append to these records, so the oldest layout reads them all from 12.0 to 13.2.
static_assert(offsetof(CUpti_ActivityKernel9, start) == 16 &&
              offsetof(CUpti_ActivityKernel9, deviceId) == 40 &&
              offsetof(CUpti_ActivityKernel9, gridX) == 52 &&
              offsetof(CUpti_ActivityKernel9, correlationId) == 92 &&
              offsetof(CUpti_ActivityKernel9, name) == 104 &&
              offsetof(CUpti_ActivityKernel9, graphNodeId) == 144 &&
              offsetof(CUpti_ActivityKernel9, graphId) == 156 && sizeof(CUpti_ActivityKernel9) == 208);
static_assert(offsetof(CUpti_ActivityMemcpy5, bytes) == 8 &&
              offsetof(CUpti_ActivityMemcpy5, deviceId) == 32 &&
              offsetof(CUpti_ActivityMemcpy5, correlationId) == 44 &&
              offsetof(CUpti_ActivityMemcpy5, graphNodeId) == 64 && sizeof(CUpti_ActivityMemcpy5) == 88);
static_assert(offsetof(CUpti_ActivityMemcpyPtoP4, correlationId) == 60 &&
              offsetof(CUpti_ActivityMemcpyPtoP4, graphNodeId) == 72 &&
              sizeof(CUpti_ActivityMemcpyPtoP4) == 96);
static_assert(offsetof(CUpti_ActivityMemset4, correlationId) == 44 &&
              offsetof(CUpti_ActivityMemset4, graphNodeId) == 64 && sizeof(CUpti_ActivityMemset4) == 88);
static_assert(offsetof(CUpti_ActivitySynchronization, correlationId) == 24 &&
              sizeof(CUpti_ActivitySynchronization) == 40);
static_assert(offsetof(CUpti_ActivityOverhead, start) == 24 &&
              offsetof(CUpti_ActivityOverhead3, start) == 24 &&
              offsetof(CUpti_ActivityOverhead3, overheadData) == 48);
static_assert(sizeof(CUpti_ActivityAPI) == 40 && sizeof(CUpti_ActivityExternalCorrelation) == 24);

// Shapes that never repeat must not use up the recording's strings.
constexpr std::size_t kMostGeometries = 16'384;
constexpr std::size_t kMostCachedKernelNames = 16'384;

template <typename Record>
const Record& as(const CUpti_Activity& record) {
  return reinterpret_cast<const Record&>(record);
}

template <std::size_t kCount>
const char* name_in(const std::array<const char*, kCount>& names, std::size_t index) {
  return names[index < kCount ? index : 0];
}

const char* memory_name(std::size_t kind) {
  return name_in(std::array{"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static",
                            "Managed Static"},
                 kind);
}

const char* overhead_name(CUpti_ActivityOverheadKind kind) {
  if (kind == CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER) return "Driver Compiler";
  return name_in(
      std::array{"Unknown", "Buffer Flush", "Instrumentation", "Resource", "Runtime Triggered Module Loading",
                 "Lazy Function Loading", "Command Buffer Full", "Activity Buffer Request"},
      static_cast<std::size_t>(kind) >> 16);
}

// "cudaMemcpyAsync_ptsz_v7000" is cudaMemcpyAsync.
std::string_view without_versions(std::string_view name) {
  while (name.starts_with('_')) name.remove_prefix(1);
  return name.substr(0, std::min(name.find("_v"), name.find("_pt")));
}

}  // namespace

void Decoder::decode(const FilledBuffer& buffer, const TimeFrame& frame, Batch& batch) {
  if (buffer.valid_bytes == 0) return;
  frame_ = frame;
  CUpti_Activity* record = nullptr;
  const std::uint8_t* last_read = buffer.bytes;
  CUptiResult result = CUPTI_SUCCESS;
  while ((result = library_.get_next_record(buffer.bytes, buffer.valid_bytes, &record)) == CUPTI_SUCCESS) {
    last_read = reinterpret_cast<const std::uint8_t*>(record);
    if (buffer.is_spare) {
      ++batch.lost;
    } else {
      add(*record, batch);
    }
    free_details(*record);
  }
  if (result == CUPTI_ERROR_MAX_LIMIT_REACHED) return;
  // A bad record hides the rest of the buffer, which held at least this many.
  const auto unread_bytes = static_cast<std::size_t>(buffer.bytes + buffer.valid_bytes - last_read);
  batch.lost += std::max<std::size_t>(unread_bytes / kLargestRecordBytes, 2) - 1;
}

void Decoder::add(const CUpti_Activity& record, Batch& batch) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return batch.work.push_back(kernel(as<CUpti_ActivityKernel9>(record)));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return batch.work.push_back(copy(as<CUpti_ActivityMemcpy5>(record)));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return batch.work.push_back(copy(as<CUpti_ActivityMemcpyPtoP4>(record)));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return batch.work.push_back(fill(as<CUpti_ActivityMemset4>(record)));
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return batch.work.push_back(wait(as<CUpti_ActivitySynchronization>(record)));
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return add_call(as<CUpti_ActivityAPI>(record), batch);
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return add_overhead(as<CUpti_ActivityOverhead>(record), batch);
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION: {
      const auto& tag = as<CUpti_ActivityExternalCorrelation>(record);
      if (tag.externalKind == kOurTags) batch.tags.push_back({tag.correlationId, tag.externalId});
      return;
    }
    default:
      return;
  }
}

// Only one kind of overhead has any, and nothing says that the others' pointer is null.
void Decoder::free_details(const CUpti_Activity& record) const {
  if (record.kind != CUPTI_ACTIVITY_KIND_OVERHEAD || library_.version < kVersion12_4) return;
  const auto& overhead = as<CUpti_ActivityOverhead3>(record);
  if (overhead.overheadKind == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL) std::free(overhead.overheadData);
}

// Zero or reversed times are what CUPTI gives when the device's buffers ran out, or the work had not ended.
template <typename Record, typename Timed>
bool Decoder::read_times(const Record& record, Timed& timed) const {
  if (record.start == CUPTI_TIMESTAMP_UNKNOWN || record.end < record.start) return false;
  timed.begin_ns = static_cast<std::int64_t>(record.start + static_cast<std::uint64_t>(frame_.offset_ns));
  timed.end_ns = static_cast<std::int64_t>(record.end + static_cast<std::uint64_t>(frame_.offset_ns));
  return frame_.earliest_ns <= timed.begin_ns && timed.begin_ns <= timed.end_ns &&
         timed.end_ns <= frame_.latest_ns;
}

void Decoder::add_call(const CUpti_ActivityAPI& record, Batch& batch) {
  const bool is_driver = record.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const CUpti_CallbackId id = record.cbid;
  // Before 12.5 they cannot be muted at the source.
  if (is_driver ? std::ranges::count(kNoisyDriverCalls, id) : std::ranges::count(kNoisyRuntimeCalls, id))
    return;
  const CallName named = call_name(is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id);
  Call call{.correlation = record.correlationId,
            .thread = record.threadId,
            .name = named.name,
            .is_query = named.is_query};
  if (read_times(record, call)) {
    batch.calls.push_back(call);
  } else {
    ++batch.lost;
  }
}

void Decoder::add_overhead(const CUpti_ActivityOverhead& record, Batch& batch) {
  // Flushes are made on our own thread, and cost the training nothing.
  if (record.objectKind != CUPTI_ACTIVITY_OBJECT_THREAD ||
      record.overheadKind == CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH) {
    return;
  }
  Overhead overhead{.thread = record.objectId.pt.threadId,
                    .name = intern_(overhead_name(record.overheadKind))};
  if (read_times(record, overhead)) batch.overheads.push_back(overhead);
}

template <typename Record>
Work Decoder::work(SpanKind kind, const Record& record) const {
  Work result{.kind = kind,
              .correlation = record.correlationId,
              .context = record.contextId,
              .stream = record.streamId};
  result.has_times = read_times(record, result);
  if constexpr (requires { record.deviceId; }) {
    result.device = static_cast<std::int32_t>(record.deviceId);
    result.graph = record.graphId;
    result.graph_node = record.graphNodeId;
  }
  if constexpr (requires { record.bytes; }) result.bytes = record.bytes;
  return result;
}

Work Decoder::kernel(const CUpti_ActivityKernel9& record) {
  Work result = work(SpanKind::Kernel, record);
  result.name = kernel_name(record.name);
  result.arguments = geometry(record);
  return result;
}

template <typename Record>
Work Decoder::copy(const Record& record) {
  constexpr std::array kDirections{"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                   "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
  Work result = work(SpanKind::Copy, record);
  result.name = intern_(joined("Memcpy ", name_in(kDirections, record.copyKind), " (",
                               memory_name(record.srcKind), " -> ", memory_name(record.dstKind), ")"));
  return result;
}

Work Decoder::fill(const CUpti_ActivityMemset4& record) {
  Work result = work(SpanKind::Fill, record);
  result.name = intern_(joined("Memset (", memory_name(record.memoryKind), ")"));
  return result;
}

Work Decoder::wait(const CUpti_ActivitySynchronization& record) {
  constexpr std::array kNames{"Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync",
                              "Context Sync"};
  Work result = work(SpanKind::DeviceWait, record);
  result.name = intern_(name_in(kNames, record.type));
  if (record.streamId == UINT32_MAX || (record.streamId == 0 && library_.version >= kVersion13_2)) {
    result.stream = kWholeDevice;
  }
  return result;
}

Decoder::CallName Decoder::call_name(CUpti_CallbackDomain domain, CUpti_CallbackId call) {
  const auto [known, is_new] = call_names_.try_emplace({domain, call});
  if (!is_new) return known->second;
  const char* spelled = nullptr;
  const bool named =
      library_.get_callback_name(domain, call, &spelled) == CUPTI_SUCCESS && spelled != nullptr;
  const std::string name = named ? std::string(without_versions(spelled)) : joined("CUDA call ", call);
  return known->second = {intern_(name), name.ends_with("Query")};
}

// Keyed on the text: the address is CUPTI's, and may be used again after a module is unloaded.
StringId Decoder::kernel_name(const char* mangled) {
  wanted_name_ = mangled != nullptr ? mangled : "(unnamed kernel)";
  if (const auto known = kernel_names_.find(wanted_name_); known != kernel_names_.end()) return known->second;
  if (kernel_names_.size() >= kMostCachedKernelNames) kernel_names_.clear();
  // A plain name such as "f" would be taken for a type.
  const std::unique_ptr<char, void (*)(void*)> readable(
      wanted_name_.starts_with("_Z") ? abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return kernel_names_[wanted_name_] = intern_(readable ? readable.get() : wanted_name_.c_str());
}

StringId Decoder::geometry(const CUpti_ActivityKernel9& record) {
  const std::int64_t shared_bytes = std::int64_t{record.staticSharedMemory} + record.dynamicSharedMemory;
  const std::array<std::int64_t, 8> values{record.blockX,
                                           record.blockY,
                                           record.blockZ,
                                           record.gridX,
                                           record.gridY,
                                           record.gridZ,
                                           record.registersPerThread,
                                           shared_bytes};
  if (const auto known = geometries_.find(values); known != geometries_.end()) return known->second;
  if (geometries_.size() >= kMostGeometries) return StringId::None;
  return geometries_[values] =
             intern_(joined(R"({"block":[)", values[0], ",", values[1], ",", values[2], R"(],"grid":[)",
                            values[3], ",", values[4], ",", values[5], R"(],"registers per thread":)",
                            values[6], R"(,"shared memory":)", values[7], "}"));
}

}  // namespace stepscope::cupti
