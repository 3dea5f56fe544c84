// How long each rank of a job waited for others in one step, and for whom.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/analysis/inventory.h"
#include "model/analysis/ranks/matching.h"

namespace stepscope {

using PartTimes = std::array<std::int64_t, kStepPartNames.size()>;

// What is not known is empty.
struct RankStep {
  const Step* step = nullptr;                     // Null if the rank has no exact step of that number.
  std::optional<std::int64_t> in_collectives_ns;  // With any in flight: waiting or transfer.
  std::optional<std::int64_t> waiting_ns;
  // How much longer the typical other rank waited, if this one was last to some of their collectives.
  std::optional<std::int64_t> late_ns;
  std::size_t typical = 0;  // The place of that rank.
  PartTimes work_ns{};      // The step's parts, less the waiting that is known to lie in them.
};

struct StepWaits {
  std::vector<RankStep> ranks;  // By place.
  // The calls themselves are gone or were never recorded, so waiting is the time in collectives beyond the
  // least of any rank.
  bool is_from_totals = false;
  std::string why_unknown;  // If some rank's waiting is.

  std::optional<std::size_t> latest() const;  // The place of the rank that was most late, if one was.
};

StepWaits step_waits(const JobIndex& job, std::int64_t step);
StepWaits step_waits(const JobIndex& job, std::int64_t step, const std::vector<MatchedCollective>& matched);

// The steps whose waiting may be known, in order. Of more than `limit`, runs of consecutive ones from all
// over the run, up to its end: a stride alone could keep hitting the step that saves a checkpoint.
std::vector<std::int64_t> steps_with_waits(const JobIndex& job, std::size_t limit);

}  // namespace stepscope
