#include "model/sources/trace/outbox.h"

#include <utility>

namespace stepscope::trace {
namespace {

// Enough that each lane gets a fair share, and few enough to stay in the processor's cache.
constexpr std::size_t kBatchRecords = 8192;

}  // namespace

Span& Outbox::append(const Span& span) {
  if (detail_.spans.empty()) detail_.spans.reserve(kBatchRecords);
  Span& added = detail_.spans.emplace_back(span);
  added.begin_ns += base_ns_;
  added.end_ns += base_ns_;
  shift(added.forward);
  return added;
}

void Outbox::add(const Span& span, ShapeId inputs) {
  Span& added = append(span);
  if (inputs != ShapeId::None) {
    const std::span<const TensorUse> tensors = shapes_.tensors(inputs);
    added.input_count = static_cast<std::uint32_t>(tensors.size());
    if (detail_.tensors.empty()) detail_.tensors.reserve(2 * kBatchRecords);
    detail_.tensors.insert(detail_.tensors.end(), tensors.begin(), tensors.end());
  }
  flush_if_full();
}

void Outbox::add(const Span& span, const Launch& launch) {
  if (!has_launch(span.kind)) return add(span, ShapeId::None);
  append(span);
  if (detail_.launches.empty()) detail_.launches.reserve(kBatchRecords);
  Launch& added = detail_.launches.emplace_back(launch);
  shift(added.call);
  shift(added.op);
  flush_if_full();
}

void Outbox::add(AllocationEvent event) {
  event.time_ns += base_ns_;
  detail_.allocations.push_back(event);
  flush_if_full();
}

void Outbox::add(Summary summary) {
  flush();
  summary.until_ns += base_ns_;
  for (Mark& mark : summary.marks) mark.time_ns += base_ns_;
  for (Scalar& scalar : summary.scalars) scalar.time_ns += base_ns_;
  for (DeviceMemory& memory : summary.device_memory) memory.time_ns += base_ns_;
  for (Observation& observation : summary.observations) observation.time_ns += base_ns_;
  for (Collective& call : summary.collectives) {
    call.begin_ns += base_ns_;
    call.end_ns += base_ns_;
  }
  summary.definition_frames = 1;
  summary.detail_frames = detail_count_;
  send(std::move(summary));
}

void Outbox::flush_if_full() {
  if (detail_.spans.size() >= kBatchRecords || detail_.allocations.size() >= kBatchRecords ||
      detail_.tensors.size() >= 2 * kBatchRecords) {
    flush();
  }
}

void Outbox::flush() {
  if (detail_.spans.empty() && detail_.allocations.empty()) return;
  ++detail_count_;
  send(std::exchange(detail_, {}));
}

}  // namespace stepscope::trace
