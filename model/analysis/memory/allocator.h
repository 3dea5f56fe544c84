// The CPU's allocator or one device's. Their bytes are analysed apart and never added up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

struct ValueDigest;

struct Allocator {
  static constexpr std::int32_t kCpu = -1;

  std::int32_t device = kCpu;

  bool is_cpu() const { return device == kCpu; }
  std::string name() const;         // "CPU", "GPU 0"
  std::string in_words() const;     // "the CPU", "GPU 0"
  std::string spec_device() const;  // As TensorSpec::device: "cpu", "cuda:0".
  auto operator<=>(const Allocator&) const = default;
};

std::vector<Allocator> allocators_of(const Process& process);  // The CPU, then each device that was seen.
const AllocationLog& allocations_of(const Process& process, Allocator allocator);

struct StepBytes {
  std::optional<std::uint64_t> live;  // At the step's end.
  std::optional<std::uint64_t> peak;
  std::optional<std::uint64_t>
      reserved;  // The most that a device's allocator held in the step, in use or not.
};

// What an allocator has counted for itself, in detailed and light steps alike. A copy is cheap.
class AllocatorCounts {
 public:
  AllocatorCounts(const History& history, Allocator allocator);

  const AppendLog<DeviceMemory>& records() const { return records_; }  // None for the CPU.
  std::size_t records_until(std::int64_t time_ns) const;
  std::optional<std::uint64_t> reserved_at(std::int64_t time_ns) const;
  StepBytes of_step(const Step& step) const;
  // Null where the bucket has nothing of it.
  const ValueDigest* of_bucket(const CompactedSteps& bucket,
                               std::optional<std::uint64_t> StepBytes::* field) const;
  StepBytes of_run(const StepLog& steps) const;  // Without `live`.

 private:
  StepBytes of_records(std::size_t first, std::size_t end) const;

  Allocator allocator_;
  std::optional<std::uint64_t> cpu_peak_bytes_;
  AppendLog<DeviceMemory> records_;
};

// A request that an allocator could not meet.
struct Refusal {
  Allocator allocator;
  Observation seen;

  std::uint64_t asked_bytes() const { return seen.count; }
};

std::vector<Refusal> refusals_of(const History& history);  // In time order.

}  // namespace stepscope
