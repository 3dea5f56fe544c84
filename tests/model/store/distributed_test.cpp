#include "model/store/distributed.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "model/format/payloads.h"
#include "model/store/clocks.h"
#include "model/store/ingest/shard_merger.h"
#include "model/store/jobs.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr std::int64_t kMs = 1'000'000;
constexpr std::int64_t kSecond = 1000 * kMs;
constexpr std::int64_t kEpoch = 1'750'000'000 * kSecond;

struct Host {
  std::int64_t boot_ns = 0;  // What its monotonic clock reads at true time 0.
  std::int64_t wall_error_ns = 0;
  double drift = 0;

  std::int64_t read(std::int64_t true_ns) const {
    return boot_ns + true_ns + std::llround(drift * static_cast<double>(true_ns));
  }
};

StreamId stream_of(int rank, int run = 0) { return StreamId(1 + rank + (100 * run)); }

Definitions rank_on(const Host& host, int rank, int world_size, std::int64_t start_ns = 0) {
  return {.process = ProcessInfo{.rank = rank,
                                 .begin_ns = host.read(start_ns),
                                 .wall_clock_ns = kEpoch + start_ns + host.wall_error_ns,
                                 .world_size = world_size,
                                 .clock = std::to_string(host.boot_ns)},
          .groups = {{.id = GroupId{1}, .name = "0"}}};
}

Summary one_step(std::int64_t end_ns) {
  return {.until_ns = end_ns + 1, .marks = {{end_ns, MarkKind::UserStep}}};
}

Collective all_reduce(std::uint64_t sequence, std::int64_t begin_ns, std::int64_t end_ns,
                      GroupId group = GroupId{1}) {
  return {begin_ns,
          end_ns,
          sequence,
          sequence,
          4,
          4,
          group,
          {},
          -1,
          CollectiveKind::AllReduce,
          CollectiveState::Completed};
}

// Every `interval_ns` the ranks arrive within `spread_ns` of each other, and complete up to 200 µs after the
// last.
SnapshotPtr simulate(const std::vector<Host>& hosts, int count, std::int64_t interval_ns,
                     std::int64_t spread_ns, std::mt19937& random) {
  const int ranks = static_cast<int>(hosts.size());
  const auto up_to = [&](std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>(0, most)(random);
  };
  std::vector<Summary> summaries;
  summaries.reserve(hosts.size());
  for (const Host& host : hosts) summaries.push_back(one_step(host.read((count + 1) * interval_ns)));
  for (int sequence = 1; sequence <= count; ++sequence) {
    std::vector<std::int64_t> begins(hosts.size());
    for (std::int64_t& begin_ns : begins) begin_ns = (sequence * interval_ns) + up_to(spread_ns);
    for (int rank = 0; rank < ranks; ++rank) {
      const std::int64_t end_ns = std::ranges::max(begins) + 1000 + up_to(200'000);
      summaries[rank].collectives.push_back(
          all_reduce(sequence, hosts[rank].read(begins[rank]), hosts[rank].read(end_ns)));
    }
  }
  Store store;
  for (int rank = ranks - 1; rank >= 0; --rank) {
    store.add(stream_of(rank), rank_on(hosts[rank], rank, ranks));
    store.add(stream_of(rank), summaries[rank]);
  }
  return store.snapshot();
}

TEST(Clocks, TheTrueOffsetLiesWithinTheUncertaintyDespiteDriftAndWrongWallClocks) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> either_way(-1, 1);
    std::vector<Host> hosts;
    hosts.reserve(3);
    for (int host = 0; host < 3; ++host)
      hosts.push_back(
          {(1 + host) * 9000 * kSecond, std::llround(30e9 * either_way(random)), 45e-6 * either_way(random)});
    const std::int64_t interval_ns = seed % 2 == 0 ? 20 * kMs : 30 * kSecond;  // A minute, and a day.
    const SnapshotPtr snapshot = simulate(hosts, 3000, interval_ns, 2 * kMs, random);
    for (int rank = 1; rank < 3; ++rank) {
      const Process& process = *snapshot->processes[rank];
      ASSERT_EQ(clock_of(*snapshot, process).basis, ClockBasis::Collectives);
      for (std::int64_t true_ns = 0; true_ns < 3000 * interval_ns; true_ns += (interval_ns * 37) / 3) {
        const std::int64_t own_ns = hosts[rank].read(true_ns);
        const std::int64_t shared_ns = to_shared(*snapshot, process, own_ns);
        const auto uncertainty_ns = uncertainty_between(*snapshot, process, *snapshot->processes[0], own_ns);
        ASSERT_LE(std::abs(shared_ns - hosts[0].read(true_ns)), uncertainty_ns.value()) << seed;
        ASSERT_LT(*uncertainty_ns, seed % 2 == 0 ? kMs : 100 * kMs) << seed;
        ASSERT_LE(std::abs(to_own(*snapshot, process, shared_ns) - own_ns), 1000) << seed;
      }
    }
    EXPECT_LT(snapshot->time.duration_ns(), 3002 * interval_ns);
  }
}

