#include <gtest/gtest.h>

#include <cmath>

#include "model/store/store.h"

namespace stepscope {
namespace {

using enum MarkKind;
using Numbers = std::vector<std::int64_t>;
using PhaseTimes = std::array<std::int64_t, kPhaseCount>;

constexpr StreamId kStream{1};
constexpr StringId kName{1};
constexpr ParameterId kWeight{1};

class Steps : public testing::Test {
 protected:
  Steps() { store_.add(kStream, Definitions{.process = ProcessInfo{.begin_ns = 10}}); }

  void mark(std::int64_t time_ns, MarkKind kind, std::uint32_t subject = 1) {
    frame_.marks.push_back({time_ns, kind, subject});
  }
  void loss(std::int64_t time_ns, double value) {
    frame_.scalars.push_back({time_ns, ScalarKind::Loss, {}, value});
  }
  void log(std::int64_t time_ns) { frame_.scalars.push_back({time_ns, ScalarKind::Logged, kName, 0}); }
  void gradient(std::int64_t time_ns, double norm, ParameterId parameter = kWeight) {
    frame_.gradients.push_back(
        {.time_ns = time_ns,
         .rows = {{parameter, GradientState::Measured, {.count = 1, .sum_squares = norm * norm}}}});
  }

  // Forward in [0, 20], backward in [30, 60], with a loss of 1.
  void forward_and_backward(std::int64_t at_ns) {
    mark(at_ns, ForwardBegin);
    mark(at_ns + 20, ForwardEnd);
    mark(at_ns + 30, BackwardBegin);
    loss(at_ns + 30, 1);
    mark(at_ns + 60, BackwardEnd);
  }

  // Then the optimizer in [70, 80].
  void iteration(std::int64_t at_ns) {
    forward_and_backward(at_ns);
    mark(at_ns + 70, OptimizerBegin);
    mark(at_ns + 80, OptimizerEnd);
  }

  const History& send(std::int64_t until_ns, bool ended = false) {
    frame_.until_ns = until_ns;
    frame_.ended = ended;
    store_.add(kStream, std::exchange(frame_, {}));
    static const History none;
    const SnapshotPtr& snapshot = snapshots_.emplace_back(store_.snapshot());
    return snapshot->processes.empty() ? none : snapshot->processes[0]->history;
  }

  static Numbers logged_steps(const History& history) {
    Numbers steps;
    for (const LoggedValue& value : history.logged.at(kName)) steps.push_back(value.step);
    return steps;
  }

  Summary& frame() { return frame_; }

