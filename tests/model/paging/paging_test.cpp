#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <random>
#include <thread>

#include "model/analysis/inventory.h"
#include "model/analysis/memory/run_memory.h"
#include "model/analysis/report.h"
#include "model/analysis/span_queries.h"
#include "model/export/chrome/chrome.h"
#include "model/export/csv.h"
#include "model/export/pack.h"
#include "model/format/evicted_detail.h"
#include "model/format/socket.h"
#include "model/index/segment_index.h"
#include "model/sources/detail_choice.h"
#include "model/sources/detail_origins.h"
#include "tests/model/paging/paged_reading.h"

namespace stepscope {
namespace {

void expect_same_detail(const Process& paged, const Process& whole, unsigned seed) {
  ASSERT_NE(paged.pages, nullptr);
  EXPECT_EQ(numbers_of(paged.totals), numbers_of(whole.totals));
  EXPECT_LE(lane_bytes(paged), kSmallBudgetBytes / 4);
  std::mt19937_64 random(seed);
  for (int round = 0; round < 12; ++round) {
    const auto begin_ns =
        whole.time.begin_ns + static_cast<std::int64_t>(random() % whole.time.duration_ns());
    const TimeRange time{begin_ns,
                         begin_ns + static_cast<std::int64_t>(random() % (whole.time.duration_ns() / 20))};
    const auto shown = with_detail(paged, std::array{time});
    EXPECT_TRUE(spans_in(*shown, time) == spans_in(whole, time));
    EXPECT_TRUE(shown->allocations.events_in(time) == whole.allocations.events_in(time));
    EXPECT_EQ(time_that_is(Availability::Ready, *shown, time),
              time_that_is(Availability::Ready, whole, time));
    EXPECT_LE(lane_bytes(*shown), kSmallBudgetBytes / 2);
    EXPECT_EQ(numbers_of(totals_in(paged, time)), numbers_of(totals_in(whole, time)));
    // Whatever is called ready is all there.
    for (const Coverage& part : shown->coverage(kAllTime)) {
      if (part.availability != Availability::Ready) continue;
      EXPECT_EQ(spans_in(*shown, {part.time.begin_ns + 1, part.time.end_ns}).size(),
                spans_in(whole, {part.time.begin_ns + 1, part.time.end_ns}).size());
    }
  }
  EXPECT_LE(paged.pages->cache->bytes(), kSmallBudgetBytes / 2);
}

class Paging : public testing::Test {
 protected:
  Paging() {
    write_large_capture(workspace);
    whole = read_whole(workspace.capture());
    paged = read_within(workspace.capture());
  }

