#include "model/analysis/memory/allocator.h"

#include <algorithm>
#include <limits>
#include <set>

#include "model/analysis/memory/block.h"
#include "model/format/digest.h"
#include "model/format/observation_kind.h"

namespace stepscope {

std::string Allocator::name() const { return is_cpu() ? "CPU" : "GPU " + std::to_string(device); }
std::string Allocator::in_words() const { return is_cpu() ? "the CPU" : name(); }

std::string Allocator::spec_device() const {
  return is_cpu() ? std::string(kCpuDevice) : "cuda:" + std::to_string(device);
}

std::vector<Allocator> allocators_of(const Process& process) {
  std::set<Allocator> allocators{Allocator{}};
  for (const auto& [device, log] : process.device_allocations) allocators.insert({device});
  for (const auto& [device, log] : process.history.device_memory)
    allocators.insert({std::max(device, Allocator::kCpu)});
  return {allocators.begin(), allocators.end()};
}

const AllocationLog& allocations_of(const Process& process, Allocator allocator) {
  static const AllocationLog none;
  if (allocator.is_cpu()) return process.allocations;
  const auto found = process.device_allocations.find(allocator.device);
  return found != process.device_allocations.end() ? found->second : none;
}

AllocatorCounts::AllocatorCounts(const History& history, Allocator allocator)
    : allocator_(allocator), cpu_peak_bytes_(history.peak_bytes) {
  const auto found = history.device_memory.find(allocator.device);
  if (!allocator.is_cpu() && found != history.device_memory.end()) records_ = found->second;
}

std::size_t AllocatorCounts::records_until(std::int64_t time_ns) const {
  return std::ranges::upper_bound(records_, time_ns, {}, &DeviceMemory::time_ns) - records_.begin();
}

std::optional<std::uint64_t> AllocatorCounts::reserved_at(std::int64_t time_ns) const {
  const std::size_t count = records_until(time_ns);
  return count > 0 ? std::optional(records_[count - 1].reserved_bytes) : std::nullopt;
}

StepBytes AllocatorCounts::of_records(std::size_t first, std::size_t end) const {
  if (first >= end) return {};
  StepBytes bytes{records_[end - 1].allocated_bytes, 0, first > 0 ? records_[first - 1].reserved_bytes : 0};
  for (std::size_t index = first; index < end; ++index) {
    const DeviceMemory& record = records_[index];
    bytes.peak = std::max({*bytes.peak, record.peak_allocated_bytes, record.allocated_bytes});
    bytes.reserved = std::max(*bytes.reserved, record.reserved_bytes);
  }
  return bytes;
}

StepBytes AllocatorCounts::of_step(const Step& step) const {
  if (step.compacted) return {};
  if (allocator_.is_cpu()) return {step.live_bytes, step.peak_bytes};
  return of_records(records_until(step.time.begin_ns), records_until(step.time.end_ns));
}

const ValueDigest* AllocatorCounts::of_bucket(const CompactedSteps& bucket,
                                              std::optional<std::uint64_t> StepBytes::* field) const {
  const Digest& digest = *bucket.digest;
  const ValueDigest* bytes = nullptr;
  if (allocator_.is_cpu()) {
    if (field != &StepBytes::reserved)
      bytes = field == &StepBytes::live ? &digest.live_bytes : &digest.peak_bytes;
  } else if (const DeviceDigest* device = digest.memory_of(allocator_.device)) {
    bytes = field == &StepBytes::live ? &device->allocated_bytes : &device->peak_allocated_bytes;
    if (field == &StepBytes::reserved) bytes = &device->reserved_bytes;
  }
  return bytes != nullptr && bytes->has_value() ? bytes : nullptr;
}

StepBytes AllocatorCounts::of_run(const StepLog& steps) const {
  if (allocator_.is_cpu()) return {.peak = cpu_peak_bytes_};
  StepBytes all = of_records(0, records_.size());
  for (const CompactedSteps& bucket : steps.compacted()) {
    for (const auto field : {&StepBytes::peak, &StepBytes::reserved}) {
      if (const ValueDigest* bytes = of_bucket(bucket, field))
        all.*field = std::max((all.*field).value_or(0), static_cast<std::uint64_t>(bytes->maximum));
    }
  }
  return {.peak = all.peak, .reserved = all.reserved};
}

std::vector<Refusal> refusals_of(const History& history) {
  std::vector<Refusal> refusals;
  for (const Observation& seen : history.observations) {
    if (seen.kind != ObservationKind::OutOfMemory) continue;
    const bool names_device = seen.value >= 0 && seen.value <= std::numeric_limits<std::uint16_t>::max();
    refusals.push_back({{names_device ? static_cast<std::int32_t>(seen.value) : Allocator::kCpu}, seen});
  }
  std::ranges::stable_sort(refusals, {}, [](const Refusal& refusal) { return refusal.seen.time_ns; });
  return refusals;
}

}  // namespace stepscope
