// A simulated week under a small limit: the real publisher, its folder and socket, the sources and the store.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <list>
#include <optional>

#include "model/export/pack.h"
#include "model/format/stream_files.h"
#include "model/store/ingest/compaction.h"
#include "model/store/store.h"
#include "tests/capture/retention/simulated_week.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

constexpr std::uint64_t kLimitBytes = 2'000'000;
constexpr std::size_t kViewerHistoryBytes = std::size_t{2} << 20;
const WeekPlan kPlan{.steps = 70'000};

SnapshotPtr read(const std::string& source, const ReadOptions& options = {}) {
  Store store;
  read_source(source, store, options);
  return store.snapshot();
}

class Viewer {
 public:
  explicit Viewer(const std::string& address) {
    result_ = std::async(std::launch::async, [this, address] {
      Store store;
      store.set_history_budget(kViewerHistoryBytes);
      const auto look = [&](const SourceProgress& /*progress*/) {
        for (const auto& process : store.snapshot()->processes) {
          steps_ = std::ssize(process->history.steps);
          most_history_bytes = std::max(most_history_bytes, history_bytes(process->history));
        }
      };
      read_source(address, store, {.follow = true, .on_progress = look});
      return store.snapshot();
    });
  }

  bool wait_for_steps(std::int64_t count) const {
    return eventually([&] { return steps_ >= count; });
  }
  SnapshotPtr result() { return result_.get(); }

  std::size_t most_history_bytes = 0;  // Read it after result().

 private:
  std::atomic<std::int64_t> steps_ = 0;
  std::future<SnapshotPtr> result_;
};

PublisherOptions limited(const Workspace& space) {
  return {.capture_path = space.capture(),
          .address = space.address(),
          .max_bytes = kLimitBytes,
          .recent_bytes = 50'000};
}

Availability availability_in(const Process& process, std::int64_t step) {
  const std::int64_t forward_ns = kPlan.end_ns(step - 1) + (kPlan.step_ns() / 4);
  return process.coverage({forward_ns, forward_ns + 1}).front().availability;
}

TEST(Soak, AWeekStaysWithinItsLimitsAndKeepsItsSpike) {
  const Workspace space;
  SimulatedWeek run(kPlan, limited(space));
  Viewer follower(space.address());
  std::optional<Viewer> late_joiner;
  std::uint64_t most_bytes = 0;
  std::size_t most_files = 0;
  for (std::int64_t step = 500; step <= kPlan.steps; step += 500) {
    run.run_until(step);
    for (int time = 0; time < 50; ++time) run.redefine();
    most_bytes = std::max(most_bytes, folder_bytes(space.capture()));
    most_files = std::max(most_files, space.segments("").size());
    if (step % 10'000 == 0) {
      EXPECT_TRUE(follower.wait_for_steps(step));
    }
    if (step == 60'000) {
      EXPECT_TRUE(late_joiner.emplace(space.address()).wait_for_steps(step));
    }
  }
  run.finish();
  EXPECT_LE(most_bytes, kLimitBytes);
  EXPECT_GT(folder_bytes(space.capture()), kLimitBytes / 2);
  EXPECT_LE(most_files, 50U);

  EXPECT_EQ(fault_in(*follower.result(), kPlan), "");
  EXPECT_LE(follower.most_history_bytes, 2 * kViewerHistoryBytes);
  EXPECT_EQ(fault_in(*late_joiner->result(), kPlan), "");

  EXPECT_TRUE(pack_capture(space.capture(), space.path("packed"), Overwrite::Refuse).empty());
  for (const std::string& source : {space.capture(), space.path("packed")}) {
    const SnapshotPtr snapshot = read(source);
    ASSERT_EQ(fault_in(*snapshot, kPlan), "") << source;
    const Process& process = *snapshot->processes.front();
    EXPECT_EQ(process.catalog.strings.size(), 2U);
    EXPECT_EQ(process.catalog.structure->parameters.size(), 3U);
    EXPECT_GT(process.history.steps.compacted_count(), kPlan.steps / 2);
    EXPECT_EQ(availability_in(process, kPlan.spike_step()), Availability::Ready);
    EXPECT_EQ(availability_in(process, 40'000), Availability::Evicted);
    EXPECT_EQ(availability_in(process, kPlan.steps - kPlan.detail_every), Availability::Ready);
  }
}

TEST(Soak, ReadersNeverTakeEvictionForDamage) {
  const Workspace space;
  SimulatedWeek run(kPlan, limited(space));
  run.run_until(40'000);
  EXPECT_TRUE(eventually([&] { return !space.segments(".evicted.").empty(); }));
  auto training = std::async(std::launch::async, [&] { run.run_until(kPlan.steps); });
  do {
    for (const std::string& source : {space.capture(), space.address()}) {
      const SnapshotPtr snapshot = read(source);
      EXPECT_TRUE(snapshot->repairs.empty()) << source << ": " << snapshot->repairs.front().message;
      ASSERT_EQ(snapshot->processes.size(), 1U) << source;
      const Step& last = snapshot->processes.front()->history.steps.back();
      EXPECT_EQ(last.time.end_ns, kPlan.end_ns(last.number)) << source;
    }
  } while (training.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
}

TEST(Soak, RanksShareOneLimit) {
  const Workspace space;
  WeekPlan plan{.steps = 14'000};
  std::list<SimulatedWeek> ranks;
  for (plan.rank = 0; plan.rank < 4; ++*plan.rank)
    ranks.emplace_back(plan, PublisherOptions{.capture_path = space.capture(), .max_bytes = kLimitBytes});
  std::uint64_t most_bytes = 0;
  for (std::int64_t step = 200; step <= plan.steps; step += 200) {
    for (SimulatedWeek& rank : ranks) rank.run_until(step);
    most_bytes = std::max(most_bytes, folder_bytes(space.capture()));
  }
  for (SimulatedWeek& rank : ranks) rank.finish();
  EXPECT_LE(most_bytes, kLimitBytes);
  const SnapshotPtr snapshot = read(space.capture());
  EXPECT_EQ(snapshot->processes.size(), 4U);
  EXPECT_EQ(fault_in(*snapshot, plan), "");
  for (const auto& [stream, files] : list_streams(space.capture())) EXPECT_GT(files.bytes(), kLimitBytes / 8);
}

}  // namespace
}  // namespace stepscope