TEST(Clocks, OneHostIsExactAndHostsWithoutCollectivesGoByTheirWallClocks) {
  std::mt19937 random(0);
  const Host host{5 * kSecond};
  EXPECT_EQ(simulate({host, host}, 5, kMs, 0, random)->clocks, nullptr);

  const SnapshotPtr snapshot = simulate({host, host, {700 * kSecond, 2 * kSecond}}, 0, kSecond, 0, random);
  const Process& first = *snapshot->processes[0];
  const Process& far = *snapshot->processes[2];
  EXPECT_EQ(uncertainty_between(*snapshot, first, *snapshot->processes[1], 0), 0);
  EXPECT_EQ(uncertainty_between(*snapshot, first, far, 0), std::nullopt);
  EXPECT_EQ(clock_of(*snapshot, far).basis, ClockBasis::WallClock);
  EXPECT_EQ(to_shared(*snapshot, far, 700 * kSecond), 7 * kSecond);
}

TEST(Clocks, CollectivesThatContradictEachOtherPromiseNothing) {
  std::mt19937 random(0);
  const SnapshotPtr snapshot = simulate({{kSecond}, {90 * kSecond, 0, 0.01}}, 100, kSecond, 0, random);
  EXPECT_EQ(clock_of(*snapshot, *snapshot->processes[1]).basis, ClockBasis::WallClock);
}

TEST(Clocks, AHostIsTiedToTheFirstThroughAnother) {
  const std::vector<Host> hosts{{kSecond}, {50 * kSecond, kSecond}, {900 * kSecond, -kSecond}};
  Store store;
  for (int rank = 0; rank < 3; ++rank) {
    Definitions definitions = rank_on(hosts[rank], rank, 3);
    definitions.groups.push_back({.id = GroupId{2}, .name = "1"});
    Summary summary = one_step(hosts[rank].read(kSecond));
    const auto call = [&](GroupId group) {
      return all_reduce(1, hosts[rank].read(kMs), hosts[rank].read(2 * kMs), group);
    };
    if (rank < 2) summary.collectives.push_back(call(GroupId{1}));
    if (rank > 0) summary.collectives.push_back(call(GroupId{2}));
    store.add(stream_of(rank), definitions);
    store.add(stream_of(rank), summary);
  }
  const SnapshotPtr snapshot = store.snapshot();
  const Clock& clock = clock_of(*snapshot, *snapshot->processes[2]);
  EXPECT_EQ(clock.offset_ns(900 * kSecond), -899 * kSecond);
  EXPECT_NEAR(clock.uncertainty_ns(900 * kSecond).value(), 2 * kMs, 1000);
}

TEST(Collectives, AnOpenOneIsReplacedByItsEnd) {
  Store store;
  store.add(stream_of(0), rank_on({}, 0, 2));
  Summary summary = one_step(kSecond);
  summary.collectives = {all_reduce(1, kMs, kSecond)};
  summary.collectives[0].state = CollectiveState::Open;
  store.add(stream_of(0), summary);
  const auto before = store.snapshot()->processes[0]->distributed;
  store.add(stream_of(0), Summary{.until_ns = 3 * kSecond, .collectives = {all_reduce(1, kMs, 2 * kSecond)}});
  const auto after = store.snapshot()->processes[0]->distributed;
  EXPECT_EQ(before->open, summary.collectives);
  EXPECT_TRUE(before->collectives.empty() && after->open.empty());
  EXPECT_EQ(after->collectives.back().end_ns, 2 * kSecond);
}

// One parameter of two elements, one on each of `shard_ranks`.
Definitions sharded_rank(int rank, std::vector<std::int32_t> shard_ranks, std::int64_t start_ns = 0) {
  Definitions definitions = rank_on({}, rank, 4, start_ns);
  definitions.specs = {{.id = SpecId{1}, .sizes = {2}}};
  definitions.modules = {{.id = ModuleId{1}, .model = "net"}};
  // Ranks need not agree on IDs.
  definitions.parameters = {
      {.id = ParameterId(rank + 1), .attributes = {{ModuleId{1}, "weight"}}, .spec = SpecId{1}}};
  definitions.placements = {{.id = PlacementId{1}, .shard_ranks = std::move(shard_ranks)}};
  return definitions;
}

Summary shard_step(int rank, int step, double value, std::int64_t start_ns = 0) {
  Summary summary = one_step(start_ns + ((step + 1) * kSecond));
  const GradientRow row{.parameter = ParameterId(rank + 1),
                        .state = GradientState::Unreadable,
                        .statistics = {1, 0, 0, value * value, true, 0, value, value, value},
                        .histogram = Histogram{std::ilogb(value), 1, {1}},
                        .placement = PlacementId{1},
                        .is_shard = true};
  summary.gradients = {{summary.until_ns - kMs, ReadPoint::OptimizerEntry, 1, {row}, step + 1U}};
  return summary;
}

