#include "capture/recorder/slow_step_watch.h"

#include <gtest/gtest.h>

#include <vector>

namespace stepscope {
namespace {

constexpr std::int64_t kMs = 1'000'000;

class SlowSteps : public testing::Test {
 protected:
  void run(std::int64_t count, FinishedStep step = {.duration_ns = 10 * kMs}) {
    for (std::int64_t i = 0; i < count; ++i) {
      step.number = next_++;
      if (watch_.observe(step)) noticed.push_back(step.number);
    }
  }

  std::int64_t waited_ns = 0;
  std::vector<std::int64_t> noticed;

 private:
  SlowStepWatch watch_{[this] { return waited_ns; }};
  std::int64_t next_ = 0;
};

TEST_F(SlowSteps, OneSlowStepIsNoticedAndSoIsALastingSlowdownOfShortOnes) {
  run(100);
  run(1, {.duration_ns = 200 * kMs});
  run(99);
  run(200, {.duration_ns = 35 * kMs});
  ASSERT_GE(noticed.size(), 2U);
  EXPECT_EQ(noticed[0], 100);
  EXPECT_EQ(noticed[1], 201);
  EXPECT_LT(noticed.back(), 250);  // By then it is the usual pace.
}

TEST_F(SlowSteps, WarmUpDetailValidationAndOurOwnWorkAreNot) {
  run(3, {.duration_ns = 5000 * kMs});
  run(100);
  run(3, {.duration_ns = 200 * kMs, .detailed = true});
  run(1, {.duration_ns = 9000 * kMs, .forward_passes = 300});
  run(10);
  run(1, {.duration_ns = 200 * kMs, .own_ns = 190 * kMs});
  run(1, {.duration_ns = 25 * kMs});
  EXPECT_TRUE(noticed.empty());
}

TEST_F(SlowSteps, NorIsAStepThatWaitedForTheProcessor) {
  run(100);
  waited_ns += 180 * kMs;
  run(1, {.duration_ns = 200 * kMs});
  EXPECT_TRUE(noticed.empty());
}

TEST_F(SlowSteps, ARecurringOneIsNoticedEverMoreRarely) {
  for (int epoch = 0; epoch < 1000; ++epoch) {
    run(19);
    run(1, {.duration_ns = 500 * kMs});
  }
  EXPECT_GE(noticed.size(), 8U);
  EXPECT_LE(noticed.size(), 13U);
}

}  // namespace
}  // namespace stepscope
