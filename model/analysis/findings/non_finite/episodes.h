// The stretches of a run in which the loss or a gradient was not finite, from its summary alone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope::non_finite {

struct Episode {
  std::int64_t first = 0;  // Steps, inclusive.
  std::int64_t last = 0;
  bool all_skipped = false;  // By GradScaler.
  bool lasts = false;        // To the latest step.
  bool end_is_known = true;  // Or it goes on among compacted steps.

  std::int64_t length() const { return last - first + 1; }
};

// In order. A few steps that GradScaler skipped with a finite loss are how it finds its scale, and no
// episode.
std::vector<Episode> find_episodes(const Process& process);

// The first compacted step with a non-finite loss or gradient that lies in none of them.
std::optional<std::int64_t> first_unexamined_step(const StepLog& steps, const std::vector<Episode>& episodes);

}  // namespace stepscope::non_finite
