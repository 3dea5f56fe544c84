#include "model/analysis/diff/run_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "model/analysis/gpu/device_work.h"
#include "model/analysis/memory/run_memory.h"
#include "model/analysis/span_queries.h"
#include "model/store/paging.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

constexpr std::int64_t kWarmUpSteps = 3;
constexpr std::size_t kEnoughSteps = 10;
// Among hundreds of tiny operators, some always differ by more than the tolerance.
constexpr double kLeastShareOfStep = 0.005;

using Steps = std::vector<const Step*>;

Steps steps_after_warm_up(const StepLog& log) {
  const std::int64_t first = std::min(kWarmUpSteps, std::ssize(log) / 2);
  Steps steps;
  for (const Step& step : log.exact_from(first)) {
    if (!step.follows_pause) steps.push_back(&step);
  }
  return steps;
}

Steps only(Steps steps, StepDetail detail) {
  std::erase_if(steps, [&](const Step* step) { return step->detail != detail; });
  return steps;
}

template <typename Read>
std::vector<double> values_of(const Steps& steps, Read read) {
  std::vector<double> values;
  for (const Step* step : steps) values.push_back(static_cast<double>(read(*step)));
  return values;
}

void sort_by_change(std::vector<TimeRow>& rows) {
  std::ranges::stable_sort(rows, comes_before, &TimeRow::ns);
}

// Detail slows a step, so like is compared with like.
void compare_step_times(const Process& a, const Process& b, double share, ProcessDiff& diff) {
  Steps of_a = steps_after_warm_up(a.history.steps);
  Steps of_b = steps_after_warm_up(b.history.steps);
  diff.timed_kind = "all";
  for (const StepDetail detail : {StepDetail::Light, StepDetail::Full}) {
    const std::size_t fewest = detail == StepDetail::Light ? kEnoughSteps : 1;
    if (std::min(only(of_a, detail).size(), only(of_b, detail).size()) < fewest) continue;
    of_a = only(of_a, detail);
    of_b = only(of_b, detail);
    diff.timed_kind = detail == StepDetail::Light ? "light" : "detailed";
    break;
  }
  diff.timed_steps = {of_a.size(), of_b.size()};
  if (of_a.empty() || of_b.empty()) {
    diff.notes.emplace_back("Step times are not compared, since a run has no steps.");
    return;
  }
  if (diff.timed_kind == "all") diff.notes.emplace_back("Step times mix detailed steps with light ones.");

  const auto duration_ns = [](const Step& step) { return step.time.duration_ns(); };
  diff.step_ns = compare_steps(values_of(of_a, duration_ns), values_of(of_b, duration_ns), {share});
  for (std::size_t part = 0; part < kStepPartNames.size(); ++part) {
    const auto part_ns = [&](const Step& step) { return step_parts_ns(step)[part]; };
    diff.phases.push_back(
        {std::string(kStepPartNames[part]), compare_steps(values_of(of_a, part_ns), values_of(of_b, part_ns),
                                                          {share, kLeastShareOfStep * *diff.step_ns->a})});
  }
  sort_by_change(diff.phases);
}

struct StepSeries {
  std::vector<double> ns;
  double calls = 0;
};
using SeriesByName = std::map<std::string, StepSeries>;

struct DetailSeries {
  std::vector<TimeRange> steps;
  double mean_step_ns = 0;
  SeriesByName modules;
  SeriesByName operators;
  SeriesByName kernels;

