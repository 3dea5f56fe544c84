// Pauses and a viewer's commands, from the journal to the steps that a reader makes of them.
#include "capture/recorder/journal.h"

#include <gtest/gtest.h>

#include <random>

#include "capture/recorder/clock.h"
#include "model/store/ingest/history_ingest.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

class Recorded {
 public:
  Recorded() {
    journal.start(writer());
    journal.mark(writer(), MarkKind::OptimizerCreated, 1);
  }

  ThreadWriter& writer() { return *writer_; }

  // Its loss is the number of the iteration.
  void backward() {
    for (const MarkKind kind :
         {MarkKind::ForwardBegin, MarkKind::ForwardEnd, MarkKind::BackwardBegin, MarkKind::BackwardEnd})
      journal.mark(writer(), kind);
    if (!log_.paused) journal.add(Scalar{now_ns(), ScalarKind::Loss, {}, static_cast<double>(iteration_)});
  }
  void optimize() {
    journal.mark(writer(), MarkKind::OptimizerBegin, 1);
    journal.mark(writer(), MarkKind::OptimizerEnd, 1);
    ++iteration_;
  }
  void train(int steps) {
    for (int i = 0; i < steps; ++i) {
      backward();
      optimize();
    }
  }

  const History& read() {
    ingest_.add(journal.take(), log_.begin_ns);
    return history_;
  }
  const History& finish() {
    journal.stop(writer());
    return read();
  }

 private:
  const ss_torch torch_{.observe_operators = [](bool) {}};
  EventLog log_{torch_, ProcessInfo{.begin_ns = now_ns()}, std::size_t{1} << 20};
  std::shared_ptr<ThreadWriter> writer_ = log_.add_this_thread();
  History history_;
  HistoryIngest ingest_{history_};
  std::int64_t iteration_ = 0;

 public:
  Journal journal{torch_, log_, DetailMode::Auto};
};

TEST(Journal, WhereverAPauseFallsEveryStepIsNumberedOrCountedAndHoldsOnlyItsOwn) {
  constexpr int kIterations = 300;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Recorded run;
    const auto meddle = [&] {
      if (random() % 6 == 0) run.journal.pause(run.writer());
      if (random() % 4 == 0) run.journal.resume(run.writer());
      if (random() % 5 == 0) run.read();
    };
    for (int i = 0; i < kIterations; ++i) {
      meddle();
      run.backward();
      meddle();
      run.optimize();
    }
    const History& history = run.finish();
    const RecordingState& state = recording_state(history);
    ASSERT_EQ(std::ssize(history.steps) + state.unrecorded_steps(), kIterations) << seed;
    EXPECT_EQ(run.journal.step_number(), std::ssize(history.steps));
    for (std::int64_t number = 0; number < std::ssize(history.steps); ++number) {
      const Step& step = history.steps[number];
      EXPECT_TRUE(state.pauses_within(step.time).empty()) << seed << ' ' << number;
      const Pause* pause = state.last_pause_before(step.time.end_ns);
      const auto iteration = static_cast<double>(number + (pause ? pause->earlier_steps + pause->steps : 0));
      EXPECT_TRUE(step.loss || step.follows_pause);
      EXPECT_EQ(step.loss.value_or(iteration), iteration) << seed << ' ' << number;
    }
  }
}

TEST(Journal, RanksThatHearOfAPauseAtDifferentTimesStillAgreeOnTheirSteps) {
  for (const int heard_at : {3, 9, 12}) {
    Recorded run;
    run.train(heard_at);
    run.journal.obey(PauseRecording{10});
    run.train(20 - heard_at);
    EXPECT_TRUE(recording_state(run.read()).open_pause);
    run.journal.obey(ResumeRecording{15});
    run.train(20);
    const History& history = run.finish();
    ASSERT_EQ(history.steps.size(), 25U);
    EXPECT_EQ(history.steps[9].loss, 9);
    EXPECT_EQ(history.steps[24].loss, 39);
    EXPECT_FALSE(recording_state(history).open_pause);
  }
}

TEST(Journal, AProcessWithoutStepsObeysAtOnce) {
  Recorded run;
  run.journal.obey(PauseRecording{5});
  run.journal.tick(run.writer());
  EXPECT_TRUE(recording_state(run.read()).open_pause);
  EXPECT_FALSE(run.read().detail_since_ns);
  run.journal.obey(ResumeRecording{5});
  run.journal.tick(run.writer());
  EXPECT_FALSE(recording_state(run.read()).open_pause);
  EXPECT_TRUE(run.read().detail_since_ns);
}

TEST(Journal, EachDetailedStepSaysWhy) {
  Recorded run;
  run.train(101);
  run.journal.obey(RecordInFull{103, 2});
  run.journal.obey(SetDetailLevel{105, true});
  run.train(6);
  EXPECT_EQ(recording_state(run.read()).level, DetailMode::All);
  run.journal.obey(SetDetailLevel{0, false});
  run.train(3);
  const History& history = run.finish();
  using enum DetailReason;
  std::int64_t number = 99;
  for (const DetailReason reason :
       {Opening, Unknown, Unknown, Unknown, Viewer, Viewer, All, All, All, Unknown}) {
    EXPECT_EQ(history.steps[number].reason, reason) << number;
    EXPECT_EQ(history.steps[number].detail, reason == Unknown ? StepDetail::Light : StepDetail::Full)
        << number;
    ++number;
  }
  ASSERT_TRUE(recording_state(history).cost);
  EXPECT_EQ(recording_state(history).cost->steps_ns,
            history.steps[109].time.end_ns - history.steps[100].time.begin_ns);
}

}  // namespace
}  // namespace stepscope
