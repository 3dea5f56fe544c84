#include "model/store/ingest/compaction.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "model/format/detail_reason.h"
#include "model/format/observation_kind.h"
#include "model/store/digests.h"
#include "model/store/history_compactor.h"
#include "model/store/recording_state.h"
#include "model/store/store.h"
#include "tests/support/long_run.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

constexpr StreamId kStream{1};
constexpr std::size_t kKibibyte = 1024;

const History& history_of(const SnapshotPtr& snapshot) { return snapshot->processes.front()->history; }

// Rare faults of every kind, which depend only on the seed.
LongRun::Edit faults(std::uint64_t seed) {
  return [random = std::mt19937_64(seed)](MadeStep& step) mutable {
    if (random() % 300 == 0) step.loss = std::nan("");
    step.skipped = random() % 200 == 0;
    for (GradientRow& row : step.gradients) {
      if (random() % 400 == 0) row.statistics.sum_squares *= static_cast<double>(random() % 100'000);
      if (random() % 900 == 0 || step.skipped) row.statistics.infinities = 1;
      if (random() % 700 == 0) row = {row.parameter, GradientState::None};
    }
  };
}

// Worked out without ValueDigest::add().
void expect_digest_of(const ValueDigest& digest, const std::vector<LoggedValue>& all) {
  std::vector<LoggedValue> finite = all;
  std::erase_if(finite, [](LoggedValue each) { return !std::isfinite(each.value); });
  ASSERT_EQ(digest.count, finite.size());
  ASSERT_EQ(digest.non_finite, all.size() - finite.size());
  const auto bad = std::ranges::find_if(all, [](LoggedValue each) { return !std::isfinite(each.value); });
  EXPECT_EQ(digest.first_non_finite_step, bad != all.end() ? bad->step : 0);
  if (finite.empty()) return;
  const LoggedValue low = *std::ranges::min_element(finite, {}, &LoggedValue::value);
  const LoggedValue high = *std::ranges::max_element(finite, {}, &LoggedValue::value);
  EXPECT_EQ(std::tie(digest.minimum, digest.minimum_step), std::tie(low.value, low.step));
  EXPECT_EQ(std::tie(digest.maximum, digest.maximum_step), std::tie(high.value, high.step));
  double sum = 0;
  for (const LoggedValue each : finite) sum += each.value;
  EXPECT_NEAR(digest.sum, sum, 1e-9 * std::abs(sum));
}

void expect_bucket_of(const Digest& digest, const History& whole) {
  const auto values = [&](const std::function<std::optional<double>(const Step&)>& read) {
    std::vector<LoggedValue> all;
    for (const Step& step : whole.steps.exact_in(digest.first_step, digest.end_step)) {
      if (const auto value = read(step)) all.push_back({step.number, *value});
    }
    return all;
  };
  const auto unless_overflow = [](const Step& step, std::optional<double> norm) {
    return step.skipped && norm && !std::isfinite(*norm) ? std::nullopt : norm;
  };
  expect_digest_of(digest.duration_ns, values([](const Step& step) { return step.time.duration_ns(); }));
  expect_digest_of(digest.loss, values(&Step::loss));
  expect_digest_of(digest.peak_bytes, values(&Step::peak_bytes));
  expect_digest_of(digest.gradient_norm,
                   values([&](const Step& step) { return unless_overflow(step, step.gradient_norm); }));
  expect_digest_of(*digest.logged_as(LongRun::kAccuracy), values([&](const Step& step) {
    return whole.logged.at(LongRun::kAccuracy)[step.number].value;
  }));
  expect_digest_of(digest.memory_of(0)->peak_allocated_bytes, values([&](const Step& step) {
                     return whole.device_memory.at(0)[step.number].peak_allocated_bytes;
                   }));
  EXPECT_EQ(digest.slowest_phase_ns, whole.steps[digest.duration_ns.maximum_step].phase_ns);
  EXPECT_EQ(digest.end_ns, whole.steps[digest.end_step - 1].time.end_ns);
  EXPECT_EQ(digest.skipped_steps,
            std::ranges::count_if(whole.steps.exact_in(digest.first_step, digest.end_step), &Step::skipped));
  ASSERT_EQ(digest.gradients.size(), whole.gradients.size());
  for (const GradientDigest& gradient : digest.gradients) {
    bool was_none = false;
    expect_digest_of(gradient.norm, values([&](const Step& step) {
                       const GradientSample& sample = *whole.gradient_at(gradient.parameter, step.number);
                       was_none |= sample.state == GradientState::None;
                       return sample.statistics.norm() == 0 ? std::nullopt
                                                            : unless_overflow(step, sample.statistics.norm());
                     }));
    EXPECT_EQ(gradient.has(GradientDigest::kNone), was_none);
  }
}

void expect_same_step(const History& history, const History& whole, std::int64_t number) {
  const Step& step = history.steps[number];
  const Step& expected = whole.steps[number];
  const auto fields = [](const Step& each) {
    const auto plain = [](std::optional<double> value) { return value && std::isnan(*value) ? -1 : value; };
    return std::tuple(each.number, each.time, each.phase_ns, plain(each.loss), plain(each.gradient_norm),
                      each.live_bytes, each.peak_bytes, each.gradient_pass_ns, each.detail, each.reason,
                      each.skipped, each.follows_pause);
  };
  ASSERT_TRUE(fields(step) == fields(expected)) << "step " << number;
  EXPECT_EQ(history.step_at(step.time.end_ns), number);
  for (const auto& [id, log] : whole.gradients) {
    ASSERT_NE(history.gradient_at(id, number), nullptr);
    EXPECT_EQ(history.gradient_at(id, number)->statistics, whole.gradient_at(id, number)->statistics);
  }
  for (const auto& [key, log] : whole.hyperparameters)
    EXPECT_EQ(history.hyperparameter_at(key, number)->json, whole.hyperparameter_at(key, number)->json);
  for (const auto& [key, log] : whole.bindings) {
    if (const Binding* binding = whole.binding_at(key, step.time.end_ns)) {
      EXPECT_EQ(*history.binding_at(key, step.time.end_ns), *binding);
    }
  }
  for (const auto& [name, log] : whole.logged) {
    const auto of_step = [&](const auto& values) {
      return std::ranges::equal_range(values, number, {}, &LoggedValue::step);
    };
    EXPECT_TRUE(std::ranges::equal(of_step(history.logged.at(name)), of_step(log), {}, &LoggedValue::value,
                                   &LoggedValue::value));
  }
}

// Every step is either as in `whole`, or in a bucket that is true to `whole`.
void expect_compaction_of(const History& history, const History& whole) {
  ASSERT_EQ(history.steps.size(), whole.steps.size());
  ASSERT_GT(history.steps.compacted_count(), 0);
  EXPECT_EQ(history.peak_bytes, whole.peak_bytes);
  EXPECT_EQ(history.forgotten_records, 0);
  std::size_t in_buckets = 0;
  for (const CompactedSteps& bucket : history.steps.compacted()) {
    expect_bucket_of(*bucket.digest, whole);
    in_buckets += bucket.digest->step_count();
    const std::int64_t last = bucket.end_step - 1;
    EXPECT_TRUE(history.steps[last].compacted && !history.steps[last].loss);
    EXPECT_EQ(history.gradient_at(ParameterId{1}, last), nullptr);
    EXPECT_EQ(history.step_at(whole.steps[last].time.end_ns), std::nullopt);
    EXPECT_EQ(history.step_holding(whole.steps[last].time.end_ns), bucket.first_step);
  }
  EXPECT_EQ(in_buckets, history.steps.compacted_count());
  for (const Step& step : history.steps.exact()) expect_same_step(history, whole, step.number);
}

TEST(Compaction, BucketsAndExactStepsEqualBruteForceUnderAnyBudget) {
  std::mt19937 random(1);
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    Store small;
    Store whole;
    LongRun run(1 + (random() % 5), faults(seed), seed);
    small.add(kStream, run.definitions());
    whole.add(kStream, run.definitions());
    for (int round = 0; round < 100; ++round) {
      if (round % 30 == 0) small.set_history_budget(random() % (300 * kKibibyte));
      const Summary summary = run.next_steps(random() % 40);
      small.add(kStream, summary);
      whole.add(kStream, summary);
    }
    expect_compaction_of(history_of(small.snapshot()), history_of(whole.snapshot()));
  }
}

