// When to take the next snapshot of a growing store. One copies every process that has changed, which with
// hundreds of ranks would otherwise be most of a viewer's work.
#pragma once

#include <algorithm>
#include <chrono>

namespace stepscope {

class SnapshotPace {
 public:
  void when_due(const auto& take) {
    const Clock::time_point began = Clock::now();
    if (began < due_) return;
    take();
    const Clock::time_point ended = Clock::now();
    due_ = ended + std::clamp<Clock::duration>(kRestFactor * (ended - began), kShortestRest, kLongestRest);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kRestFactor = 4;
  static constexpr std::chrono::milliseconds kShortestRest{16};
  static constexpr std::chrono::milliseconds kLongestRest{500};

  Clock::time_point due_;
};

}  // namespace stepscope
