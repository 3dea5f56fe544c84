// What is known of every step of one process, detailed or light.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/format/summary.h"
#include "model/store/append_log.h"
#include "model/store/step_log.h"
#include "model/store/time_range.h"

namespace stepscope {

struct RecordingState;  // See recording_state.h.

struct PhaseInterval {
  TimeRange time;
  Phase phase{};
};

struct GradientSample {
  std::int64_t step = 0;
  GradientState state{};
  ReadPoint point{};
  double loss_scale = 1;
  Statistics statistics;
  bool carried_over = false;  // These two as in GradientRow.
  PlacementId placement{};
};

struct HistogramSample {
  std::int64_t step = 0;
  std::shared_ptr<const Histogram> histogram;
};

// As in WeightReading.
struct WeightSample {
  std::int64_t step = 0;
  Statistics statistics;
  std::optional<Update> update;
};

// `step` may be that of the step still open, which is History::steps.size().
struct LoggedValue {
  std::int64_t step = 0;
  double value = 0;
};

struct HyperparameterValue {
  std::int64_t step = 0;  // In force from this step on.
  std::string json;
};

struct HyperparameterKey {
  OptimizerId optimizer{};
  std::uint32_t group = 0;
  StringId name{};
  auto operator<=>(const HyperparameterKey&) const = default;
};

// Every log is in step or time order. Of compacted steps, they hold only what is still in force later, and
// what is rare; ingest/compaction.cpp has the rules.
struct History {
  StepLog steps;                                                   // Shrinks once if step() takes over.
  AppendLog<PhaseInterval> phases;                                 // Never overlapping.
  std::map<ParameterId, AppendLog<GradientSample, 64>> gradients;  // At most one for each finished step.
  // These four have entries for some steps only, and at most one for each.
  std::map<ParameterId, AppendLog<GradientSample, 16>> gradients_before_clipping;
  std::map<ParameterId, AppendLog<HistogramSample, 16>> gradient_histograms;
  std::map<ParameterId, AppendLog<WeightSample, 16>> weights;
  std::map<ParameterId, AppendLog<HistogramSample, 16>> weight_histograms;
  AppendLog<Observation, 64> observations;  // In the order of arrival.
  std::map<std::int32_t, AppendLog<DeviceMemory>> device_memory;
  std::map<StringId, AppendLog<LoggedValue>> logged;
  std::map<HyperparameterKey, AppendLog<HyperparameterValue, 16>> hyperparameters;
  std::map<BindingKey, AppendLog<Binding, 16>> bindings;
  AppendLog<TimeRange> detail_windows;          // Closed ones.
  std::optional<std::int64_t> detail_since_ns;  // While detail is on.
  AppendLog<Drop> drops;
  std::uint64_t dropped_spans = 0;
  std::uint64_t forgotten_records = 0;      // For lack of room, and not summed up in a bucket of steps.
  std::optional<std::uint64_t> peak_bytes;  // Of the whole recording.
  std::shared_ptr<const RecordingState> recording;  // Read it through recording_state().

  std::optional<std::int64_t> step_at(std::int64_t time_ns) const;  // Among the exact steps.
  // Set-up counts as step 0, a pause as the step after it, and what follows the last end as the open step.
  // Among compacted steps, it is the first of the bucket.
  std::int64_t step_holding(std::int64_t time_ns) const;
  // These five find nothing in a compacted step.
  const GradientSample* gradient_at(ParameterId parameter, std::int64_t step) const;
  const GradientSample* gradient_before_clipping_at(ParameterId parameter, std::int64_t step) const;
  const WeightSample* weight_at(ParameterId parameter, std::int64_t step) const;
  const HyperparameterValue* hyperparameter_at(const HyperparameterKey& key, std::int64_t step) const;
  const Binding* binding_at(const BindingKey& key, std::int64_t time_ns) const;  // The last at or before.
  // A Full one, the earlier of two as near; a Partial one only when none is Full.
  std::optional<std::int64_t> nearest_detailed_step(std::int64_t step) const;
  std::vector<TimeRange> detail_within(TimeRange range) const;  // The parts with detail on, in time order.
};

}  // namespace stepscope