 private:
  Store store_;
  Summary frame_;
  std::vector<SnapshotPtr> snapshots_;
};

TEST_F(Steps, TheFirstBeginsAtItsFirstPhaseAndEachOtherAtTheLastEnd) {
  iteration(100);
  iteration(200);
  const History& history = send(300);
  ASSERT_EQ(history.steps.size(), 2U);
  EXPECT_EQ(history.steps[0].time, (TimeRange{100, 180}));
  EXPECT_EQ(history.steps[1].time, (TimeRange{180, 280}));
  EXPECT_EQ(history.steps[1].phase_ns, (PhaseTimes{0, 20, 30, 10}));
  EXPECT_EQ(history.step_at(99), std::nullopt);
  EXPECT_EQ(history.step_at(180), 0);
  EXPECT_EQ(history.step_at(181), 1);
  EXPECT_EQ(history.step_at(281), std::nullopt);
}

TEST_F(Steps, WithoutAPhaseTheFirstBeginsWithTheRecording) {
  mark(50, UserStep);
  EXPECT_EQ(send(50, true).steps.front().time, (TimeRange{10, 50}));
}

TEST_F(Steps, AccumulationSumsTheLossAndTheLastGradientStands) {
  forward_and_backward(100);
  gradient(160, 9);
  gradient(160, 4, ParameterId{2});
  iteration(200);
  gradient(270, 3);
  const History& history = send(300);
  ASSERT_EQ(history.steps.size(), 1U);
  EXPECT_EQ(history.steps[0].loss, 2);
  EXPECT_EQ(history.steps[0].gradient_norm, 5);
  EXPECT_EQ(history.gradients.at(kWeight).size(), 1U);
  EXPECT_EQ(history.gradient_at(kWeight, 0)->statistics.norm(), 3);
  EXPECT_EQ(history.gradient_at(kWeight, 1), nullptr);
}

TEST_F(Steps, OneIsSettledOnlyOnceTheStreamIsPastItsEnd) {
  iteration(100);
  EXPECT_TRUE(send(180).steps.empty());
  gradient(180, 3);
  EXPECT_EQ(send(181).steps.back().gradient_norm, 3);
}

TEST_F(Steps, ALateRecordCorrectsTheLastStepButNoEarlierSnapshot) {
  iteration(100);
  gradient(170, 1);
  const History& before = send(190);
  gradient(180, 3);
  const History& after = send(195);
  EXPECT_EQ(after.steps.back().gradient_norm, 3);
  EXPECT_EQ(after.gradients.at(kWeight).size(), 1U);
  EXPECT_EQ(before.steps.back().gradient_norm, 1);
  EXPECT_EQ(before.gradient_at(kWeight, 0)->statistics.norm(), 1);
}

TEST_F(Steps, AnEndSeenInHindsightMovesLaterRecordsToTheNextStep) {
  mark(20, OptimizerCreated, 1);
  mark(20, OptimizerCreated, 2);  // Never steps.
  iteration(100);
  log(190);
  forward_and_backward(200);
  log(240);
  frame().hyperparameters.push_back({250, OptimizerId{1}, 0, kName, "0.1"});
  const History& before = send(265);
  mark(270, OptimizerBegin);
  mark(280, OptimizerEnd);
  const History& after = send(300);

  ASSERT_EQ(after.steps.size(), 2U);
  EXPECT_EQ(after.steps[0].time.end_ns, 180);
  EXPECT_EQ(after.steps[0].loss, 1);
  EXPECT_EQ(after.steps[1].loss, 1);
  EXPECT_EQ(logged_steps(after), (Numbers{0, 1}));
  EXPECT_EQ(after.hyperparameter_at({OptimizerId{1}, 0, kName}, 0), nullptr);
  EXPECT_EQ(after.hyperparameter_at({OptimizerId{1}, 0, kName}, 5)->json, "0.1");
  EXPECT_EQ(logged_steps(before), (Numbers{0, 0}));
}

TEST_F(Steps, AValueLoggedAfterTheOptimizerDescribesTheStepThatEnded) {
  log(20);
  iteration(100);
  log(190);
  send(192);
  log(195);
  mark(200, ForwardBegin);
  log(210);
  EXPECT_EQ(logged_steps(send(215)), (Numbers{0, 0, 0, 1}));
}

TEST_F(Steps, TheFirstUserStepMergesTheInferredOnesAndLaterValuesKeepTheirStep) {
  iteration(100);
  gradient(170, 7, ParameterId{2});
  iteration(200);
  gradient(270, 2);
  log(275);
  const History& inferred = send(285);
  mark(290, UserStep);
  log(295);
  iteration(300);
  mark(390, UserStep);
  const History& history = send(400);

  ASSERT_EQ(history.steps.size(), 2U);
  EXPECT_EQ(history.steps[0].time, (TimeRange{100, 290}));
  EXPECT_EQ(history.steps[0].phase_ns, (PhaseTimes{0, 40, 60, 20}));
  EXPECT_EQ(history.steps[0].loss, 2);
  EXPECT_EQ(history.steps[1].loss, 1);
  EXPECT_EQ(history.gradient_at(kWeight, 0)->statistics.norm(), 2);
  EXPECT_EQ(history.gradient_at(ParameterId{2}, 0)->statistics.norm(), 7);
  EXPECT_EQ(history.gradient_at(kWeight, 1), nullptr);
  EXPECT_EQ(logged_steps(history), (Numbers{0, 1}));
  EXPECT_EQ(logged_steps(inferred), (Numbers{1}));
}

TEST_F(Steps, AClosureOwnsItsTimeInsideTheOptimizers) {
  mark(90, OptimizerBegin);
  forward_and_backward(100);
  mark(200, OptimizerEnd);
  EXPECT_EQ(send(300).steps.back().phase_ns, (PhaseTimes{0, 20, 30, 60}));
}

TEST_F(Steps, UnbalancedMarksSpoilNoLaterStep) {
  mark(80, DataEnd);
  mark(90, ForwardBegin);
  iteration(100);
  iteration(200);
  iteration(300);
  const History& history = send(400);
  EXPECT_EQ(history.steps.back().phase_ns, (PhaseTimes{0, 20, 30, 10}));
  for (std::size_t i = 1; i < history.phases.size(); ++i) {
    EXPECT_LE(history.phases[i - 1].time.end_ns, history.phases[i].time.begin_ns);
  }
}

TEST_F(Steps, ASkippedStepCountsAndIsMarked) {
  forward_and_backward(100);
  gradient(170, INFINITY);
  mark(170, OptimizerSkipped);
  iteration(200);
  const History& history = send(300);
  ASSERT_EQ(history.steps.size(), 2U);
  EXPECT_TRUE(history.steps[0].skipped);
  EXPECT_EQ(history.steps[0].gradient_norm, INFINITY);
  EXPECT_FALSE(history.steps[1].skipped);
}

TEST_F(Steps, ValuesThatComeLateFromADeviceCorrectTheirStepButNoEarlierSnapshot) {
  for (const std::int64_t at_ns : {100, 200, 300}) iteration(at_ns);
  gradient(370, 7);
  const History& before = send(400);

  gradient(270, 3);
  gradient(170, 2);
  frame().late_gradients = std::exchange(frame().gradients, {});
  frame().late_gradients.back().point = ReadPoint::SkippedStep;
  frame().late_scalars.push_back({265, ScalarKind::NormBeforeClipping, {}, 30});
  const History& after = send(500);

  EXPECT_EQ(before.steps[1].gradient_norm, std::nullopt);
  std::vector<double> norms;
  for (const GradientSample& sample : after.gradients.at(kWeight)) norms.push_back(sample.statistics.norm());
  EXPECT_EQ(norms, (std::vector<double>{2, 3, 7}));
  EXPECT_TRUE(after.steps[0].skipped);
  EXPECT_EQ(after.steps[1].gradient_norm, 3);
  EXPECT_EQ(after.steps[1].norm_before_clipping, 30);
  EXPECT_EQ(after.steps[1].loss, 1);
}

TEST_F(Steps, DetailFollowsTheWindows) {
  mark(10, DetailOn);
  iteration(100);
  mark(180, DetailOff);
  iteration(200);
  mark(290, DetailOn);
  iteration(300);
  iteration(400);
  const History& history = send(500);
  std::vector<StepDetail> details;
  for (const Step& step : history.steps.exact()) details.push_back(step.detail);
  EXPECT_EQ(details,
            (std::vector{StepDetail::Full, StepDetail::Light, StepDetail::Partial, StepDetail::Full}));
  EXPECT_EQ(history.nearest_detailed_step(1), 0);
  EXPECT_EQ(history.nearest_detailed_step(99), 3);
}

}  // namespace
}  // namespace stepscope
