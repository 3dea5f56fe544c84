// Each rank's times over many steps, and the words for its clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/analysis/ranks/waiting.h"

namespace stepscope {

// Over the steps in which it is known.
struct MeanTime {
  std::int64_t sum_ns = 0;
  std::int64_t steps = 0;

  void add(std::optional<std::int64_t> time_ns);
  std::optional<std::int64_t> mean_ns() const;
};

struct RankTotal {
  MeanTime duration;
  MeanTime in_collectives;
  MeanTime waiting;
  MeanTime late;
  std::int64_t latest_in_steps = 0;
};

void add_to_totals(const StepWaits& waits, std::vector<RankTotal>& by_place);

// "same clock", "+3.20 s ± 41.0 µs": what is added to its times to put them beside the first process's.
std::string clock_offset_text(const Snapshot& snapshot, const Process& process);
// "one clock", "clocks ± 41.0 µs", "clock error unknown"
std::string clocks_text(const JobIndex& job);

}  // namespace stepscope