TEST(Compaction, ProcessesShareTheBudgetAndStayWithinIt) {
  constexpr std::size_t kBudget = 1024 * kKibibyte;
  Store store;
  store.set_history_budget(kBudget);
  for (std::uint64_t stream = 1; stream <= 4; ++stream) {
    LongRun run(6, faults(stream));
    for (int round = 0; round < 50; ++round) {
      run.add_steps(store, 200, StreamId{stream});
      std::size_t bytes = 0;
      for (const auto& process : store.snapshot()->processes) bytes += history_bytes(process->history);
      ASSERT_LE(bytes, kBudget);
    }
  }
}

TEST(Compaction, LeavesEarlierSnapshotsAsTheyWere) {
  Store store;
  store.set_history_budget(200 * kKibibyte);
  LongRun run(2);
  run.add_steps(store, 200);
  const SnapshotPtr early = store.snapshot();
  const std::optional<double> loss = history_of(early).steps[150].loss;
  run.add_steps(store, 3000);
  EXPECT_TRUE(history_of(store.snapshot()).steps[150].compacted);
  EXPECT_EQ(history_of(early).steps.compacted_count(), 0);
  EXPECT_EQ(history_of(early).steps[150].loss, loss);
}

TEST(Compaction, TheLargestSpikeAndTheFirstNanStayExactAmongMany) {
  Store store;
  store.set_history_budget(128 * kKibibyte);
  LongRun(2, [](MadeStep& step) {
    if (step.number % 100 == 50) step.gradients[0].statistics.sum_squares = step.number == 4350 ? 1e9 : 1e5;
    if (step.number > 2000 && step.number % 77 == 0) step.loss = std::nan("");
  }).add_steps(store, 20'000);
  const SnapshotPtr snapshot = store.snapshot();
  for (const std::int64_t step : {0, 2001, 2002, 2003, 4349, 4350, 4351, 19'999})
    EXPECT_FALSE(history_of(snapshot).steps[step].compacted) << step;
}

TEST(Compaction, AProcessThatEndsNoStepIsBoundedAndItsOneStepIsTrue) {
  constexpr std::int64_t kRounds = 20'000;
  Store store;
  store.set_history_budget(64 * kKibibyte);
  store.add(kStream, Summary{.until_ns = 1, .marks = {{0, MarkKind::UserStep}}});
  Summary summary;
  for (std::int64_t round = 1; round <= kRounds; ++round) {
    const std::int64_t now_ns = round * 100;
    summary.marks.insert(summary.marks.end(),
                         {{now_ns, MarkKind::ForwardBegin}, {now_ns + 30, MarkKind::ForwardEnd}});
    summary.scalars.insert(summary.scalars.end(),
                           {{now_ns, ScalarKind::Loss, {}, 2}, {now_ns, ScalarKind::Logged, StringId{1}, 1}});
    summary.drops.push_back({now_ns, now_ns + 1, 1, 1});
    summary.until_ns = now_ns + 50;
    if (round % 100 != 0) continue;
    store.add(kStream, std::exchange(summary, {}));
    ASSERT_LT(history_bytes(history_of(store.snapshot())), 512 * kKibibyte);
  }
  store.add(kStream, Summary{.until_ns = kRounds * 200, .marks = {{kRounds * 150, MarkKind::UserStep}}});
  const SnapshotPtr snapshot = store.snapshot();
  const History& history = history_of(snapshot);
  EXPECT_GT(history.forgotten_records, 0);
  EXPECT_EQ(history.steps[1].loss, 2 * kRounds);
  EXPECT_EQ(history.steps[1].phase_ns[raw(Phase::Forward)], 30 * kRounds);
  std::uint64_t dropped = 0;
  for (const Drop& drop : history.drops) dropped += drop.other_records;
  EXPECT_EQ(dropped, kRounds);
}

// Keeps a run's summaries, and passes everything on.
struct SummaryTap final : RecordSink {
  void add(StreamId stream, Definitions definitions) override { whole.add(stream, std::move(definitions)); }
  void add(StreamId stream, Summary summary) override {
    whole.add(stream, summaries.emplace_back(std::move(summary)));
  }
  void add(StreamId /*stream*/, Detail /*detail*/) override {}
  void add(Repair /*repair*/) override {}

  Store whole;
  std::vector<Summary> summaries;
};

// Saves and loads after every few summaries, and gives the last few to the store as they are.
SnapshotPtr through_checkpoints(const std::vector<Summary>& summaries, std::size_t budget_bytes,
                                std::size_t stride) {
  std::optional<CompactedHistory> saved;
  std::size_t next = 0;
  while (next + stride < summaries.size()) {
    HistoryCompactor compactor(budget_bytes);
    if (saved) compactor.add(std::move(*saved));
    for (std::size_t count = 0; count < stride; ++count) compactor.add(summaries[next++], 0);
    saved = compactor.save();
  }
  Store store;
  store.add(kStream, summaries.front());
  store.add_history(kStream, std::move(*saved));
  while (next < summaries.size()) store.add(kStream, summaries[next++]);
  return store.snapshot();
}

// Cuts at any moment, as the recorder does, and not only between steps.
std::vector<Summary> cut_at_random(const Summary& all, std::mt19937& random) {
  std::vector<Summary> parts;
  for (std::int64_t from_ns = 0; from_ns < all.until_ns; from_ns = parts.back().until_ns) {
    Summary& part = parts.emplace_back();
    part.until_ns = std::min<std::int64_t>(all.until_ns, from_ns + 1 + (random() % 4'000'000'000));
    const auto copy = [&](auto Summary::* list) {
      for (const auto& record : all.*list) {
        if (record.time_ns > from_ns && record.time_ns <= part.until_ns) (part.*list).push_back(record);
      }
    };
    copy(&Summary::marks);
    copy(&Summary::gradients);
    copy(&Summary::scalars);
    copy(&Summary::hyperparameters);
    copy(&Summary::device_memory);
  }
  return parts;
}

TEST(HistoryCompactor, GoesOnFromCheckpointsAtAnyMomentWithTrueNumbers) {
  std::mt19937 random(2);
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    SCOPED_TRACE(seed);
    const Summary all = LongRun(3, faults(seed), seed).next_steps(1500);
    Store whole;
    whole.add(kStream, all);
    const SnapshotPtr snapshot = through_checkpoints(cut_at_random(all, random), seed * 50 * kKibibyte, seed);
    EXPECT_TRUE(snapshot->repairs.empty());
    expect_compaction_of(history_of(snapshot), history_of(whole.snapshot()));
  }
}

TEST(HistoryCompactor, LosesNothingWithinItsBudget) {
  SummaryTap tap;
  SyntheticRun run({.nan_step = -1});
  run.add_steps(tap, 35);
  run.finish(tap);
  const SnapshotPtr whole_snapshot = tap.whole.snapshot();
  const SnapshotPtr snapshot = through_checkpoints(tap.summaries, Store::kDefaultHistoryBytes, 1);
  const History& whole = history_of(whole_snapshot);
  const History& history = history_of(snapshot);
  ASSERT_EQ(history.steps.exact().size(), 35);
  for (std::int64_t step = 0; step < 35; ++step) expect_same_step(history, whole, step);
  EXPECT_TRUE(std::ranges::equal(history.detail_windows, whole.detail_windows));
  EXPECT_EQ(history_bytes(history), history_bytes(whole));
}

TEST(HistoryCompactor, KeepsPausesReasonsAndNotices) {
  LongRun run(2);
  std::vector<Summary> summaries;
  for (int round = 0; round < 60; ++round) {
    Summary& summary = summaries.emplace_back(run.next_steps(20));
    const std::int64_t now_ns = summary.until_ns;
    summary.marks.push_back(
        {now_ns, round % 2 == 0 ? MarkKind::DetailOn : MarkKind::DetailOff, 1U + (round % 3)});
    summary.marks.push_back({now_ns + 1, MarkKind::Paused});
    summary.marks.push_back({now_ns + 9, MarkKind::Resumed, 3});
    summary.until_ns += 10;
    if (round == 20)
      summary.observations.push_back({.time_ns = now_ns, .kind = ObservationKind::Notice, .text = "why"});
  }
  Store whole;
  for (const Summary& summary : summaries) whole.add(kStream, summary);
  const SnapshotPtr snapshot = through_checkpoints(summaries, 100 * kKibibyte, 3);
  const History& history = history_of(snapshot);
  expect_compaction_of(history, history_of(whole.snapshot()));
  EXPECT_EQ(recording_state(history).unrecorded_steps(), 180);
  EXPECT_EQ(recording_state(history).paused_ns, 480);
  EXPECT_EQ(history.observations.front().text, "why");
}

TEST(HistoryCompactor, ADigestThatMakesNoSenseIsRefusedAndNamed) {
  HistoryCompactor compactor(64 * kKibibyte);
  compactor.add(LongRun(2).next_steps(1000), 0);
  const CompactedHistory saved = compactor.save();
  const std::vector<std::function<void(Digest&)>> damages{
      [](Digest& digest) { digest.end_step = digest.first_step; },
      [](Digest& digest) { digest.first_step = -1; },
      [](Digest& digest) { digest.duration_ns.maximum_step = 1 << 30; },
      [](Digest& digest) { digest.live_bytes.maximum = 1e300; },
      [](Digest& digest) { std::ranges::reverse(digest.gradients); }};
  for (const auto& damage : damages) {
    CompactedHistory damaged = saved;
    damage(damaged.digests[2]);
    Store store;
    store.add_history(kStream, std::move(damaged));
    const SnapshotPtr snapshot = store.snapshot();
    ASSERT_EQ(snapshot->repairs.size(), 1);
    EXPECT_EQ(history_of(snapshot).steps.size(), saved.digests[2].first_step);
  }
}

}  // namespace
}  // namespace stepscope
