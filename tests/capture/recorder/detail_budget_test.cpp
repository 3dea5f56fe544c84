#include "capture/recorder/detail_budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

namespace stepscope {
namespace {

struct Costs {
  std::int64_t bare_step_ns = 0;
  std::int64_t detail_ns = 0;
  std::uint64_t spans_in_step = 0;
  std::int64_t own_ns = 0;
  std::int64_t cold_ns = 0;  // More for a detailed step after a light one.
  double noise = 0;          // As a share of the bare step.
};

struct Outcome {
  std::vector<std::optional<DetailReason>> reasons;
  double true_share = 0;  // These two after the opening steps.
  double reported_share = 0;

  std::int64_t count(DetailReason reason) const { return std::ranges::count(reasons, reason); }
};

using Script = std::function<void(DetailBudget&, std::int64_t step)>;

Outcome simulate(DetailMode mode, Costs costs, std::int64_t steps, const Script& during_step = {}) {
  DetailBudget budget(mode);
  std::mt19937 random(7);
  std::uniform_real_distribution<double> noise(1 - costs.noise, 1 + costs.noise);
  Outcome outcome;
  std::uint64_t spans = 0;
  double bare_ns = 0;
  double added_ns = 0;
  for (std::int64_t step = 0; step < steps; ++step) {
    const bool is_cold = step > 0 && !outcome.reasons.back();
    const bool on = outcome.reasons.emplace_back(budget.plan(step)).has_value();
    if (during_step) during_step(budget, step);
    const auto bare = static_cast<std::int64_t>(static_cast<double>(costs.bare_step_ns) * noise(random));
    const std::int64_t added = costs.own_ns + (on ? costs.detail_ns + (is_cold ? costs.cold_ns : 0) : 0);
    spans += on ? costs.spans_in_step : 0;
    budget.account_for({step, bare + added, on, costs.own_ns}, spans);
    if (step < DetailBudget::kFirstDetailedSteps) continue;
    bare_ns += static_cast<double>(bare);
    added_ns += static_cast<double>(added);
  }
  const CostTotals& totals = budget.totals();
  outcome.true_share = added_ns / bare_ns;
  outcome.reported_share = (totals.own_ns + totals.detail_ns + totals.asked_ns) / bare_ns;
  return outcome;
}

constexpr Costs kSmallOperators{2'000'000, 2'000'000, 1500, 20'000, 1'000'000, 0.15};

TEST(DetailBudget, DetailsTheFirstStepsAndThenKeepsTheWholeCostUnderTwoPercent) {
  for (const Costs costs : {kSmallOperators, Costs{50'000'000, 4'000'000, 2000, 400'000, 0, 0.15},
                            Costs{900'000'000, 1'000'000, 100}, Costs{2'000'000, 2'000'000, 1500, 32'000},
                            Costs{100'000, 8'000'000, 6000}}) {
    const Outcome outcome = simulate(DetailMode::Auto, costs, 200'000);
    EXPECT_EQ(outcome.count(DetailReason::Opening), 100);
    EXPECT_GT(outcome.count(DetailReason::Sample), 10) << costs.bare_step_ns;
    EXPECT_LT(outcome.true_share, 0.019) << costs.bare_step_ns;
    EXPECT_NEAR(outcome.reported_share, outcome.true_share, 0.002) << costs.bare_step_ns;
  }
}

TEST(DetailBudget, AnomaliesWithoutEndStayWithinTheBudget) {
  const Outcome outcome =
      simulate(DetailMode::Auto, kSmallOperators, 100'000, [](DetailBudget& budget, std::int64_t step) {
        if (step % 20 == 0) budget.request(step, 6, DetailReason::MemoryGrowth);
      });
  EXPECT_GT(outcome.count(DetailReason::MemoryGrowth), 100);
  EXPECT_LT(outcome.true_share, 0.016);
}

TEST(DetailBudget, ANanIsDetailedEvenInDebt) {
  const Outcome outcome =
      simulate(DetailMode::Auto, kSmallOperators, 400, [](DetailBudget& budget, std::int64_t step) {
        if (step == 110) budget.request(step, 50, DetailReason::MemoryGrowth);
        if (step != 300) return;
        EXPECT_FALSE(budget.request(step, 8, DetailReason::GradientLeap));
        EXPECT_TRUE(budget.request(step, 3, DetailReason::NonFinite));
      });
  EXPECT_EQ(outcome.reasons[301], DetailReason::NonFinite);
  EXPECT_EQ(outcome.count(DetailReason::NonFinite), 3);
  EXPECT_EQ(outcome.count(DetailReason::Sample), 0);
}

TEST(DetailBudget, WhatTheUserAsksForBeginsAtItsStepAndCostsNoSample) {
  const Costs costs{10'000'000, 1'000'000, 500};
  const Outcome plain = simulate(DetailMode::Auto, costs, 2000);
  const Outcome asked = simulate(DetailMode::Auto, costs, 2000, [](DetailBudget& budget, std::int64_t step) {
    if (step == 200) budget.ask(210, 10);
    if (step == 305) budget.ask(300, 10);  // It came late.
  });
  for (std::int64_t step = 0; step < 2000; ++step) {
    const bool is_asked = (step >= 210 && step < 220) || (step >= 306 && step < 316);
    EXPECT_EQ(asked.reasons[step], is_asked ? DetailReason::Viewer : plain.reasons[step]) << step;
  }
  EXPECT_NEAR(asked.reported_share, asked.true_share, 1e-4);
}

TEST(DetailBudget, ARankWithDearerDetailSamplesASubsetOfTheSameSteps) {
  const auto dear = simulate(DetailMode::Auto, {1'000'000, 2'100'000, 1500}, 5000).reasons;
  const auto cheap = simulate(DetailMode::Auto, {1'000'000, 300'000, 200}, 5000).reasons;
  EXPECT_NE(dear, cheap);
  for (std::size_t step = 0; step < dear.size(); ++step) EXPECT_TRUE(!dear[step] || cheap[step]) << step;
}

TEST(DetailBudget, AllMeansAll) {
  const Outcome outcome = simulate(DetailMode::All, {1000, 8000, 50}, 500);
  EXPECT_EQ(outcome.count(DetailReason::All), 500);
  EXPECT_EQ(outcome.reported_share, 0);  // There is nothing to compare with.
  EXPECT_TRUE(DetailBudget(DetailMode::All).during_step(DetailReason::All, 3'000'000'000, 1'000'000'000));
}

TEST(DetailBudget, AProcessWithoutStepsIsSampledByTime) {
  const DetailBudget budget(DetailMode::Auto);
  int early_on = 0;
  int late_on = 0;
  for (std::int64_t tick = 0; tick < 2000; ++tick) {
    early_on += budget.during_step(DetailReason::Opening, tick * 50'000'000, 10'000) ? 1 : 0;
    late_on += budget.during_step(DetailReason::Opening, tick * 50'000'000, 5'000'000) ? 1 : 0;
  }
  EXPECT_EQ(early_on, 2000);
  EXPECT_EQ(late_on, 40);
}

}  // namespace
}  // namespace stepscope
