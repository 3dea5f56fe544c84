#include "capture/recorder/detail_budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace stepscope {
namespace {

struct Costs {
  std::int64_t light_step_ns;
  std::int64_t detailed_step_ns;
  std::uint64_t spans_in_step;
};

std::vector<bool> plan(DetailMode mode, Costs costs, std::int64_t steps) {
  DetailBudget budget(mode);
  std::vector<bool> detailed{true};
  std::uint64_t spans = 0;
  for (std::int64_t step = 0; step + 1 < steps; ++step) {
    const bool on = detailed.back();
    spans += on ? costs.spans_in_step : 0;
    detailed.push_back(
        budget.after_step({step, on ? costs.detailed_step_ns : costs.light_step_ns, on}, spans));
  }
  return detailed;
}

TEST(DetailBudget, DetailsTheFirstStepsAndThenStaysWithinOnePercent) {
  for (const Costs costs : {Costs{1'000'000, 2'000'000, 1500}, Costs{50'000'000, 54'000'000, 2000},
                            Costs{900'000'000, 901'000'000, 100}}) {
    const std::vector<bool> detailed = plan(DetailMode::Auto, costs, 20'000);
    EXPECT_EQ(std::count(detailed.begin(), detailed.begin() + 100, true), 100);
    const auto sampled = std::count(detailed.begin() + 100, detailed.end(), true);
    EXPECT_GT(sampled, 10);
    EXPECT_LE(sampled * (costs.detailed_step_ns - costs.light_step_ns), 19'900 * costs.light_step_ns / 100);
  }
}

TEST(DetailBudget, ARankWithDearerDetailSamplesASubsetOfTheSameSteps) {
  const auto dear = plan(DetailMode::Auto, {1'000'000, 3'100'000, 1500}, 5000);
  const auto cheap = plan(DetailMode::Auto, {1'000'000, 1'300'000, 200}, 5000);
  EXPECT_NE(dear, cheap);
  for (std::size_t step = 0; step < dear.size(); ++step) EXPECT_TRUE(!dear[step] || cheap[step]) << step;
}

TEST(DetailBudget, AllMeansAll) {
  EXPECT_EQ(plan(DetailMode::All, {1000, 9000, 50}, 500), std::vector<bool>(500, true));
  EXPECT_TRUE(DetailBudget(DetailMode::All).during_step(true, 3'000'000'000, 1'000'000'000));
}

TEST(DetailBudget, AProcessWithoutStepsIsSampledByTime) {
  const DetailBudget budget(DetailMode::Auto);
  int early_on = 0;
  int late_on = 0;
  for (std::int64_t tick = 0; tick < 2000; ++tick) {
    early_on += budget.during_step(true, tick * 50'000'000, 10'000) ? 1 : 0;
    late_on += budget.during_step(true, tick * 50'000'000, 5'000'000) ? 1 : 0;
  }
  EXPECT_EQ(early_on, 2000);
  EXPECT_EQ(late_on, 40);
}

}  // namespace
}  // namespace stepscope
