// The overview of the pages that are not in memory, kept within a number of cells.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "model/index/page.h"

namespace stepscope {

class OverviewIngest {
 public:
  void add(const LaneKey& key, const CoarseCells& cells);
  void add(const std::map<LaneKey, Lane>& lanes, TimeRange ends);  // Those of a page that is let go.
  // Their cells go when room is next needed; until then, coverage keeps them from being drawn.
  void set_evicted(std::span<const TimeRange> times) { evicted_.assign(times.begin(), times.end()); }

  // Beyond the limit, cells are joined until half of it is free.
  void keep_within(std::size_t most_cells);
  const std::map<LaneKey, Lane>& lanes();

 private:
  std::size_t join_cells();
  bool is_evicted(TimeRange time) const;

  std::map<LaneKey, Lane> lanes_;
  std::map<LaneKey, CoarseCells> waiting_;  // A lane takes many cells at once for the price of a few.
  std::size_t cells_ = 0;
  int shift_ = 0;
  std::vector<TimeRange> evicted_;
};

}  // namespace stepscope
