#include "model/analysis/diff/change.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace stepscope {
namespace {

// Each step resembles the last, as on a busy machine.
std::vector<double> drifting_steps(std::mt19937& random, double mean) {
  std::normal_distribution<double> noise(0, 0.05 * mean);
  std::vector<double> steps(400);
  double drift = 0;
  for (double& step : steps) {
    drift = (0.8 * drift) + noise(random);
    step = mean + drift;
  }
  return steps;
}

int changes_in_200_pairs(double ratio) {
  std::mt19937 random(1);
  int changes = 0;
  for (int pair = 0; pair < 200; ++pair) {
    const std::vector<double> a = drifting_steps(random, 100);
    changes += compare_steps(a, drifting_steps(random, 100 * ratio), {}).verdict == Verdict::Changed ? 1 : 0;
  }
  return changes;
}

TEST(Change, DriftIsNoiseAndAShiftIsNot) {
  EXPECT_LE(changes_in_200_pairs(1), 4);
  EXPECT_EQ(changes_in_200_pairs(1.2), 200);
  EXPECT_EQ(changes_in_200_pairs(0.8), 200);
}

TEST(Change, ASteadyDifferenceCountsOnceItPassesTheTolerance) {
  const std::vector<double> a(20, 100);
  const std::vector<double> b(20, 108);
  EXPECT_EQ(compare_steps(a, b, {.share = 0.1}).verdict, Verdict::Noise);
  EXPECT_EQ(compare_steps(a, b, {.share = 0.05}).verdict, Verdict::Changed);
  EXPECT_EQ(compare_steps(a, b, {.share = 0.05, .least = 9}).verdict, Verdict::Noise);
}

TEST(Change, TooFewStepsGiveNoVerdict) {
  const std::vector<double> two{1, 1};
  const std::vector<double> three{9, 9, 9};
  EXPECT_EQ(compare_steps(two, three, {}).verdict, Verdict::Unknown);
  EXPECT_EQ(compare_steps({}, three, {}).verdict, Verdict::Added);
  EXPECT_EQ(compare_steps(two, {}, {}).verdict, Verdict::Removed);
}

}  // namespace
}  // namespace stepscope