  DetailSeries(const Process& process, bool by_model) {
    const StepRanges covered = covered_steps(process).wholly;
    for (const Step* step : only(steps_after_warm_up(process.history.steps), StepDetail::Full)) {
      const auto range =
          std::ranges::lower_bound(covered, step->number, {}, [](auto each) { return each[1]; });
      if (range != covered.end() && (*range)[0] <= step->number) steps.push_back(step->time);
    }
    const Inventory inventory = take_inventory(process);
    for (std::size_t index = 0; index < steps.size(); ++index) {
      mean_step_ns += static_cast<double>(steps[index].duration_ns()) / static_cast<double>(steps.size());
      const Totals totals = totals_in(process, steps[index]);
      for (const auto& [name, total] : totals.operators)
        add(operators[std::string(process.catalog.text(name))], index, total.self_ns, total.count);
      for (const auto& [id, total] : totals.modules) {
        const auto listed = inventory.modules.find(id);
        if (listed == inventory.modules.end()) continue;
        StepSeries& series = modules[module_name(listed->second, by_model)];
        add(series, index, total.forward_ns, total.calls);
        add(series, index, total.backward_ns, 0);
      }
    }
    add_kernels(process);
  }

 private:
  // Each goes to the step that launched it, however late it ran.
  void add_kernels(const Process& process) {
    for_each_on_track(process, Track::Device, kAllTime, {}, [&](const SpanView& work) {
      const std::int64_t launch_ns = launch_time_ns(work);
      const auto step = std::ranges::upper_bound(steps, launch_ns, {}, &TimeRange::end_ns);
      if (work.span.kind != SpanKind::Kernel || step == steps.end() || launch_ns < step->begin_ns) return;
      add(kernels[std::string(process.catalog.text(work.span.name))], step - steps.begin(),
          work.span.duration_ns(), 1);
    });
  }

  static std::string module_name(const ListedName& name, bool by_model) {
    if (name.path.empty()) return by_model ? name.model : "(model)";
    return by_model ? name.model + ':' + name.path : name.path;
  }

  void add(StepSeries& series, std::size_t index, std::int64_t ns, std::uint64_t calls) const {
    series.ns.resize(steps.size());
    series.ns[index] += static_cast<double>(ns);
    series.calls += static_cast<double>(calls);
  }
};

std::vector<TimeRow> compare_by_name(SeriesByName a, SeriesByName b, Tolerance tolerance) {
  const auto mean_calls = [](const StepSeries& series) {
    return series.ns.empty() ? std::nullopt
                             : std::optional(series.calls / static_cast<double>(series.ns.size()));
  };
  for (const auto& [name, series] : b) a.try_emplace(name);
  std::vector<TimeRow> rows;
  for (const auto& [name, own] : a) {
    const StepSeries& other = b[name];
    rows.push_back({name, compare_steps(own.ns, other.ns, tolerance),
                    compare_exactly(mean_calls(own), mean_calls(other))});
  }
  sort_by_change(rows);
  return rows;
}

void compare_detail(const Process& a, const Process& b, double share, ProcessDiff& diff) {
  const bool by_model = diff.gradients.has_several_models;
  DetailSeries of_a(a, by_model);
  DetailSeries of_b(b, by_model);
  diff.detailed_steps = {of_a.steps.size(), of_b.steps.size()};
  if (of_a.steps.empty() || of_b.steps.empty()) {
    diff.notes.emplace_back("Modules, operators and kernels are not compared: a run has no detailed step.");
    return;
  }
  const Tolerance tolerance{share, kLeastShareOfStep * of_a.mean_step_ns};
  diff.operators = compare_by_name(std::move(of_a.operators), std::move(of_b.operators), tolerance);
  diff.kernels = compare_by_name(std::move(of_a.kernels), std::move(of_b.kernels), tolerance);
  if (of_a.modules.empty() == of_b.modules.empty())  // A trace may not know its modules.
    diff.modules = compare_by_name(std::move(of_a.modules), std::move(of_b.modules), tolerance);
}

