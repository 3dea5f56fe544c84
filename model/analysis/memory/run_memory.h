// The memory of one allocator of a process over its whole recording.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "model/analysis/memory/detailed_parts.h"
#include "model/analysis/memory/step_memory.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Immutable, so any thread may read one.
struct RunMemory {
  Allocator allocator;
  // In time order, never overlapping. A step in which detail paused has several. A light step has none,
  // but for a moment at which the allocator ran out of memory.
  std::vector<StepMemoryPtr> steps;
  bool complete = true;  // All of them are.

  // Of the whole recording, light steps included. May exceed the peak of `peak_step`.
  std::optional<std::uint64_t> peak_bytes;
  std::optional<std::uint64_t> peak_reserved_bytes;  // Of a device.
  // These three cover the complete ones of `steps`.
  StepMemoryPtr peak_step;  // Null without any.
  CategoryBytes peak_by_category;
  std::map<std::string, CategoryBytes, std::less<>> unseen_by_device;  // Each category's own peak.

  // Null where there is no detail.
  StepMemoryPtr at(std::int64_t time_ns) const;
  StepMemoryPtr of_step(std::int64_t step) const;  // The longest of several.
};

using RunMemoryPtr = std::shared_ptr<const RunMemory>;

// Follows one process as it grows, and computes each finished step once. Use it from one thread at a time,
// and not from the GUI's. Of a paged process it takes the pages in memory, and so stays within their budget.
class MemoryAnalysis {
 public:
  explicit MemoryAnalysis(Allocator allocator = {}) : allocator_(allocator) {}

  // Null if stopped; what was done by then is kept. Given another process, it starts afresh.
  RunMemoryPtr update(const Process& process, const std::stop_token& stop = {});

 private:
  struct Result {
    DetailedPart part;
    StepMemoryPtr memory;
    bool ends_in_doubt = false;  // The blocks alive at its end are not known for sure.
  };

  void drop_outdated(const Process& process, const std::vector<DetailedPart>& parts);

  Allocator allocator_;
  StreamId stream_{};
  std::size_t chunks_seen_ = 0;
  std::uint64_t fingerprint_ = 0;  // Of those chunks.
  std::vector<Result> results_;
};

RunMemoryPtr analyse_memory(const Process& process, Allocator allocator = {});

struct MemoryColumn {
  enum class State : std::uint8_t { NotRecorded, Incomplete, Known };
  State state = State::NotRecorded;
  MemoryMoment highest;  // Known only: the column's moment with the highest total.
};

// Cuts the range into that many equal columns. Reads the changes only of steps that span several columns.
std::vector<MemoryColumn> memory_columns(const RunMemory& memory, TimeRange range, std::size_t count);

}  // namespace stepscope
