#include "model/store/ingest/step_measurements.h"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

template <typename Logs>
std::optional<double> total_norm(const Logs& logs, std::int64_t step) {
  std::optional<Statistics> total;
  for (const auto& [parameter, samples] : logs) {
    const GradientSample* sample = samples.back().step > step
                                       ? &*std::ranges::lower_bound(samples, step, {}, &GradientSample::step)
                                       : &samples.back();
    if (sample->step != step) continue;
    if (sample->state == GradientState::Unreadable) return std::nullopt;
    if (sample->state != GradientState::Measured) continue;
    if (!total) total.emplace();
    add_saturating(total->nans, sample->statistics.nans);
    add_saturating(total->infinities, sample->statistics.infinities);
    total->sum_squares += sample->statistics.sum_squares;
  }
  return total ? std::optional(total->norm()) : std::nullopt;
}

template <typename Sample, std::size_t kBlockSize>
void put_in_order(Sample sample, AppendLog<Sample, kBlockSize>& log) {
  if (log.empty() || log.back().step < sample.step) return log.push_back(std::move(sample));
  const auto place = std::ranges::lower_bound(log, sample.step, {}, &Sample::step);
  if (place->step == sample.step) return log.replace(place - log.begin(), std::move(sample));
  std::vector<Sample> later(place, log.end());
  log.truncate(place - log.begin());
  log.push_back(std::move(sample));
  for (Sample& each : later) log.push_back(std::move(each));
}

template <typename Sample, std::size_t kBlockSize>
void write_samples(std::int64_t step, std::map<ParameterId, Sample>& samples,
                   std::map<ParameterId, AppendLog<Sample, kBlockSize>>& logs) {
  auto next = logs.begin();  // Most steps have a sample for each log, which spares the search.
  for (auto& [parameter, sample] : samples) {
    sample.step = step;
    if (next == logs.end() || next->first != parameter) next = logs.try_emplace(parameter).first;
    put_in_order(std::move(sample), next++->second);
  }
  samples.clear();
}

HistogramSample shared(Histogram histogram) {
  return {0, std::make_shared<const Histogram>(std::move(histogram))};
}

}  // namespace

std::uint64_t to_count(double value) {
  return value > 0 ? static_cast<std::uint64_t>(std::min(value, 0x1p62)) : 0;
}

void StepMeasurements::take(const Scalar& scalar) {
  switch (scalar.kind) {
    case ScalarKind::Loss:
      step.loss = step.loss ? *step.loss + scalar.value : scalar.value;
      break;
    case ScalarKind::LossAfresh:
      step.loss = scalar.value;
      break;
    case ScalarKind::NormBeforeClipping:
      step.norm_before_clipping = std::hypot(step.norm_before_clipping.value_or(0), scalar.value);
      break;
    case ScalarKind::CollectiveNs:
      step.collective_ns = step.collective_ns.value_or(0);
      add_saturating(*step.collective_ns, static_cast<std::int64_t>(to_count(scalar.value)));
      break;
    case ScalarKind::LiveBytes:
      step.live_bytes = to_count(scalar.value);
      break;
    case ScalarKind::PeakBytes:
      step.peak_bytes = std::max(step.peak_bytes.value_or(0), to_count(scalar.value));
      break;
    case ScalarKind::GradientPassNs:
      add_saturating(step.gradient_pass_ns, static_cast<std::int64_t>(to_count(scalar.value)));
      break;
    default:
      break;
  }
}

void StepMeasurements::take(GradientReading reading) {
  // On a device, a fused optimizer's skip is known only with its reading.
  if (reading.point == ReadPoint::SkippedStep) step.skipped = true;
  auto& samples = reading.point == ReadPoint::BeforeClipping ? before_clipping_ : gradients_;
  for (GradientRow& row : reading.rows) {
    const GradientState state = std::min(row.state, GradientState::Unreadable);
    samples.insert_or_assign(samples.end(), row.parameter,
                             GradientSample{0, state, reading.point, reading.loss_scale, row.statistics,
                                            row.carried_over, row.placement});
    if (reading.point == ReadPoint::BeforeClipping) continue;
    if (row.histogram) {
      gradient_histograms_[row.parameter] = shared(std::move(*row.histogram));
    } else {
      gradient_histograms_.erase(row.parameter);
    }
  }
}

void StepMeasurements::take(WeightReading reading) {
  weights_[reading.parameter] = {0, reading.statistics, reading.update};
  if (reading.histogram) weight_histograms_[reading.parameter] = shared(std::move(*reading.histogram));
}

void StepMeasurements::take_latest_gradients(const History& history) {
  for (const auto& [parameter, samples] : history.gradients) gradients_[parameter] = samples.back();
}

void add_scalars_of(const Step& step, std::int64_t time_ns, std::vector<Scalar>& scalars) {
  const auto add = [&]<typename Value>(ScalarKind kind, const std::optional<Value>& value) {
    if (value) scalars.push_back({.time_ns = time_ns, .kind = kind, .value = static_cast<double>(*value)});
  };
  add(ScalarKind::Loss, step.loss);
  add(ScalarKind::NormBeforeClipping, step.norm_before_clipping);
  add(ScalarKind::LiveBytes, step.live_bytes);
  add(ScalarKind::PeakBytes, step.peak_bytes);
  add(ScalarKind::CollectiveNs, step.collective_ns);
  if (step.gradient_pass_ns > 0) add(ScalarKind::GradientPassNs, std::optional(step.gradient_pass_ns));
}

GradientRow row_of(ParameterId parameter, const GradientSample& sample) {
  return {.parameter = parameter,
          .state = sample.state,
          .statistics = sample.statistics,
          .carried_over = sample.carried_over,
          .placement = sample.placement};
}

void StepMeasurements::add_as_records(std::int64_t time_ns, Summary& records) const {
  add_scalars_of(step, time_ns, records.scalars);
  const auto histogram_of = [](const auto& samples, ParameterId parameter) {
    const auto found = samples.find(parameter);
    return found != samples.end() ? std::optional(*found->second.histogram) : std::nullopt;
  };
  std::vector<GradientReading>& readings = records.gradients;
  for (const auto* samples : {&before_clipping_, &gradients_}) {
    for (const auto& [parameter, sample] : *samples) {
      if (readings.empty() || readings.back().point != sample.point ||
          readings.back().loss_scale != sample.loss_scale)
        readings.push_back({time_ns, sample.point, sample.loss_scale});
      GradientRow& row = readings.back().rows.emplace_back(row_of(parameter, sample));
      if (samples == &gradients_) row.histogram = histogram_of(gradient_histograms_, parameter);
    }
  }
  for (const auto& [parameter, sample] : weights_)
    records.weights.push_back(
        {time_ns, parameter, sample.statistics, histogram_of(weight_histograms_, parameter), sample.update});
}

void StepMeasurements::write(std::int64_t number, History& history) {
  const bool has_gradients = !gradients_.empty();
  const bool has_clipping = !before_clipping_.empty();
  write_samples(number, gradients_, history.gradients);
  write_samples(number, before_clipping_, history.gradients_before_clipping);
  write_samples(number, gradient_histograms_, history.gradient_histograms);
  write_samples(number, weights_, history.weights);
  write_samples(number, weight_histograms_, history.weight_histograms);
  if (has_gradients) step.gradient_norm = total_norm(history.gradients, number);
  if (has_clipping) step.norm_before_clipping = total_norm(history.gradients_before_clipping, number);
  if (number < std::ssize(history.steps)) {
    history.steps.replace(number, step);
  } else {
    history.steps.push_back(step);
  }
}

}  // namespace stepscope
