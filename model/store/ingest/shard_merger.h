// Turns the ranks' readings of their own shards into readings of whole gradients. A reading is held until the
// other ranks' have come, in whatever order, and each rank then gets the sums over its own shard ranks, so a
// replica never counts twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "model/store/distributed.h"
#include "model/store/snapshot.h"

namespace stepscope {

class ShardMerger {
 public:
  using Readings = std::map<StreamId, std::vector<GradientReading>>;

  static constexpr std::size_t kMostRows = 750'000;  // About 150 MB.

  // Beyond `most_rows`, the oldest readings are given up as unreadable.
  explicit ShardMerger(std::size_t most_rows = kMostRows);
  ~ShardMerger();

  static bool has_shards(const Summary& summary);
  // Takes the readings that have shards out of `summary`. The process's catalog must be up to date.
  void hold(const Process& process, const Distributed& distributed, Summary& summary);

  // Those that still wait become ready as unreadable, once each. They come again when they are whole.
  void show_waiting();
  Readings take_ready();

  // Those given up, and those from before that time that still wait.
  MissingShards missing(StreamId stream, std::int64_t before_ns) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
