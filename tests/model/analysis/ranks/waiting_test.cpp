#include <gtest/gtest.h>

#include "model/analysis/ranks/rank_totals.h"
#include "model/analysis/ranks/ranks_report.h"
#include "model/store/store.h"
#include "tests/support/simulated_job.h"

namespace stepscope {
namespace {

using testing::IsSubstring;

JobIndex only_job(const SnapshotPtr& snapshot) { return JobIndex::all_of(*snapshot).at(0); }

TEST(Waiting, IsToldFromTheTransferWhateverTheClocksSay) {
  for (const int ranks_per_host : {4, 2, 1}) {
    const SnapshotPtr snapshot = simulated_job(
        4, {.ranks = 4, .ranks_per_host = ranks_per_host, .stall_ns = stall(2, Stall::Loader, ms(30))});
    const JobIndex job = only_job(snapshot);
    const std::vector<MatchedCollective> all = match_collectives(job, 2);
    ASSERT_EQ(all.size(), 4U);
    for (const MatchedCollective& matched : all) {
      ASSERT_EQ(matched.arrivals.size(), 4U);
      EXPECT_EQ(matched.call().input_bytes, SimulatedJob::kBucketBytes);
      EXPECT_EQ(matched.last, 2U);
      EXPECT_EQ(matched.transfer_ns, SimulatedJob::kTransferNs);
      EXPECT_EQ(matched.arrivals[3].waiting_ns, ms(30));
      EXPECT_EQ(matched.arrivals[2].waiting_ns, 0);
    }
  }
}

TEST(Waiting, CountsADelayOnceHoweverManyBucketsWaitItOut) {
  for (const std::int64_t delay_ns : {ms(1), ms(30)}) {  // The buckets overlap only with the longer one.
    const SnapshotPtr snapshot =
        simulated_job(4, {.ranks = 3, .stall_ns = stall(1, Stall::Loader, delay_ns)});
    const StepWaits waits = step_waits(only_job(snapshot), 2);
    EXPECT_EQ(waits.ranks[0].waiting_ns, delay_ns);
    EXPECT_EQ(waits.ranks[0].late_ns, 0);
    EXPECT_EQ(waits.ranks[1].waiting_ns, 0);
    EXPECT_EQ(waits.ranks[1].late_ns, delay_ns);
    EXPECT_EQ(waits.latest(), 1U);
  }
}

TEST(Waiting, OnADeviceIsKnownOnlyFromTheKernelsOfDetailedSteps) {
  const SnapshotPtr snapshot =
      simulated_job(4, {.detailed_steps = 2, .on_device = true, .stall_ns = stall(1, Stall::Loader, ms(30))});
  const JobIndex job = only_job(snapshot);
  EXPECT_EQ(step_waits(job, 1).ranks[0].waiting_ns, ms(30));
  const StepWaits light = step_waits(job, 3);
  EXPECT_EQ(light.ranks[0].waiting_ns, std::nullopt);
  EXPECT_PRED_FORMAT2(IsSubstring, "detailed step", light.why_unknown);
}

TEST(Waiting, IsNotKnownWithoutARank) {
  const SnapshotPtr snapshot = simulated_job(4, {.ranks = 3}, /*unrecorded_rank=*/1);
  const JobIndex job = only_job(snapshot);
  EXPECT_EQ(match_collectives(job, 1).at(0).absent, std::vector{1});
  const StepWaits waits = step_waits(job, 1);
  EXPECT_EQ(waits.ranks[0].waiting_ns, std::nullopt);
  EXPECT_GT(waits.ranks[0].in_collectives_ns, 0);
  const Json report = jobs_json(*snapshot).at(0);
  EXPECT_EQ(report["missing_ranks"], Json::array({1}));
  EXPECT_TRUE(report["ranks"][0]["mean_waiting_us"].is_null());
  EXPECT_PRED_FORMAT2(IsSubstring, "not known", jobs_text(*snapshot));
}

TEST(Waiting, IsNotKnownWhereRecordsWereDropped) {
  const auto drop = [](int rank, std::int64_t step, Summary& summary) {
    if (rank != 1 || step != 2) return;
    summary.drops.push_back({summary.collectives.back().begin_ns, summary.collectives.back().end_ns, 0, 1});
    summary.collectives.pop_back();
  };
  const SnapshotPtr snapshot = simulated_job(5, {.edit = drop});
  const JobIndex job = only_job(snapshot);
  EXPECT_EQ(step_waits(job, 2).ranks[0].waiting_ns, std::nullopt);
  EXPECT_EQ(step_waits(job, 3).ranks[0].waiting_ns, 0);
}

TEST(Waiting, OfStepsWhoseCallsAreForgottenComesFromTheTotals) {
  Snapshot snapshot = *simulated_job(4, {.stall_ns = stall(1, Stall::Loader, ms(30))});
  auto process = std::make_shared<Process>(*snapshot.processes[0]);
  process->distributed = std::make_shared<Distributed>(
      Distributed{.groups = process->distributed->groups, .forgotten_collectives = 16});
  snapshot.processes[0] = process;
  const StepWaits waits = step_waits(JobIndex::all_of(snapshot).at(0), 2);
  EXPECT_TRUE(waits.is_from_totals);
  EXPECT_GE(waits.ranks[0].waiting_ns, ms(30));
  EXPECT_EQ(waits.latest(), 1U);
}

TEST(Matching, PairsASendWithItsReceive) {
  const auto to_messages = [](int rank, std::int64_t /*step*/, Summary& summary) {
    for (Collective& call : summary.collectives) {
      call.kind = rank % 2 == 0 ? CollectiveKind::Send : CollectiveKind::Receive;
      call.peer = rank ^ 1;
    }
  };
  const SnapshotPtr snapshot = simulated_job(2, {.ranks = 4, .layers = 1, .edit = to_messages});
  const JobIndex job = only_job(snapshot);
  const std::vector<MatchedCollective> all = match_collectives(job, 1);
  ASSERT_EQ(all.size(), 2U);
  ASSERT_EQ(all[1].arrivals.size(), 2U);
  EXPECT_EQ(all[1].arrivals[0].place, 2U);
  EXPECT_EQ(all[1].arrivals[1].place, 3U);
  EXPECT_TRUE(all[1].transfer_ns);
}

TEST(Matching, NamesTheRankThatAHungCollectiveLacks) {
  Store store;
  SimulatedJob job({.ranks = 4}, [&](int /*rank*/) { return &store; });
  job.add_steps(3);
  job.hang_without(2);
  EXPECT_PRED_FORMAT2(
      IsSubstring,
      "barrier 13 of group 0 has not completed on ranks 0, 1 and 3; no such call is recorded for rank 2",
      jobs_text(*store.snapshot()));
}

TEST(Ranks, AreListedInFewWords) {
  EXPECT_EQ(ranks_text(std::vector{3}), "rank 3");
  EXPECT_EQ(ranks_text(std::vector{0, 1}), "ranks 0 and 1");
  EXPECT_EQ(ranks_text(std::vector{0, 1, 2, 3, 7}), "ranks 0 to 3 and 7");
  EXPECT_EQ(ranks_text(std::vector{0, 2, 4, 6, 8, 10}), "ranks 0, 2, 4, 6 and 2 more");
}

}  // namespace
}  // namespace stepscope
