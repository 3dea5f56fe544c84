// What a late rank was doing while the others waited: where its steps took longer than theirs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/analysis/ranks/waiting.h"

namespace stepscope {

struct LateStep {
  std::int64_t number = 0;
  std::int64_t duration_ns = 0;
  std::int64_t late_ns = 0;
  PartTimes excess_ns{};  // Over the typical rank's work.

  // For a rank whose lateness is known.
  static LateStep of(const StepWaits& waits, std::int64_t step, std::size_t place);
};

// Each is given only if it accounts for half of the lateness or more. Times are medians over the steps.
struct Activity {
  std::optional<std::size_t> part;  // Of kStepPartNames.
  std::int64_t part_excess_ns = 0;
  bool has_detail = false;  // The rest needs the operators of a step, from this rank and from another.
  ModuleId module{};
  std::optional<Span> span;  // An operator; or with `is_between_operators`, the one that follows.
  bool is_between_operators = false;
  std::int64_t site_excess_ns = 0;
  StringId range{};  // The user's own, around the time between operators.
};

Activity part_of_lateness(std::span<const LateStep> steps);  // Only the part, which is cheap.
Activity activity_of(const JobIndex& job, std::size_t place, std::span<const LateStep> steps);

// "in the forward pass, in encoder.1, in Python code before aten::relu at train.py:14"
std::string activity_text(const Process& process, const Activity& activity);

std::int64_t median_of(std::vector<std::int64_t> values);  // The lower one; 0 of none.

}  // namespace stepscope
