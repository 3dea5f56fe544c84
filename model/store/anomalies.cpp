#include "model/store/anomalies.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "model/format/digest.h"
#include "model/format/observation_kind.h"
#include "model/store/norm_rises.h"

namespace stepscope {
namespace {

// In the order of their turns.
enum class Kind : std::uint8_t {
  TurnsNonFinite,
  EndlessSkips,
  NormRise,
  NormSpike,
  OutOfMemory,
  GradientsChange,
  TurnsFinite,
  NoticedByCapture,
};

constexpr double kTellingFactor = 10;
constexpr std::size_t kMostOfAKind = 64;

struct Anomaly {
  StepSpan steps;
  double weight = 0;
};

using Anomalies = std::map<Kind, std::vector<Anomaly>>;

StepSpan only(std::int64_t step) { return {step, step + 1}; }

bool is_non_finite(const Step& step) {
  return !std::isfinite(step.loss.value_or(0)) ||
         (!step.skipped && !std::isfinite(step.gradient_norm.value_or(0)));
}

void add_non_finite(StepLog::Stretch steps, Anomalies& found) {
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (step == steps.begin() && step->number > 0) continue;
    const bool was_non_finite = step != steps.begin() && is_non_finite(step[-1]);
    if (is_non_finite(*step) == was_non_finite) continue;
    found[was_non_finite ? Kind::TurnsFinite : Kind::TurnsNonFinite].push_back({only(step->number)});
  }
  // The latest may be the one that the run never recovers from.
  for (const Kind kind : {Kind::TurnsNonFinite, Kind::TurnsFinite}) {
    for (Anomaly& anomaly : found[kind] | std::views::reverse | std::views::take(1))
      anomaly.weight = static_cast<double>(anomaly.steps.first_step);
  }
}

void add_large_norms(StepLog::Stretch steps, Anomalies& found) {
  const std::vector<NormPoint> series = norm_series(steps);
  for (const NormRise rise : find_rises(series, kTellingFactor)) {
    const NormPoint& foot = series[rise.foot];
    const NormPoint& peak = series[rise.peak];
    found[Kind::NormRise].push_back({{foot.step, peak.step + 1}, peak.level / foot.level});
  }
  for (std::size_t at = 1; at < series.size(); ++at) {
    const double factor = series[at].norm / median_until(series, at - 1, &NormPoint::norm);
    if (factor >= kTellingFactor) found[Kind::NormSpike].push_back({only(series[at].step), factor});
  }
}

bool is_idle(const GradientSample& sample) {
  return sample.state == GradientState::None ||
         (sample.state == GradientState::Measured && sample.statistics.norm() == 0);
}

bool is_unclaimed(const GradientSample& sample) { return sample.point == ReadPoint::BackwardEnd; }

// Where a gradient went missing or was left by its optimizer for good, and where it was first not cleared.
void add_gradient_changes(const History& history, Anomalies& found) {
  std::map<std::int64_t, double> parameters_by_step;
  for (const auto& log : history.gradients | std::views::values) {
    for (const auto holds : {is_idle, is_unclaimed}) {
      std::size_t begin = log.size();
      while (begin > 0 && holds(log[begin - 1])) --begin;
      if (begin > 0 && begin < log.size()) ++parameters_by_step[log[begin].step];
    }
    const auto stale = std::ranges::find_if(log, &GradientSample::carried_over);
    if (stale != log.end()) ++parameters_by_step[stale->step];
  }
  for (const auto& [step, count] : parameters_by_step)
    found[Kind::GradientsChange].push_back({only(step), count});
}

void add_observed(const History& history, Anomalies& found) {
  for (const Observation& seen : history.observations) {
    const bool is_refusal = seen.kind == ObservationKind::OutOfMemory;
    if (!is_refusal && seen.kind != ObservationKind::DetailRequested) continue;
    const auto step = history.step_at(seen.time_ns);
    if (!step) continue;
    // The steps that it asked for in detail follow it.
    constexpr std::uint64_t kMostAskedSteps = 8;
    const auto asked = static_cast<std::int64_t>(is_refusal ? 0 : std::min(seen.count, kMostAskedSteps));
    found[is_refusal ? Kind::OutOfMemory : Kind::NoticedByCapture].push_back({{*step, *step + 1 + asked}});
  }
}

// The weightiest, the earliest, and then the rest by weight.
void rank(std::vector<Anomaly>& anomalies) {
  const auto first_step = [](const Anomaly& each) { return each.steps.first_step; };
  std::ranges::sort(anomalies, {},
                    [&](const Anomaly& each) { return std::pair(-each.weight, first_step(each)); });
  if (anomalies.size() < 2) return;
  const auto earliest = std::ranges::min_element(anomalies, {}, first_step);
  if (earliest != anomalies.begin()) std::rotate(anomalies.begin() + 1, earliest, earliest + 1);
}

}  // namespace

std::int64_t first_of_final_skips(const StepLog& steps) {
  std::int64_t first = std::ssize(steps);
  while (first > 0) {
    const CompactedSteps* bucket = steps.bucket_of(first - 1);
    const bool is_skipped = bucket != nullptr
                                ? std::cmp_equal(bucket->digest->skipped_steps, bucket->digest->step_count())
                                : steps[first - 1].skipped;
    if (!is_skipped) break;
    first = steps[first - 1].number;
  }
  return first;
}

std::vector<StepSpan> find_anomalies(const History& history) {
  Anomalies found;
  for (const StepLog::Stretch& steps : history.steps.stretches()) {
    add_non_finite(steps, found);
    add_large_norms(steps, found);
  }
  add_gradient_changes(history, found);
  add_observed(history, found);
  if (const std::int64_t step = first_of_final_skips(history.steps); step < std::ssize(history.steps))
    found[Kind::EndlessSkips].push_back({only(step)});
  for (std::vector<Anomaly>& anomalies : found | std::views::values) rank(anomalies);
  // The first NaN is the cause of the later ones.
  std::vector<Anomaly>& onsets = found[Kind::TurnsNonFinite];
  if (onsets.size() > 1 && onsets[1].steps.first_step < onsets[0].steps.first_step)
    std::swap(onsets[0], onsets[1]);

  std::vector<StepSpan> ranked;
  for (std::size_t turn = 0; turn < kMostOfAKind; ++turn) {
    for (const std::vector<Anomaly>& anomalies : found | std::views::values) {
      if (turn < anomalies.size()) ranked.push_back(anomalies[turn].steps);
    }
  }
  return ranked;
}

}  // namespace stepscope
