#include "capture/recorder/anomaly_watch.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "capture/recorder/detail_budget.h"
#include "capture/recorder/unit_activity.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostOffenders = 4;
constexpr double kLeapFactor = 10;
constexpr int kBaselineSamples = 16;
constexpr int kFewestSamples = 4;
constexpr std::size_t kMostBaselines = 16'384;
constexpr std::uint64_t kLeastGrowthBytes = 1024;
constexpr int kGrowingSteps = 8;
constexpr std::int64_t kStepsToFindALeak = 6;
constexpr int kSilenceSamples = 64;
constexpr double kLeastRiseOfSilence = 0.2;
// By then a scaler has halved its default scale to below 1, so the scale is not what overflows.
constexpr std::int64_t kMostOverflowSteps = 17;

bool is_non_finite(const GradientRow& row) { return row.statistics.nans + row.statistics.infinities > 0; }

// A bad value spreads towards the input, so the last of the parameters are nearest to where it arose.
std::vector<ParameterId> last_non_finite(const GradientReading& reading) {
  std::vector<ParameterId> found;
  for (const GradientRow& row : std::views::reverse(reading.rows)) {
    if (is_non_finite(row) && found.size() < kMostOffenders) found.push_back(row.parameter);
  }
  return found;
}

std::vector<ParameterId> largest(const GradientReading& reading) {
  std::vector<std::pair<double, ParameterId>> by_size;
  for (const GradientRow& row : reading.rows) {
    if (row.statistics.sum_squares > 0) by_size.emplace_back(-row.statistics.sum_squares, row.parameter);
  }
  std::ranges::sort(by_size);
  by_size.resize(std::min(by_size.size(), kMostOffenders));
  const auto parameters = std::views::values(by_size);
  return {parameters.begin(), parameters.end()};
}

}  // namespace

void AnomalyWatch::observe_loss(double loss) {
  loss_is_non_finite_ = loss_is_non_finite_ || !std::isfinite(loss);
}

void AnomalyWatch::observe(const GradientReading& reading, std::int64_t step) {
  if (loss_is_non_finite_ || std::ranges::any_of(reading.rows, is_non_finite)) {
    return observe_non_finite(reading, step);
  }
  double sum_squares = 0;
  for (const GradientRow& row : reading.rows) sum_squares += row.statistics.sum_squares;
  const bool leapt = has_leapt(reading.rows.front().parameter, reading.point == ReadPoint::BeforeClipping,
                               std::sqrt(sum_squares), step);
  if (std::exchange(leapt_before_clipping_, false) || leapt) {
    waiting_ = {"the gradient norm rose to over ten times its recent level", DetailReason::GradientLeap,
                largest(reading)};
  }
  observe_presence(reading, step);
}

void AnomalyWatch::observe_presence(const GradientReading& reading, std::int64_t step) {
  bool stopped = false;
  for (const GradientRow& row : reading.rows) {
    const std::size_t index = raw(row.parameter);
    if (index >= had_gradient_.size()) had_gradient_.resize(index + 1);
    stopped = stopped || (had_gradient_[index] && row.state == GradientState::None);
    had_gradient_[index] = row.state == GradientState::Measured;
  }
  if (stopped && !waiting_ && absence_limit_.allows(step))
    waiting_ = {"a parameter stopped getting a gradient", DetailReason::GradientStopped};
}

void AnomalyWatch::observe_bias(ParameterId bias, double share_of_zeros, std::int64_t step,
                                bool is_detailed) {
  if (raw(bias) >= silences_.size()) silences_.resize(raw(bias) + 1);
  Silence& usual = silences_[raw(bias)];
  const bool fell_silent = usual.samples >= kFewestSamples &&
                           share_of_zeros >= UnitActivity::kSuspiciousShare &&
                           share_of_zeros >= usual.share + kLeastRiseOfSilence;
  usual.samples = std::min(usual.samples + 1, kSilenceSamples);
  usual.share += (share_of_zeros - usual.share) / usual.samples;
  if (!fell_silent) return;
  usual.share = share_of_zeros;  // One look is enough.
  if (is_detailed || !silence_limit_.allows(step)) return;
  if (!waiting_) waiting_ = {"most units of a layer got no gradient", DetailReason::SilentUnits, {bias}};
  waiting_->detailed_steps = std::max(waiting_->detailed_steps, UnitActivity::kStepsToConfirm);
  waiting_->silenced_bias = bias;
}

std::optional<Anomaly> AnomalyWatch::observe_silent_units(std::int64_t step) {
  // Until then, the steps that follow are detailed anyway.
  if (step + UnitActivity::kStepsToConfirm < DetailBudget::kFirstDetailedSteps ||
      !suspicion_limit_.allows(step)) {
    return std::nullopt;
  }
  return Anomaly{.description = "most units of a layer were silent",
                 .reason = DetailReason::SilentUnits,
                 .detailed_steps = UnitActivity::kStepsToConfirm};
}

void AnomalyWatch::observe_live_bytes(std::uint64_t bytes, std::int64_t step) {
  if (bytes >= most_live_bytes_ + kLeastGrowthBytes)
    growing_steps_ = std::min(growing_steps_ + 1, kGrowingSteps);
  most_live_bytes_ = std::max(most_live_bytes_, bytes);
  if (growing_steps_ == kGrowingSteps && !waiting_ && growth_limit_.allows(step)) {
    growing_steps_ = 0;
    waiting_ = {.description = "memory keeps reaching new highs",
                .reason = DetailReason::MemoryGrowth,
                .detailed_steps = kStepsToFindALeak};
  }
}

void AnomalyWatch::observe_non_finite(const GradientReading& reading, std::int64_t step) {
  const bool in_loss = std::exchange(loss_is_non_finite_, false);
  if (!in_loss && has_scaler_) {
    if (std::exchange(last_overflow_step_, step) < step - 1) first_overflow_step_ = step;
    if (step - first_overflow_step_ < kMostOverflowSteps) return;
  }
  const bool goes_on = std::exchange(last_non_finite_step_, step) >= step - 1;
  if (goes_on || !non_finite_limit_.allows(step)) return;
  waiting_ = {in_loss ? "the loss became NaN or infinite" : "a gradient became NaN or infinite",
              DetailReason::NonFinite, last_non_finite(reading)};
}

void AnomalyWatch::observe_norm_before_clipping(double norm, std::int64_t step) {
  leapt_before_clipping_ = has_leapt(ParameterId::None, true, norm, step);
}

bool AnomalyWatch::has_leapt(ParameterId series, bool before_clipping, double norm, std::int64_t step) {
  if (!std::isfinite(norm) || norm <= 0) return false;
  if (baselines_.size() >= kMostBaselines) baselines_.clear();
  Baseline& baseline = baselines_[{series, before_clipping}];
  const double rise = std::log(norm) - baseline.log_norm;
  const bool leapt = baseline.samples >= kFewestSamples && rise > std::log(kLeapFactor);
  baseline.samples = std::min(baseline.samples + 1, kBaselineSamples);
  baseline.log_norm += rise / baseline.samples;
  return leapt && (!waiting_ || waiting_->reason != DetailReason::NonFinite) && leap_limit_.allows(step);
}

}  // namespace stepscope
