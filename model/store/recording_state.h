// How a process was recorded: its pauses, its level of detail, what that cost, and the limits that it met.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/format/definitions.h"
#include "model/store/append_log.h"
#include "model/store/time_range.h"

namespace stepscope {

struct History;

struct Pause {
  TimeRange time;
  std::int64_t steps = 0;          // That ended in it. They have no numbers.
  std::int64_t earlier_steps = 0;  // Likewise, in all earlier pauses.
};

// As the Cost kinds of ScalarKind explain.
struct MeasuredCost {
  double steps_ns = 0;
  double own_ns = 0;
  double detail_ns = 0;
  double asked_ns = 0;
  std::int64_t sampling_period = 0;
};

struct RecordingState {
  static constexpr std::size_t kMostPauses = 65'536;
  static constexpr std::size_t kMostLimits = 64;

  AppendLog<Pause, 16> pauses;      // Those that have ended. The older half goes at kMostPauses.
  std::optional<Pause> open_pause;  // Up to the last sign of life.
  std::int64_t pause_count = 0;     // These two count them all, the open one too.
  std::int64_t paused_ns = 0;
  std::optional<DetailMode> level;  // If it has changed since the start.
  std::optional<MeasuredCost> cost;
  std::vector<std::string> limits;  // A sentence for each table that filled up.

  std::int64_t unrecorded_steps() const;
  const Pause* last_pause_before(std::int64_t time_ns) const;  // The last that began earlier.
  std::vector<Pause> pauses_within(TimeRange range) const;     // Those that overlap it, whole.
};

const RecordingState& recording_state(const History& history);

}  // namespace stepscope
