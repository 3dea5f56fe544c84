#include "model/store/ingest/history_ingest.h"

#include <algorithm>
#include <utility>

#include "model/store/ingest/compaction.h"
#include "model/store/ingest/recording_ingest.h"

namespace stepscope {

HistoryIngest::HistoryIngest(History& history)
    : history_(history),
      phases_(history.phases),
      steps_(history, phases_),
      logged_(history.logged),
      hyperparameters_(history.hyperparameters) {}

void HistoryIngest::add(Summary summary, std::int64_t recording_begin_ns) {
  const std::int64_t until_ns = clamp_time(summary.until_ns);
  until_ns_ = std::max(until_ns_, until_ns);
  ingest_recording_state(summary, history_);
  for (const Mark& mark : summary.marks) add_mark({clamp_time(mark.time_ns), mark.kind, mark.subject});
  if (summary.ended) phases_.finish(until_ns);
  add_measurements(summary);
  steps_.settle(summary.ended ? kAllTime.end_ns : until_ns, recording_begin_ns);
  if (summary.ended) switch_detail(until_ns, false);
  add_series(summary);
  for (Binding binding : summary.bindings) {
    if (binding.role > BindingRole::OptimizerState) continue;
    binding.time_ns = clamp_time(binding.time_ns);
    history_.bindings[{binding.parameter, binding.role, binding.optimizer, binding.name}].push_back(binding);
  }
  for (const Drop& drop : summary.drops) add_drop(drop);
  for (Observation& observation : summary.observations) {
    observation.time_ns = clamp_time(observation.time_ns);
    history_.observations.push_back(std::move(observation));
  }
  for (DeviceMemory memory : summary.device_memory) {
    AppendLog<DeviceMemory>& log = history_.device_memory[memory.device];
    memory.time_ns =
        std::max(clamp_time(memory.time_ns), log.empty() ? kAllTime.begin_ns : log.back().time_ns);
    log.push_back(memory);
  }
  if (is_restoring_) return;
  steps_.fold_waiting(std::min(until_ns, rule_.earliest_end_ns().value_or(until_ns)));
  keep_within_budget();
}

bool HistoryIngest::set_budget(std::size_t bytes) {
  budget_bytes_ = bytes;
  return keep_within_budget();
}

bool HistoryIngest::keep_within_budget() {
  // What is always kept may itself be over the budget, and compacting after every step would take long.
  if (history_bytes(history_) <= std::max(budget_bytes_, compacted_bytes_ + (compacted_bytes_ / 4)))
    return false;
  compact(history_, budget_bytes_);
  const std::int64_t open_step_ns =
      history_.steps.empty() ? kAllTime.begin_ns + 1 : history_.steps.back().time.end_ns;
  history_.forgotten_records +=
      phases_.forget_since(open_step_ns, most_entries(budget_bytes_, sizeof(PhaseInterval)));
  forget_crowded_records(history_, budget_bytes_);
  logged_.follow_logs();
  hyperparameters_.follow_logs();
  compacted_bytes_ = history_bytes(history_);
  return true;
}

void HistoryIngest::add_late(std::vector<GradientReading> readings, std::int64_t recording_begin_ns) {
  for (GradientReading& reading : readings) steps_.add(std::move(reading));
  steps_.settle(until_ns_, recording_begin_ns);
  keep_within_budget();
}

void HistoryIngest::add_mark(const Mark& mark) {
  phases_.observe(mark);
  if (mark.kind == MarkKind::DetailOn || mark.kind == MarkKind::DetailOff) {
    switch_detail(mark.time_ns, mark.kind == MarkKind::DetailOn);
  }
  if (mark.kind == MarkKind::DetailOn) steps_.add_reason(mark);
  if (mark.kind == MarkKind::OptimizerSkipped) steps_.add_skip(mark.time_ns);

  const auto marked_end =
      mark.kind == MarkKind::UserStep ? std::optional(StepEnd{mark.time_ns}) : std::nullopt;
  const std::optional<StepEnd> end = is_restoring_ ? marked_end : rule_.observe(mark);
  if (!end) return;
  if (end->replaces_inferred) {
    user_marks_steps_ = mark.kind == MarkKind::UserStep;
    numbered_steps_ = 0;
    logged_.move_all_to_step_zero();
    hyperparameters_.move_all_to_step_zero();
  }
  phases_.note_step_end();
  steps_.add_end(*end);
}

void HistoryIngest::switch_detail(std::int64_t time_ns, bool on) {
  std::optional<std::int64_t>& since_ns = history_.detail_since_ns;
  AppendLog<TimeRange>& windows = history_.detail_windows;
  if (on == since_ns.has_value()) return;
  if (on) {
    since_ns = windows.empty() ? time_ns : std::max(time_ns, windows.back().end_ns);
  } else {
    if (time_ns > *since_ns) windows.push_back({*since_ns, time_ns});
    since_ns.reset();
  }
}

void HistoryIngest::add_measurements(Summary& summary) {
  for (GradientReading& reading : summary.gradients) {
    reading.time_ns = clamp_time(reading.time_ns);
    if (reading.point <= ReadPoint::BeforeClipping) steps_.add(std::move(reading));
  }
  for (WeightReading& weight : summary.weights) {
    weight.time_ns = clamp_time(weight.time_ns);
    steps_.add(std::move(weight));
  }
  for (GradientReading& reading : summary.late_gradients) {
    reading.time_ns = clamp_time(reading.time_ns);
    if (reading.point <= ReadPoint::BeforeClipping) steps_.add(std::move(reading));
  }
  for (Scalar& scalar : summary.late_scalars) {
    scalar.time_ns = clamp_time(scalar.time_ns);
    steps_.add(scalar);
  }
  for (Scalar& scalar : summary.scalars) {
    scalar.time_ns = clamp_time(scalar.time_ns);
    if (scalar.kind != ScalarKind::Logged) steps_.add(scalar);
    if (scalar.kind == ScalarKind::PeakBytes) {
      history_.peak_bytes = std::max(history_.peak_bytes.value_or(0), to_count(scalar.value));
    }
  }
}

void HistoryIngest::add_series(Summary& summary) {
  for (const Scalar& scalar : summary.scalars) {
    if (scalar.kind != ScalarKind::Logged) continue;
    logged_.add(scalar.name, scalar.time_ns, {step_described_at(scalar.time_ns), scalar.value});
  }
  for (Hyperparameter& setting : summary.hyperparameters) {
    const std::int64_t time_ns = clamp_time(setting.time_ns);
    hyperparameters_.add({setting.optimizer, setting.group, setting.name}, time_ns,
                         {history_.step_holding(time_ns), std::move(setting.json)});
  }
  if (std::exchange(numbered_steps_, history_.steps.size()) == history_.steps.size()) return;
  const std::int64_t settled_ns = history_.steps.back().time.end_ns;
  logged_.renumber(settled_ns, [this](std::int64_t time_ns) { return step_described_at(time_ns); });
  hyperparameters_.renumber(settled_ns,
                            [this](std::int64_t time_ns) { return history_.step_holding(time_ns); });
}

void HistoryIngest::add_drop(Drop drop) {
  drop.begin_ns = clamp_time(drop.begin_ns);
  drop.end_ns = std::max(drop.begin_ns, clamp_time(drop.end_ns));
  add_saturating(history_.dropped_spans, drop.spans);
  history_.drops.push_back(drop);
}

// Scripts log a step's results after optimizer.step(), which is where an inferred step ends.
std::int64_t HistoryIngest::step_described_at(std::int64_t time_ns) const {
  const std::int64_t step = history_.step_holding(time_ns);
  if (step == 0 || user_marks_steps_) return step;
  return phases_.any_phase_in({history_.steps[step - 1].time.end_ns, time_ns}) ? step : step - 1;
}

}  // namespace stepscope
