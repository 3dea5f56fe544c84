#pragma once

#include <cstddef>
#include <optional>

#include "model/format/summary.h"

namespace stepscope {

// The statistics of one gradient, added up over the shards that have come.
struct ShardSums {
  std::size_t shards = 0;
  Statistics statistics;               // Full only if every shard's are.
  std::optional<Histogram> histogram;  // Likewise.

  void add(const GradientRow& shard);
};

}  // namespace stepscope