TEST(DistributedRecords, SurviveEncoding) {
  Definitions definitions = sharded_rank(1, {0, 1});
  definitions.process->job = "none:29500";
  definitions.groups = {{GroupId{2}, "1", "mesh_dp", "gloo", 2, 1, {3, 1}}};
  definitions.placements.push_back({PlacementId{2}, "Partial", {}, {1, 3}, true});
  Summary summary = shard_step(1, 4, 2.5);
  summary.collectives = {
      {5, 9, 3, 2, 16, 64, GroupId{2}, ThreadId{7}, 1, CollectiveKind::Gather, CollectiveState::Failed}};
  std::string buffer;
  EXPECT_TRUE(decode_definitions(encode_payload(definitions, buffer)) == definitions);
  EXPECT_TRUE(decode_summary(encode_payload(summary, buffer)) == summary);
}

TEST(Shards, MergeOverTheirOwnRanksInAnyOrderOfArrival) {
  constexpr int kSteps = 20;
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    Store store;
    std::vector<int> turns;
    for (int rank = 0; rank < 4; ++rank) {
      store.add(stream_of(rank), sharded_rank(rank, {rank / 2 * 2, (rank / 2 * 2) + 1}));
      turns.insert(turns.end(), kSteps, rank);
    }
    if (seed > 0) std::ranges::shuffle(turns, random);
    std::vector<int> steps(4);
    for (const int rank : turns) {
      const int step = steps[rank]++;
      store.add(stream_of(rank), shard_step(rank, step, (step + 1) * (rank % 2 == 0 ? 3 : 4)));
      if (random() % 3 != 0) continue;
      for (const auto& process : store.snapshot()->processes) {
        for (const Step& seen : process->history.steps.exact())
          ASSERT_EQ(seen.gradient_norm.value_or(5 * (seen.number + 1)), 5 * (seen.number + 1));
      }
    }
    const SnapshotPtr snapshot = store.snapshot();
    for (const auto& process : snapshot->processes) {
      for (int step = 0; step < kSteps; ++step)
        ASSERT_EQ(process->history.steps[step].gradient_norm, 5 * (step + 1));
      EXPECT_EQ(process->distributed->missing_shards.readings, 0);
      const Statistics& first = process->history.gradients.begin()->second.front().statistics;
      EXPECT_EQ(first, (Statistics{2, 0, 0, 25, true, 0, 7, 3, 4}));
      EXPECT_EQ(*process->history.gradient_histograms.begin()->second.front().histogram,
                (Histogram{1, 1, {1, 1}}));
    }
  }
}

TEST(Shards, ARankThatStopsLeavesTheRestUnreadableAndIsNamed) {
  Store store;
  for (int rank = 0; rank < 2; ++rank) {
    store.add(stream_of(rank), sharded_rank(rank, {0, 1}));
    for (int step = 0; step < (rank == 0 ? 5 : 2); ++step)
      store.add(stream_of(rank), shard_step(rank, step, 1));
  }
  store.add(stream_of(0), Summary{.until_ns = 6 * kSecond, .ended = true});
  const auto process = store.snapshot()->processes[0];
  EXPECT_TRUE(process->history.steps[1].gradient_norm);
  EXPECT_FALSE(process->history.steps[2].gradient_norm);
  EXPECT_EQ(process->history.gradient_at(ParameterId{1}, 4)->state, GradientState::Unreadable);
  EXPECT_EQ(process->distributed->missing_shards.readings, 3);
  EXPECT_EQ(process->distributed->missing_shards.ranks, std::vector{1});
}

TEST(Shards, ARestartedJobIsNotMixedWithItsFirstTry) {
  Store store;
  for (const auto& [rank, run] : {std::pair(0, 0), {1, 1}, {0, 1}, {1, 0}}) {
    store.add(stream_of(rank, run), sharded_rank(rank, {0, 1}, run * 10 * kSecond));
    store.add(stream_of(rank, run), shard_step(rank, 0, (run + 1) * (3 + rank), run * 10 * kSecond));
  }
  const SnapshotPtr snapshot = store.snapshot();
  const std::vector<Job> jobs = jobs_of(*snapshot);
  ASSERT_EQ(jobs.size(), 2);
  for (int run = 0; run < 2; ++run) {
    for (const auto& [rank, process] : jobs[run]) {
      EXPECT_EQ(process->stream, stream_of(rank, run));
      EXPECT_EQ(process->history.steps[0].gradient_norm, 5 * (run + 1));
    }
  }
}

TEST(Shards, TheOldestAreGivenUpWhenTooManyWait) {
  Store store;
  store.add(stream_of(0), sharded_rank(0, {0, 1}));
  store.add(stream_of(0), one_step(kMs));
  const auto process = store.snapshot()->processes[0];
  ShardMerger merger(40);
  for (int step = 0; step < 100; ++step) {
    Summary summary = shard_step(0, step, 1);
    merger.hold(*process, *process->distributed, summary);
    ASSERT_TRUE(summary.gradients.empty());
  }
  const std::vector<GradientReading> given_up = merger.take_ready().at(stream_of(0));
  ASSERT_EQ(given_up.size(), 90);
  EXPECT_EQ(given_up.front().turn, 1);
  EXPECT_EQ(given_up.back().rows.at(0).state, GradientState::Unreadable);
  EXPECT_EQ(merger.missing(stream_of(0), 0).readings, 90);
}

}  // namespace
}  // namespace stepscope
