#include "capture/recorder/detail_budget.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace stepscope {
namespace {

// Of the 2% allowed, this much is shared out. The rest is for what cannot be timed, such as the allocator's
// wrapper and Python's calls to us.
constexpr double kCountedShare = 0.014;
constexpr double kMostDetailShare = 0.01;
// Where light steps take it all by themselves, there is still a sample now and then.
constexpr double kLeastDetailShare = 0.002;
constexpr double kPartForSamples = 0.8;

// In what detail adds to one step.
constexpr double kMostSavings = 16;
constexpr double kOverdraftForSamples = 2;
constexpr double kOverdraftForSlowSteps = 4;
constexpr double kOverdraftForAnomalies = 16;

// Bounds for the cost of detail, where noise in the step time hides or inflates it. Torch's callbacks alone
// take 0.6 µs.
constexpr double kLeastSpanCostNs = 1000;
constexpr double kMostSpanCostNs = 20'000;
constexpr std::int64_t kMinPeriod = 16;
constexpr std::int64_t kMaxPeriod = 65'536;
constexpr int kLightStepsAveraged = 256;
constexpr int kDetailedStepsAveraged = 8;

constexpr std::uint64_t kMaxSpansInStep = 1'000'000;
// Detail about doubles the time of small operators, so this stays near kMostDetailShare.
constexpr std::int64_t kTimeSampleNs = 100'000'000;
constexpr std::int64_t kTimeSamplePeriodNs = 5'000'000'000;

}  // namespace

void DetailBudget::Average::add(double sample, int most_samples) {
  samples = std::min(samples + 1, most_samples);
  value += (sample - value) / samples;
}

double DetailBudget::least_cost_ns() const {
  return kLeastSpanCostNs * static_cast<double>(spans_before_step_) /
         static_cast<double>(std::max<std::int64_t>(detailed_steps_, 1));
}

double DetailBudget::cost_ns() const {
  if (excess_ns_.samples > 0 || light_ns_.size() == 0) return std::max(excess_ns_.value, least_cost_ns());
  return std::max(static_cast<double>(opening_ns_.median() - light_ns_.median()), least_cost_ns());
}

double DetailBudget::share() const {
  const double own = mean_step_ns_.value > 0 ? mean_own_ns_.value / mean_step_ns_.value : 0;
  return std::clamp(kCountedShare - own, kLeastDetailShare, kMostDetailShare);
}

// A step among light ones costs more than the opening ones did: caches are cold, and it reads histograms.
void DetailBudget::learn_cost(const FinishedStep& step) {
  const std::int64_t light_ns = light_ns_.median();
  const double most_ns =
      (least_cost_ns() * kMostSpanCostNs / kLeastSpanCostNs) + static_cast<double>(light_ns + step.own_ns);
  excess_ns_.add(std::min(static_cast<double>(step.duration_ns - light_ns), most_ns), kDetailedStepsAveraged);
}

void DetailBudget::account_for(const FinishedStep& step, std::uint64_t total_spans) {
  const auto new_spans = static_cast<double>(total_spans - std::exchange(spans_before_step_, total_spans));
  detailed_steps_ += step.detailed ? 1 : 0;
  if (step.detailed && light_ns_.size() == 0) return opening_ns_.add(step.duration_ns);

  const auto duration_ns = static_cast<double>(step.duration_ns);
  if (!step.follows_pause && step.detailed) learn_cost(step);
  if (!step.follows_pause && !step.detailed) {
    light_ns_.add(step.duration_ns);
    mean_step_ns_.add(duration_ns, kLightStepsAveraged);
    mean_own_ns_.add(static_cast<double>(step.own_ns), kLightStepsAveraged);
  }
  totals_.steps_ns += duration_ns;
  totals_.own_ns += step.detailed ? mean_own_ns_.value : static_cast<double>(step.own_ns);
  if (!step.detailed) {
    credit_ns_ += share() * duration_ns;
    return;
  }
  // One that held a validation has far more spans than the others.
  const double cost = cost_ns();
  const bool is_huge = new_spans * kLeastSpanCostNs > kMostSavings * cost && !step.follows_pause;
  const double spent_ns = is_huge ? std::min(new_spans * kLeastSpanCostNs, duration_ns) : cost;
  if (reason_ == DetailReason::Viewer || reason_ == DetailReason::All) {
    totals_.asked_ns += spent_ns;
    return;
  }
  totals_.detail_ns += spent_ns;
  credit_ns_ = std::min(credit_ns_, kMostSavings * cost) - spent_ns;
}

std::optional<DetailReason> DetailBudget::plan(std::int64_t number) {
  const bool is_asked = asked_steps_ > 0 && number >= first_asked_;
  const bool is_requested = requested_steps_ > 0;
  asked_steps_ -= is_asked ? 1 : 0;
  requested_steps_ -= is_requested ? 1 : 0;
  if (is_asked) return reason_ = DetailReason::Viewer;
  if (mode_ == DetailMode::All) return reason_ = DetailReason::All;
  if (number < kFirstDetailedSteps) return reason_ = DetailReason::Opening;
  if (is_requested) return reason_ = requested_for_;
  if (number % kMinPeriod != 0 || number % period() != 0 || credit_ns_ < -kOverdraftForSamples * cost_ns())
    return std::nullopt;
  return reason_ = DetailReason::Sample;
}

bool DetailBudget::request(std::int64_t number, std::int64_t count, DetailReason reason) {
  const double overdraft = reason == DetailReason::SlowStep ? kOverdraftForSlowSteps : kOverdraftForAnomalies;
  // A NaN is what the run was recorded for, and its own limit keeps it rare.
  if (reason != DetailReason::NonFinite && credit_ns_ < -overdraft * cost_ns()) return false;
  if (count >= requested_steps_ || reason == DetailReason::NonFinite) requested_for_ = reason;
  requested_steps_ = std::max(requested_steps_, count);
  return mode_ != DetailMode::All && number + count >= kFirstDetailedSteps;
}

void DetailBudget::ask(std::int64_t first, std::int64_t count) {
  first_asked_ = first;
  asked_steps_ = count;
}

std::int64_t DetailBudget::period() const {
  const auto light_ns = static_cast<double>(light_ns_.median());
  if (light_ns <= 0) return kMaxPeriod;
  const double steps =
      std::clamp<double>(cost_ns() / (kPartForSamples * share() * light_ns), kMinPeriod, kMaxPeriod);
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(steps)));
}

std::optional<DetailReason> DetailBudget::during_step(std::optional<DetailReason> planned,
                                                      std::int64_t time_ns, std::uint64_t total_spans) const {
  if (mode_ == DetailMode::All || total_spans - spans_before_step_ < kMaxSpansInStep) return planned;
  if (time_ns % kTimeSamplePeriodNs >= kTimeSampleNs) return std::nullopt;
  return DetailReason::SampleByTime;
}

}  // namespace stepscope
