#include "tests/capture/retention/simulated_week.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <utility>

#include "model/analysis/findings/diagnose.h"
#include "model/analysis/gradients/step_tree.h"
#include "model/format/digest.h"

namespace stepscope {
namespace {

constexpr StringId kOperatorName{1};
constexpr StringId kLoggedName{2};
constexpr ThreadId kThread{1};
constexpr std::uint32_t kModel = 1;
constexpr std::uint32_t kOptimizer = 1;

// From 1 to 2, in steps that a double can square exactly.
double noise(std::int64_t step, std::uint64_t salt) {
  const std::uint64_t mixed = (static_cast<std::uint64_t>(step) + (salt << 40)) * 0x9e3779b97f4a7c15;
  return 1 + (static_cast<double>((mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9 >> 44) / 0x1p20);
}

bool is_exploding(const WeekPlan& plan, std::int64_t step) {
  return step >= plan.explosion_step() && step < plan.explosion_step() + WeekPlan::kExplosionSteps;
}

Definitions definitions_of(const WeekPlan& plan) {
  Definitions definitions{
      .process = ProcessInfo{.command = "train.py", .pid = 1, .rank = plan.rank, .begin_ns = kDayNs},
      .strings = {{kOperatorName, "aten::mm"}, {kLoggedName, "accuracy"}},
      .specs = {{SpecId{1}, "f32", "cpu", "strided", true, {64}, {1}}},
      .threads = {{kThread, 1, "main"}},
      .modules = {{ModuleId{kModel}, ModuleId::None, "Net", "", "Net"}},
      .optimizers = {{OptimizerId{kOptimizer}, "SGD", "", {{}}}}};
  for (std::uint32_t id = 1; id <= WeekPlan::kParameters; ++id) {
    definitions.parameters.push_back(
        {ParameterId{id}, false, {{ModuleId{kModel}, "weight" + std::to_string(id)}}, SpecId{1}, true});
    definitions.optimizers[0].groups[0].push_back(ParameterId{id});
  }
  if (plan.has_sharded_placement) definitions.placements = {{.id = PlacementId{1}, .shard_ranks = {0, 1}}};
  return definitions;
}

std::string fault_in_steps(const StepLog& steps, const WeekPlan& plan) {
  if (std::ssize(steps) != plan.steps) return "it has " + std::to_string(steps.size()) + " steps";
  for (const Step& step : steps.exact()) {
    if (step.time.end_ns != plan.end_ns(step.number) || step.loss != plan.loss(step.number))
      return "step " + std::to_string(step.number) + " is another";
  }
  for (const CompactedSteps& bucket : steps.compacted()) {
    ValueDigest loss;
    for (std::int64_t step = bucket.first_step; step < bucket.end_step; ++step)
      loss.add(step, plan.loss(step));
    const ValueDigest& kept = bucket.digest->loss;
    if (kept.count != loss.count || kept.minimum != loss.minimum || kept.maximum != loss.maximum ||
        kept.maximum_step != loss.maximum_step || bucket.digest->end_ns != plan.end_ns(bucket.end_step - 1))
      return "the bucket from step " + std::to_string(bucket.first_step) + " is wrong";
  }
  return steps[0].compacted || steps.back().compacted ? "the first or last step is not exact" : "";
}

// As the gradient heatmap draws the whole run, and as a click on the brightest cell finds its step.
std::string fault_in_spike(const History& history, const WeekPlan& plan) {
  constexpr std::uint64_t kPixels = 1920;
  const std::array parameters{WeekPlan::kSpikingParameter};
  StepTree tree(Metric::Norm, parameters, StepTree::leaf_for_drawing(parameters.size()));
  tree.update(history, {});
  const auto width = static_cast<std::int64_t>(std::bit_ceil((history.steps.size() / kPixels) + 1));
  const std::vector<Tally> cells = tree.reduce(history, 0, width, (plan.steps + width - 1) / width);
  if (!std::ranges::all_of(cells, &Tally::has_value)) return "the heatmap has a hole";
  const auto brightest = std::ranges::max_element(cells, {}, &Tally::maximum);
  const std::int64_t first_step = (brightest - cells.begin()) * width;
  const auto place =
      find_reading(history, Metric::Norm, parameters, first_step, first_step + width, Extreme::Largest);
  const bool is_seen =
      brightest->maximum == WeekPlan::kSpikeNorm && place && place->step == plan.spike_step();
  return is_seen ? "" : "the spike does not show at full zoom-out";
}

}  // namespace

double WeekPlan::loss(std::int64_t step) const {
  return noise(step, 0) * (is_exploding(*this, step) ? 128 : 1);
}

double WeekPlan::norm(std::int64_t step, ParameterId parameter) const {
  if (step == spike_step() && parameter == kSpikingParameter) return kSpikeNorm;
  return noise(step, raw(parameter)) * (is_exploding(*this, step) ? 1024 : 1);
}

SimulatedWeek::SimulatedWeek(const WeekPlan& plan, PublisherOptions options) : plan_(plan) {
  options.queue_bytes = std::size_t{256} << 10;
  if (!options.warn) {
    options.warn = [](const std::string& message) {
      std::fprintf(stderr, "the publisher warns: %s\n", message.c_str());
      std::abort();
    };
  }
  publisher_.emplace(std::move(options));
  publisher_->publish(definitions_of(plan));
}

void SimulatedWeek::run_until(std::int64_t end_step) {
  while (step_ < end_step) {
    Summary summary;
    if (step_ == 0) summary.marks.push_back({kDayNs, MarkKind::OptimizerCreated, kOptimizer});
    for (const std::int64_t last = std::min(end_step, step_ + plan_.steps_per_frame); step_ < last; ++step_)
      add_step(summary);
    summary.until_ns = plan_.end_ns(step_ - 1) + 1;
    publisher_->publish(std::move(summary));
  }
}

void SimulatedWeek::add_step(Summary& summary) {
  const TimeRange time{plan_.end_ns(step_ - 1), plan_.end_ns(step_)};
  const auto at = [&](std::int64_t tenths) { return time.begin_ns + (time.duration_ns() / 10 * tenths); };
  const bool is_detailed = plan_.is_detailed(step_);
  if (is_detailed) summary.marks.push_back({time.begin_ns, MarkKind::DetailOn});
  summary.marks.insert(summary.marks.end(), {{at(1), MarkKind::ForwardBegin, kModel},
                                             {at(4), MarkKind::ForwardEnd, kModel},
                                             {at(4), MarkKind::BackwardBegin},
                                             {at(8), MarkKind::BackwardEnd},
                                             {at(9), MarkKind::OptimizerBegin, kOptimizer},
                                             {time.end_ns, MarkKind::OptimizerEnd, kOptimizer}});
  if (is_detailed) {
    summary.marks.push_back({time.end_ns, MarkKind::DetailOff});
    publish_detail({at(1), at(4)});
  }
  summary.scalars.push_back({at(4), ScalarKind::Loss, {}, plan_.loss(step_)});
  summary.scalars.push_back({at(9), ScalarKind::Logged, kLoggedName, noise(step_, 9)});
  GradientReading& reading = summary.gradients.emplace_back(GradientReading{.time_ns = at(9)});
  for (std::uint32_t id = 1; id <= WeekPlan::kParameters; ++id) {
    const double norm = plan_.norm(step_, ParameterId{id});
    reading.rows.push_back(
        {ParameterId{id}, GradientState::Measured, {.count = 64, .sum_squares = norm * norm}});
  }
}

void SimulatedWeek::publish_detail(TimeRange time) {
  const std::int64_t slot_ns = time.duration_ns() / plan_.spans_per_detail;
  Detail detail;
  for (int slot = 0; slot < plan_.spans_per_detail; ++slot) {
    const std::int64_t begin_ns = time.begin_ns + (slot * slot_ns);
    const std::int64_t duration_ns = std::uniform_int_distribution<std::int64_t>(1, slot_ns)(random_);
    detail.spans.push_back({.id = SpanId{(std::uint64_t{raw(kThread)} << 40) + ++spans_},
                            .begin_ns = begin_ns,
                            .end_ns = begin_ns + duration_ns,
                            .self_ns = duration_ns,
                            .thread = kThread,
                            .name = kOperatorName});
  }
  while (!publisher_->publish(detail)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void SimulatedWeek::redefine() {
  publisher_->publish(Definitions{.parameters = definitions_of(plan_).parameters});
}

void SimulatedWeek::finish() {
  const std::int64_t end_ns = plan_.end_ns(step_ - 1) + 2;
  publisher_->publish(Summary{.until_ns = end_ns, .ended = true, .marks = {{end_ns, MarkKind::Stopped}}});
  publisher_.reset();
}

std::uint64_t folder_bytes(const std::string& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::error_code removed;
    const std::uint64_t size = entry.file_size(removed);
    if (!removed) bytes += size;
  }
  return bytes;
}

std::string fault_in(const Snapshot& snapshot, const WeekPlan& plan) {
  if (!snapshot.repairs.empty()) return snapshot.repairs.front().message;
  if (!snapshot.complete || snapshot.processes.empty()) return "it is not complete";
  const Diagnosis diagnosis = diagnose(snapshot);
  for (const auto& process : snapshot.processes) {
    for (const std::string& fault :
         {fault_in_steps(process->history.steps, plan), fault_in_spike(process->history, plan)}) {
      if (!fault.empty()) return fault;
    }
  }
  const bool is_found = std::ranges::any_of(diagnosis.findings, [&](const Finding& finding) {
    return finding.kind == "exploding" && finding.step == plan.explosion_step();
  });
  return is_found ? "" : "the explosion is not found at its step";
}

}  // namespace stepscope
