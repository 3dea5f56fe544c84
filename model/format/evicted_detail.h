#pragma once

#include <vector>

#include "model/format/sequence_set.h"
#include "model/store/time_range.h"

namespace stepscope {

// The Detail frames that the writer removed on purpose. Their absence is no damage.
struct EvictedDetail {
  SequenceSet frames;
  std::vector<TimeRange> times;  // In which their records ended. May include time without detail.
  bool operator==(const EvictedDetail&) const = default;
};

}  // namespace stepscope
