// What the reports list, and under which names.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// Unique within a model. What was replaced yields its path and is called "head.weight (replaced, id 3)".
struct ListedName {
  std::string model;
  std::string path;
};

struct Inventory {
  std::map<ModuleId, ListedName> modules;
  // Those that a module holds, that got a gradient or that are in an optimizer.
  std::map<ParameterId, ListedName> parameters;
  std::map<ParameterId, ListedName> buffers;  // Those that a module holds.
  bool has_several_models = false;
};

Inventory take_inventory(const Process& process);

struct NamedTotal {
  std::string_view name;
  TimeTotal total;
};

// Longest total first.
std::vector<NamedTotal> totals_by_name(const Catalog& catalog, const std::map<StringId, TimeTotal>& totals);

// Runs of consecutive steps, each as its first and last.
using StepRanges = std::vector<std::array<std::int64_t, 2>>;
void append_step(StepRanges& ranges, std::int64_t step);

StepRanges compacted_steps(const History& history);
std::uint64_t detailed_step_count(const History& history);  // Compacted ones too.

// The steps whose operators are held. Where a capture lacks detail frames, it claims only what it can vouch
// for.
struct CoveredSteps {
  StepRanges wholly;
  StepRanges partly;
};
// They differ for a paged process, whose totals are the capture's.
enum class Holder : bool { Memory, Capture };
CoveredSteps covered_steps(const Process& process, Holder holder = Holder::Memory);

bool was_evicted(const Process& process, TimeRange time);  // All the detail that it had.
// As History::nearest_detailed_step(), among the steps whose operators were not evicted.
std::optional<std::int64_t> nearest_step_in_capture(const Process& process, std::int64_t step);

inline constexpr std::array<std::string_view, kPhaseCount + 1> kStepPartNames{"data", "forward", "backward",
                                                                              "optimizer", "other"};
std::array<std::int64_t, kStepPartNames.size()> step_parts_ns(const Step& step);

// Marks, gradient readings and the like, as opposed to spans.
std::uint64_t dropped_other_records(const History& history);

}  // namespace stepscope
