// Two runs side by side. docs/diff.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/analysis/diff/change.h"
#include "model/analysis/diff/gradient_diff.h"
#include "model/store/snapshot.h"

namespace stepscope {

struct TimeRow {
  std::string name;
  Change ns;  // In a mean step, as are the calls.
  Change calls;
};

struct MemoryRow {
  std::string allocator;
  std::string name;
  Change bytes;
};

struct StepCounts {
  std::size_t a = 0;
  std::size_t b = 0;
};

// Every list has the largest change first.
struct ProcessDiff {
  std::optional<std::int32_t> rank;
  std::vector<std::string> notes;  // What makes the comparison less than fair or whole.

  std::string timed_kind;  // "light", "detailed" or "all"
  StepCounts timed_steps;
  std::optional<Change> step_ns;
  std::vector<TimeRow> phases;

  StepCounts detailed_steps;
  std::vector<TimeRow> modules;    // Forward and backward, with submodules.
  std::vector<TimeRow> operators;  // Without their children.
  std::vector<TimeRow> kernels;

  std::vector<MemoryRow> memory;
  GradientDiff gradients;
};

struct RunDiff {
  double tolerance_percent = 0;
  std::vector<std::string> notes;
  std::vector<ProcessDiff> processes;
};

ProcessDiff diff_processes(const Process& a, const Process& b, double tolerance_percent);
RunDiff diff_runs(const Snapshot& a, const Snapshot& b, double tolerance_percent);

std::string diff_json(const RunDiff& diff);
std::string diff_text(const RunDiff& diff);

}  // namespace stepscope
