#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/store/clocks.h"

namespace stepscope {

// From the hosts' wall clocks and the collectives that they share. Null if all processes share one clock.
std::shared_ptr<const Clocks> align_clocks(const Snapshot& snapshot);

// The same for a snapshot that grows: the work is done again only when there is enough that is new.
class ClockAligner {
 public:
  void align(Snapshot& snapshot);  // Sets its `clocks` and its `time`.

 private:
  std::shared_ptr<const Clocks> clocks_;
  std::vector<StreamId> streams_;
  std::uint64_t collectives_ = 0;
  std::int64_t recorded_ns_ = 0;
};

}  // namespace stepscope
