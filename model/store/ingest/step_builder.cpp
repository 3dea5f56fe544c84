#include "model/store/ingest/step_builder.h"

#include <algorithm>

namespace stepscope {
namespace {

void add_loss(Step& step, double loss) { step.loss = step.loss ? *step.loss + loss : loss; }

std::optional<double> total_norm(const std::map<ParameterId, GradientSample>& gradients) {
  std::optional<Statistics> total;
  for (const auto& [parameter, sample] : gradients) {
    if (sample.state == GradientState::Unreadable) return std::nullopt;
    if (sample.state != GradientState::Measured) continue;
    if (!total) total.emplace();
    add_saturating(total->nans, sample.statistics.nans);
    add_saturating(total->infinities, sample.statistics.infinities);
    total->sum_squares += sample.statistics.sum_squares;
  }
  return total ? std::optional(total->norm()) : std::nullopt;
}

}  // namespace

std::uint64_t to_count(double value) {
  return value > 0 ? static_cast<std::uint64_t>(std::min(value, 0x1p62)) : 0;
}

void StepBuilder::add_end(StepEnd end) {
  if (end.replaces_inferred) merge_written_steps();
  ends_.push_back(end.time_ns);
}

void StepBuilder::merge_written_steps() {
  latest_ = {};
  Step& merged = latest_.step;
  for (const Step& step : history_.steps) {
    if (step.loss) add_loss(merged, *step.loss);
    if (step.live_bytes) merged.live_bytes = step.live_bytes;
    merged.peak_bytes = std::max(merged.peak_bytes, step.peak_bytes);
    add_saturating(merged.gradient_pass_ns, step.gradient_pass_ns);
    merged.skipped = merged.skipped || step.skipped;
  }
  for (const auto& [parameter, samples] : history_.gradients) latest_.gradients[parameter] = samples.back();
  history_.steps = {};
  history_.gradients.clear();
  ends_.clear();
}

void StepBuilder::settle(std::int64_t until_ns, std::int64_t recording_begin_ns) {
  const AppendLog<Step>& steps = history_.steps;
  if (!steps.empty()) {
    const TimeRange time = steps.back().time;
    if (take_records(time.end_ns) || detail_of(time) != steps.back().detail) write(steps.size() - 1);
  }
  for (; !ends_.empty() && ends_.front() < until_ns; ends_.pop_front()) {
    const std::int64_t end_ns = ends_.front();
    if (steps.empty()) {
      const auto first_phase_ns = phases_.first_begin_ns();
      const bool has_phase = first_phase_ns && *first_phase_ns < end_ns;
      latest_.step.time = {has_phase ? *first_phase_ns : std::min(recording_begin_ns, end_ns), end_ns};
    } else {
      const std::int64_t begin_ns = steps.back().time.end_ns;
      latest_ = {};
      latest_.step.time = {begin_ns, std::max(begin_ns, end_ns)};
    }
    take_records(latest_.step.time.end_ns);
    write(steps.size());
  }
}

bool StepBuilder::take_records(std::int64_t end_ns) {
  const std::size_t waiting = skips_.size() + scalars_.size() + readings_.size();
  for (; !skips_.empty() && skips_.front() <= end_ns; skips_.pop_front()) latest_.step.skipped = true;
  for (; !scalars_.empty() && scalars_.front().time_ns <= end_ns; scalars_.pop_front())
    take(scalars_.front());
  for (; !readings_.empty() && readings_.front().time_ns <= end_ns; readings_.pop_front()) {
    const GradientReading& reading = readings_.front();
    for (const GradientRow& row : reading.rows) {
      const GradientState state = std::min(row.state, GradientState::Unreadable);
      latest_.gradients[row.parameter] = {0, state, reading.point, reading.loss_scale, row.statistics};
    }
  }
  return skips_.size() + scalars_.size() + readings_.size() < waiting;
}

void StepBuilder::take(const Scalar& scalar) {
  Step& step = latest_.step;
  switch (scalar.kind) {
    case ScalarKind::Loss:
      add_loss(step, scalar.value);
      break;
    case ScalarKind::LossAfresh:
      step.loss = scalar.value;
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

void StepBuilder::write(std::size_t number) {
  Step& step = latest_.step;
  step.phase_ns = phases_.time_by_phase(step.time);
  step.gradient_norm = total_norm(latest_.gradients);
  step.detail = detail_of(step.time);
  if (number < history_.steps.size()) {
    history_.steps.replace(number, step);
  } else {
    history_.steps.push_back(step);
  }
  for (auto& [parameter, sample] : latest_.gradients) {
    sample.step = static_cast<std::int64_t>(number);
    auto& samples = history_.gradients[parameter];
    if (!samples.empty() && samples.back().step == sample.step) {
      samples.replace(samples.size() - 1, sample);
    } else {
      samples.push_back(sample);
    }
  }
}

StepDetail StepBuilder::detail_of(TimeRange time) const {
  if (time.duration_ns() == 0) --time.begin_ns;
  const std::vector<TimeRange> parts = history_.detail_within(time);
  if (parts.empty()) return StepDetail::Light;
  return parts.front() == time ? StepDetail::Full : StepDetail::Partial;
}

}  // namespace stepscope