void compare_memory(const Process& a, const Process& b, ProcessDiff& diff) {
  const std::vector<Allocator> in_b = allocators_of(b);
  for (const Allocator allocator : allocators_of(a)) {
    if (std::ranges::find(in_b, allocator) == in_b.end()) continue;
    const auto add = [&](std::string name, std::optional<std::uint64_t> own,
                         std::optional<std::uint64_t> other) {
      if (!own || !other || (*own == 0 && *other == 0)) return;
      diff.memory.push_back({allocator.name(), std::move(name), compare_exactly(*own, *other)});
    };
    const RunMemoryPtr of_a = analyse_memory(a, allocator);
    const RunMemoryPtr of_b = analyse_memory(b, allocator);
    add("peak", of_a->peak_bytes, of_b->peak_bytes);
    add("peak reserved", of_a->peak_reserved_bytes, of_b->peak_reserved_bytes);
    if (const std::size_t common = std::min(a.history.steps.size(), b.history.steps.size()); common > 0) {
      const auto live = [&](const History& history) {
        const Step& step = history.steps[common - 1];
        return step.compacted ? std::nullopt : AllocatorCounts(history, allocator).of_step(step).live;
      };
      add(fmt::format("alive after step {}", common - 1), live(a.history), live(b.history));
    }
    if (!of_a->peak_step || !of_b->peak_step || a.info.trace.has_value() != b.info.trace.has_value())
      continue;
    for (const MemoryCategory category : kMemoryCategories) {
      add(fmt::format("peak of {}", category_name(category)), of_a->peak_by_category[category],
          of_b->peak_by_category[category]);
    }
  }
  std::ranges::stable_sort(diff.memory, comes_before, &MemoryRow::bytes);
}

void note_limits(const Process& process, char run, std::vector<std::string>& notes) {
  if (const std::size_t compacted = process.history.steps.compacted_count(); compacted > 0)
    notes.push_back(fmt::format("{} steps of {} are compacted, and are left out.", compacted, run));
  if (is_paged_out(process, kAllTime)) {
    notes.push_back(
        fmt::format("{} is large, so its operators and memory by category are sampled: from its "
                    "start, its end and its anomalies.",
                    run));
  }
  if (recording_state(process.history).pause_count > 0)
    notes.push_back(fmt::format("{} was paused, so its steps may not be the same iterations.", run));
  if (process.history.dropped_spans > 0)
    notes.push_back(fmt::format("{} dropped spans, so some of its times are too low.", run));
}

}  // namespace

ProcessDiff diff_processes(const Process& a, const Process& b, double tolerance_percent) {
  ProcessDiff diff{.rank = a.info.rank};
  note_limits(a, 'A', diff.notes);
  note_limits(b, 'B', diff.notes);
  if (a.info.trace.has_value() != b.info.trace.has_value())
    diff.notes.emplace_back("A trace is compared with a capture, and each tool adds its own time.");
  compare_step_times(a, b, tolerance_percent / 100, diff);
  diff.gradients = diff_gradients(a, b);
  const auto sample_of_a = with_sample(a);
  const auto sample_of_b = with_sample(b);
  compare_detail(*sample_of_a, *sample_of_b, tolerance_percent / 100, diff);
  compare_memory(*sample_of_a, *sample_of_b, diff);
  if (diff.gradients.may_follow_from_clipping)
    diff.notes.emplace_back(
        "Gradients were clipped where they part, which spreads one layer's change to all.");
  return diff;
}

RunDiff diff_runs(const Snapshot& a, const Snapshot& b, double tolerance_percent) {
  RunDiff diff{.tolerance_percent = tolerance_percent};
  if (!a.complete) diff.notes.emplace_back("A is incomplete.");
  if (!b.complete) diff.notes.emplace_back("B is incomplete.");
  // A process without a rank stands beside rank 0.
  std::multimap<std::int32_t, const Process*> unmatched;
  for (const auto& process : b.processes) unmatched.emplace(process->info.rank.value_or(0), process.get());
  for (const auto& process : a.processes) {
    const auto [match, end] = unmatched.equal_range(process->info.rank.value_or(0));
    if (match == end) {
      diff.notes.push_back(fmt::format("Only A has {}.", process->label()));
      continue;
    }
    diff.processes.push_back(diff_processes(*process, *match->second, tolerance_percent));
    unmatched.erase(match);
  }
  for (const auto& [rank, process] : unmatched)
    diff.notes.push_back(fmt::format("Only B has {}.", process->label()));
  return diff;
}

}  // namespace stepscope