  const Workspace workspace;
  SnapshotPtr whole;
  SnapshotPtr paged;
};

TEST_F(Paging, PagesOfAFolderEqualAWholeReading) {
  expect_same_detail(*paged->processes[0], *whole->processes[0], 1);
}

TEST_F(Paging, SoDoThoseOfAPackedFileInAnyOrder) {
  const std::string copy = workspace.path("copy.stepscope");
  pack_capture(workspace.capture(), copy, Overwrite::Refuse);
  expect_same_detail(*read_within(copy)->processes[0], *whole->processes[0], 2);
  std::vector<Frame> frames = split_frames(read_bytes(copy));
  std::shuffle(frames.begin() + 1, frames.end() - 1, std::mt19937(3));
  write_bytes(copy, join_frames(frames));
  expect_same_detail(*read_within(copy)->processes[0], *whole->processes[0], 3);
}

TEST_F(Paging, ExportsAndSearchesSeeEverySpan) {
  const auto exported = [&](const SnapshotPtr& snapshot) {
    OutputFile file(workspace.path("out.csv"), Overwrite::Replace);
    export_csv(*snapshot, file);
    export_chrome(*snapshot, workspace.path("out.json"), Overwrite::Replace);
    const std::string json = read_bytes(workspace.path("out.json"));
    return std::pair(read_bytes(workspace.path("out.csv")), std::ranges::count(json, '{'));
  };
  const auto [csv, objects] = exported(whole);
  const auto [paged_csv, paged_objects] = exported(paged);
  EXPECT_TRUE(csv == paged_csv);
  EXPECT_NEAR(objects, paged_objects, 6);  // The steps have a row of their own.

  const Process& all = *whole->processes[0];
  const SpanMatcher matcher(all.catalog, "addmm");
  for (const SearchDirection direction : {SearchDirection::Forward, SearchDirection::Backward}) {
    for (std::int64_t from_ns = all.time.begin_ns; from_ns <= all.time.end_ns;
         from_ns += all.time.duration_ns() / 7) {
      EXPECT_EQ(find_next(*paged->processes[0], matcher, from_ns, direction)->span,
                find_next(all, matcher, from_ns, direction)->span);
    }
  }
}

TEST_F(Paging, MemoryIsKnownInTheMiddleOfALongStretchOfDetail) {
  const RunMemoryPtr truth = analyse_memory(*whole->processes[0]);
  ASSERT_TRUE(truth->complete);
  MemoryAnalysis analysis;
  for (const std::int64_t step : {90, 30, 31, 120}) {
    const RunMemoryPtr found = analysis.update(*with_step(*paged->processes[0], step));
    EXPECT_LT(found->steps.size(), 30U);
    ASSERT_TRUE(found->of_step(step) && found->of_step(step)->complete) << step;
    EXPECT_EQ(found->of_step(step)->peak.bytes.total(), truth->of_step(step)->peak.bytes.total());
    EXPECT_EQ(found->of_step(step)->peak.time_ns, truth->of_step(step)->peak.time_ns);
  }
}

TEST(PagingWithoutListings, MemoryIsCalledIncomplete) {
  const Workspace workspace;
  LargeCapture(finely_paged(workspace.capture()), {.blocks = 2, .steps_in_frame = 1, .frames_in_listing = 0})
      .write_until(40'000);
  EXPECT_FALSE(
      analyse_memory(*with_step(*read_within(workspace.capture())->processes[0], 90))->of_step(90)->complete);
}

TEST_F(Paging, TheSampleHoldsTheStartAndTheEndAndTheReportSaysSo) {
  const Process& process = *paged->processes[0];
  const StepRanges sampled = covered_steps(*with_sample(process)).wholly;
  ASSERT_GE(sampled.size(), 2U);
  EXPECT_EQ(sampled.front()[0], 0);
  EXPECT_EQ(sampled.back()[1], std::ssize(process.history.steps) - 1);
  EXPECT_EQ(covered_steps(process, Holder::Capture).wholly, covered_steps(*whole->processes[0]).wholly);
  EXPECT_NE(report_text(*paged).find("Analysed"), std::string::npos);
  EXPECT_EQ(report_text(*whole).find("Analysed"), std::string::npos);
}

TEST_F(Paging, EvictedPagesAreNeitherLostNorWaitedFor) {
  Store store;
  store.set_detail_budget(kSmallBudgetBytes);
  read_source(workspace.capture(), store);
  const std::string path = workspace.segments(".detail.").at(0);
  const std::vector<IndexedPage> pages = read_segment_index(path)->pages;
  EvictedDetail evicted{.times = {hull(pages.front().facts.time, pages.back().facts.time)}};
  evicted.frames.insert(0, pages.back().facts.end_sequence);
  std::filesystem::remove(path);
  store.add_evicted(paged->processes[0]->stream, evicted);

  const auto shown = with_detail(*store.snapshot()->processes[0], evicted.times);
  EXPECT_EQ(time_that_is(Availability::Evicted, *shown), evicted.times[0].duration_ns());
  EXPECT_EQ(time_that_is(Availability::Dropped, *shown) + time_that_is(Availability::Loading, *shown), 0);
  EXPECT_TRUE(store.snapshot()->complete && !paging_loss(*store.snapshot()));
  EXPECT_GT(covered_steps(*shown, Holder::Capture).wholly.at(0)[0], 0);
}

// Follows a run into a store with the small budget.
class LiveViewer {
 public:
  LiveViewer(const std::string& address, DetailChoice* choice = nullptr)
      : thread_([this, address, choice](const std::stop_token& stop) {
          Store store;
          store.set_detail_budget(kSmallBudgetBytes);
          const auto publish = [&](const SourceProgress& /*progress*/) {
            const std::scoped_lock lock(mutex_);
            snapshot_ = store.snapshot();
          };
          const auto count = [&](const FrameView& frame) {
            detail_frames += frame.header.kind == FrameKind::Detail;
          };
          read_source(address, store,
                      {.follow = true,
                       .stop = stop,
                       .on_progress = publish,
                       .on_frame = count,
                       .detail_choice = choice});
        }) {}

  // Null if it never is.
  std::shared_ptr<const Process> once(const std::function<bool(const Process&)>& is_wanted) {
    std::shared_ptr<const Process> process;
    const bool is_found = eventually([&] {
      const std::scoped_lock lock(mutex_);
      if (snapshot_ && !snapshot_->processes.empty()) process = snapshot_->processes[0];
      return process && is_wanted(*process);
    });
    return is_found ? process : nullptr;
  }

  std::atomic<std::size_t> detail_frames = 0;

 private:
  std::mutex mutex_;
  SnapshotPtr snapshot_;
  std::jthread thread_;
};

bool has_it_all(const Process& process) { return process.totals.spans >= 40'000 && !process.missing_detail; }

TEST(LivePaging, AViewerStaysWithinItsBudgetAndGetsPagesBackFromTheJob) {
  const Workspace workspace;
  LargeCapture job(finely_paged(workspace.capture(), workspace.address()), kSmallFrames);
  LiveViewer viewer(workspace.address());
  ASSERT_TRUE(viewer.once([](const Process& process) { return process.totals.spans > 0; }));
  job.write_until(40'000);
  const auto paged = viewer.once(has_it_all);
  ASSERT_TRUE(paged);
  expect_same_detail(*paged, *read_whole(workspace.address())->processes[0], 4);

  // As from another machine, which has no folder to look in.
  const PageFacts page = paged->pages->pages->at(3).facts;
  const auto frames = live_origin(std::make_shared<ViewerContext>(), workspace.address(), "")
                          ->read(paged->stream, page, {}, {});
  EXPECT_EQ(frames.size(), page.frames());
  EXPECT_EQ(frames.begin()->first, page.first_sequence);
}

TEST(LivePaging, DetailComesOnlyOnceItIsWantedAndOldDetailAsIndexes) {
  const Workspace workspace;
  LargeCapture job(finely_paged(workspace.capture(), workspace.address()), kSmallFrames);
  job.write_until(80'000);
  const SnapshotPtr whole = read_whole(workspace.address());
  const Process& all = *whole->processes[0];
  DetailChoice choice;
  choice.choose({}, std::array{all.stream});
  LiveViewer viewer(workspace.address(), &choice);
  const auto bare =
      viewer.once([&](const Process& it) { return it.history.steps.size() == all.history.steps.size(); });
  ASSERT_TRUE(bare);
  EXPECT_EQ(bare->totals.spans, 0U);
  EXPECT_EQ(time_that_is(Availability::Ready, *bare), 0);

  choice.choose(std::array{all.stream}, {});
  const auto paged = viewer.once(has_it_all);
  ASSERT_TRUE(paged);
  expect_same_detail(*paged, all, 5);
  EXPECT_LT(viewer.detail_frames, all.history.steps.size() / 2);
}

}  // namespace
}  // namespace stepscope
