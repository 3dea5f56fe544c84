// Reads several lanes as one, in time order.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "model/store/lane.h"

namespace stepscope {

struct Clock;

class LaneMerge {
 public:
  // `lane` counts the lanes in the order they were added, which also breaks ties. False ends the reading.
  using Visit = std::function<bool(std::size_t lane, const SpanView& view)>;

  void add(const Lane& lane, std::int64_t from_ns = kAllTime.begin_ns);
  // Those that begin in `own`, merged by shared time.
  void add(const Lane& lane, TimeRange own, const Clock& clock);
  void run(const Visit& visit);

 private:
  // Reads a batch at a time, since lanes offer no iterator.
  struct Cursor {
    const Lane* lane = nullptr;
    TimeRange rest;
    const Clock* clock = nullptr;
    std::vector<SpanView> batch;
    std::size_t next = 0;

    bool has_span();
  };

  std::vector<Cursor> cursors_;
};

// Where to begin reading a lane so as not to miss a span that is open at that time.
std::int64_t begin_of_span_before(const Lane& lane, std::int64_t time_ns);

}  // namespace stepscope
