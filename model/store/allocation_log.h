// Allocation events: an immutable chunk for each frame, keyed by the time that it spans.
#pragma once

#include <memory>
#include <vector>

#include "model/format/detail.h"
#include "model/store/append_log.h"
#include "model/store/time_range.h"

namespace stepscope {

class AllocationLog {
 public:
  void insert(std::vector<AllocationEvent> events);
  void append(const AllocationLog& other);  // Shares its chunks.

  // Those in [begin, end], in time order whatever the order of insertion.
  std::vector<AllocationEvent> events_in(TimeRange range) const;

  // Tell a reader that keeps results from when on they are out of date.
  std::size_t chunk_count() const { return chunks_.size(); }
  std::int64_t earliest_from(std::size_t first_chunk) const;  // The end of time if there are no such chunks.
  // Of the first chunks. Paging can replace those that such a reader has seen, and this then differs.
  std::uint64_t fingerprint(std::size_t chunks) const;

 private:
  static constexpr std::size_t kGroupSize = 64;

  struct Chunk {
    TimeRange time;
    std::shared_ptr<const std::vector<AllocationEvent>> events;
    std::uint64_t fingerprint = 0;  // With those before it.
  };
  void push_back(Chunk chunk);

  AppendLog<Chunk> chunks_;
  AppendLog<TimeRange> group_times_;  // Of each full group of chunks, so that a query can skip it.
};

}  // namespace stepscope
