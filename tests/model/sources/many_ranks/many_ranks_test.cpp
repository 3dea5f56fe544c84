// One viewer follows 256 ranks over real sockets.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "model/analysis/ranks/waiting.h"
#include "tests/model/sources/many_ranks/served_job.h"

namespace stepscope {
namespace {

constexpr int kRanks = 256;

using DetailsByRank = std::map<int, std::uint64_t>;

DetailsByRank details_of(const JobViewer& viewer) {
  DetailsByRank details;
  for (int rank = 0; const JobViewer::Frames& frames : viewer.frames_by_rank()) {
    if (frames.details > 0) details[rank] = frames.details;
    ++rank;
  }
  return details;
}

TEST(ManyRanks, GiveEverySummaryAndOnlyTheDetailInView) {
  if (!ServedJob::has_descriptors_for(kRanks)) GTEST_SKIP() << "the hard limit on open files is too low";
  const ServedJob job({.ranks = kRanks,
                       .ranks_per_host = 8,
                       .detailed_steps = 100,
                       .stall_ns = stall(137, Stall::Loader, ms(30))});
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 256;  // Too few for a socket to each.
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);

  JobViewer viewer(job.address(), /*takes_all_detail=*/false);
  std::int64_t steps = 0;
  const auto run_steps = [&](int count) {
    for (int i = 0; i < count; ++i) job.run_step();
    steps += count;
    ASSERT_TRUE(eventually([&] { return viewer.steps_of_all(kRanks) == steps; })) << viewer.error();
  };
  DetailsByRank expected;
  const auto await_details = [&](const DetailsByRank& changes) {
    for (const auto& [rank, count] : changes) expected[rank] = count;
    eventually([&] {
      DetailsByRank details = details_of(viewer);
      return std::ranges::all_of(expected,
                                 [&](const auto& each) { return details[each.first] >= each.second; });
    });
    EXPECT_EQ(details_of(viewer), expected);
  };

  // Until there is something to view, the first eight to answer send their detail.
  ASSERT_NO_FATAL_FAILURE(run_steps(1));
  ASSERT_TRUE(eventually([&] { return details_of(viewer).size() >= 8; }));
  expected = details_of(viewer);
  ASSERT_EQ(expected.size(), 8U);
  std::vector<int> others;
  for (int rank = 100; others.size() < 3; ++rank) {
    if (!expected.contains(rank)) others.push_back(rank);
  }
  const auto [leaving, staying, coming] = std::tuple(others[0], others[1], others[2]);

  // A rank that comes into view brings its earlier detail too.
  viewer.bring_into_view({leaving, staying});
  await_details({{leaving, 1}, {staying, 1}});
  viewer.await_rounds();
  ASSERT_NO_FATAL_FAILURE(run_steps(3));
  await_details({{leaving, 4}, {staying, 4}});

  viewer.bring_into_view({staying, coming});
  await_details({{coming, 4}});
  viewer.await_rounds();
  ASSERT_NO_FATAL_FAILURE(run_steps(3));
  await_details({{staying, 7}, {coming, 7}});

  for (const JobViewer::Frames& frames : viewer.frames_by_rank()) EXPECT_EQ(frames.summaries, 7U);
  const SnapshotPtr snapshot = viewer.snapshot();
  EXPECT_TRUE(snapshot->repairs.empty());
  const StepWaits waits = step_waits(JobIndex::all_of(*snapshot).at(0), 6);
  EXPECT_EQ(waits.latest(), 137U);
  EXPECT_EQ(waits.ranks.at(200).waiting_ns, ms(30));
}

}  // namespace
}  // namespace stepscope
