#include "model/store/ingest/checkpoint.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>
#include <utility>

#include "model/format/detail_reason.h"
#include "model/store/ingest/phase_tracker.h"
#include "model/store/ingest/step_measurements.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

void add_step(const Step& step, Summary& records) {
  const std::int64_t end_ns = step.time.end_ns;
  add_scalars_of(step, end_ns, records.scalars);
  if (step.skipped) records.marks.push_back({end_ns, MarkKind::OptimizerSkipped});
  records.marks.push_back({end_ns, MarkKind::UserStep});
}

// A window's reason is that of each step in it, so it is switched on again wherever that changes.
void add_detail(const History& history, Summary& records) {
  std::vector<TimeRange> windows(history.detail_windows.begin(), history.detail_windows.end());
  if (history.detail_since_ns) windows.push_back({*history.detail_since_ns, kAllTime.end_ns});
  for (const TimeRange window : windows) {
    records.marks.push_back({window.begin_ns, MarkKind::DetailOn});
    for (const Step& step : history.steps.exact_from(history.steps.first_ending_after(window.begin_ns))) {
      if (step.time.begin_ns >= window.end_ns) break;
      if (raw(step.reason) == records.marks.back().subject) continue;
      records.marks.push_back(
          {std::max(window.begin_ns, step.time.begin_ns), MarkKind::DetailOn, raw(step.reason)});
    }
    if (window.end_ns != kAllTime.end_ns) records.marks.push_back({window.end_ns, MarkKind::DetailOff});
  }
}

template <typename Logs>
std::optional<Histogram> histogram_at(const Logs& logs, ParameterId parameter, std::int64_t step) {
  const auto log = logs.find(parameter);
  if (log == logs.end()) return std::nullopt;
  const auto sample = std::ranges::lower_bound(log->second, step, {}, &HistogramSample::step);
  return sample != log->second.end() && sample->step == step ? std::optional(*sample->histogram)
                                                             : std::nullopt;
}

void add_gradients(const History& history, Summary& records) {
  std::map<std::tuple<std::int64_t, ReadPoint, std::uint64_t>, GradientReading> readings;
  const auto add = [&](const auto& logs) {
    for (const auto& [parameter, log] : logs) {
      for (const GradientSample& sample : log) {
        const auto [entry, is_new] = readings.try_emplace(
            {sample.step, sample.point, std::bit_cast<std::uint64_t>(sample.loss_scale)});
        GradientReading& reading = entry->second;
        if (is_new) reading = {history.steps[sample.step].time.end_ns, sample.point, sample.loss_scale};
        GradientRow& row = reading.rows.emplace_back(row_of(parameter, sample));
        if (sample.point != ReadPoint::BeforeClipping)
          row.histogram = histogram_at(history.gradient_histograms, parameter, sample.step);
      }
    }
  };
  add(history.gradients);
  add(history.gradients_before_clipping);
  for (GradientReading& reading : readings | std::views::values)
    records.gradients.push_back(std::move(reading));
}

void add_weights(const History& history, Summary& records) {
  for (const auto& [parameter, log] : history.weights) {
    for (const WeightSample& sample : log) {
      records.weights.push_back({history.steps[sample.step].time.end_ns, parameter, sample.statistics,
                                 histogram_at(history.weight_histograms, parameter, sample.step),
                                 sample.update});
    }
  }
}

// Pauses among compacted steps become one for each bucket, which keeps their time and their steps.
void add_pauses(const History& history, const RecordingState& state, Summary& records) {
  std::vector<Pause> pauses;
  const CompactedSteps* last_bucket = nullptr;
  for (const Pause& pause : state.pauses) {
    const CompactedSteps* bucket = history.steps.bucket_at(pause.time.end_ns);
    if (std::exchange(last_bucket, bucket) != bucket || bucket == nullptr) {
      pauses.push_back(pause);
    } else {
      pauses.back().time.end_ns += pause.time.duration_ns();
      pauses.back().steps += pause.steps;
    }
  }
  const auto add = [&](const Pause& pause, MarkKind ending) {
    records.marks.push_back({pause.time.begin_ns, MarkKind::Paused});
    records.marks.push_back({pause.time.end_ns, ending, static_cast<std::uint32_t>(pause.steps)});
  };
  for (const Pause& pause : pauses) add(pause, MarkKind::Resumed);
  if (state.open_pause) add(*state.open_pause, MarkKind::StillPaused);
}

void add_recording_state(const History& history, Summary& records) {
  const RecordingState& state = recording_state(history);
  add_pauses(history, state, records);
  if (state.level) records.marks.push_back({records.until_ns, MarkKind::DetailLevel, raw(*state.level)});
  if (!state.cost) return;
  for (const auto& [kind, value] :
       {std::pair(ScalarKind::CostStepsNs, state.cost->steps_ns),
        {ScalarKind::CostOwnNs, state.cost->own_ns},
        {ScalarKind::CostDetailNs, state.cost->detail_ns},
        {ScalarKind::CostAskedNs, state.cost->asked_ns},
        {ScalarKind::SamplingPeriod, static_cast<double>(state.cost->sampling_period)}}) {
    records.scalars.push_back({.time_ns = records.until_ns, .kind = kind, .value = value});
  }
}

}  // namespace

void add_records_of(const History& history, Summary& records) {
  for (const auto& [time, phase] : history.phases) {
    records.marks.push_back({time.begin_ns, begin_mark_of(phase)});
    records.marks.push_back({time.end_ns, end_mark_of(phase)});
  }
  for (const Step& step : history.steps.exact()) add_step(step, records);
  add_detail(history, records);
  add_recording_state(history, records);
  add_gradients(history, records);
  add_weights(history, records);
  for (const auto& log : history.bindings | std::views::values)
    records.bindings.insert(records.bindings.end(), log.begin(), log.end());
  for (const auto& log : history.device_memory | std::views::values)
    records.device_memory.insert(records.device_memory.end(), log.begin(), log.end());
  records.observations.assign(history.observations.begin(), history.observations.end());
  records.drops.assign(history.drops.begin(), history.drops.end());
}

void sort_by_time(Summary& records) {
  const auto sort = [](auto& list) {
    std::ranges::stable_sort(list, {}, [](const auto& record) { return record.time_ns; });
  };
  sort(records.marks);
  sort(records.gradients);
  sort(records.scalars);
  sort(records.bindings);
  sort(records.weights);
  sort(records.device_memory);
}

}  // namespace stepscope
