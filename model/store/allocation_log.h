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

  // Those in [begin, end], in time order whatever the order of insertion.
  std::vector<AllocationEvent> events_in(TimeRange range) const;

 private:
  struct Chunk {
    TimeRange time;
    std::shared_ptr<const std::vector<AllocationEvent>> events;
  };
  AppendLog<Chunk> chunks_;
};

}  // namespace stepscope
