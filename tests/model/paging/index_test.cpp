#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <random>

#include "model/export/pack.h"
#include "model/index/index_codec.h"
#include "model/index/segment_index.h"
#include "tests/model/paging/paged_reading.h"

namespace stepscope {
namespace {

// Counts the frames that were decoded, which an index spares.
struct Counted {
  explicit Counted(const std::string& source) {
    Store store;
    store.set_detail_budget(kSmallBudgetBytes);
    read_source(source, store, {.on_frame = [&](const FrameView& frame) {
                  detail_frames += frame.header.kind == FrameKind::Detail ? 1 : 0;
                }});
    snapshot = store.snapshot();
  }

  const Process& process() const { return *snapshot->processes.at(0); }

  std::size_t detail_frames = 0;
  SnapshotPtr snapshot;
};

void rewrite_index(const std::string& path, const std::function<void(std::vector<IndexedPage>&)>& change) {
  SegmentIndex index = read_segment_index(path).value();
  std::vector<Frame> frames = split_frames(read_bytes(path));
  frames.resize(frames.size() - 2);
  change(index.pages);
  const std::string records = join_frames(frames);
  write_bytes(path,
              records + join_frames(seal_index(index.frame.header.stream, index.pages, records.size())));
}

TEST(Index, OpensALargeCaptureWithoutItsDetail) {
  const Workspace workspace;
  write_large_capture(workspace);
  const Counted opened(workspace.capture());
  const SnapshotPtr whole = read_whole(workspace.capture());
  EXPECT_LE(opened.detail_frames, 1U);  // A last segment may be too small for an index.
  EXPECT_TRUE(opened.snapshot->complete);
  EXPECT_EQ(numbers_of(opened.process().totals), numbers_of(whole->processes[0]->totals));
  EXPECT_EQ(opened.process().time, whole->processes[0]->time);
  EXPECT_EQ(whole->processes[0]->pages, nullptr);
}

TEST(Index, ItsOverviewCoversEverySpanWithFewCells) {
  const Workspace workspace;
  write_large_capture(workspace);
  const SnapshotPtr whole = read_whole(workspace.capture());
  const SnapshotPtr paged = read_within(workspace.capture());
  const PageDirectory& directory = *paged->processes[0]->pages;
  std::uint64_t cells = 0;
  for (const auto& [key, overview] : directory.overview) {
    cells += overview.span_count();
    whole->processes[0]->lanes.at(key).for_each(directory.absent.at(0), [&](const SpanView& view) {
      const bool is_held = paged->processes[0]->find_span(view.span.ref()).has_value();
      EXPECT_TRUE(is_held || overview.span_at(view.span.begin_ns + (view.span.duration_ns() / 2)));
      return !testing::Test::HasFailure();
    });
  }
  EXPECT_EQ(directory.overview.size(), whole->processes[0]->lanes.size());
  EXPECT_LE(cells, directory.budgets.overview_cells());
}

TEST(Index, OneThatLiesOrIsDamagedGivesWayToScanning) {
  const std::vector<std::function<void(std::vector<IndexedPage>&)>> lies{
      [](auto& pages) { pages.pop_back(); },
      [](auto& pages) { pages.erase(pages.begin() + 1); },
      [](auto& pages) { pages[1].extent.begin_bytes += 1; },
      [](auto& pages) { pages.back().extent.end_bytes += 1U << 30; },
      [](auto& pages) { pages[0].facts.end_sequence += 1; },
      [](auto& pages) { pages.back().facts.end_sequence += 1; },
      [](auto& pages) { pages[0].facts.spans = 1; },
      [](auto& pages) { pages[0].facts.time.end_ns -= 10'000; },
      [](auto& pages) { pages[0].totals.operators.begin()->second.total_ns = -1; },
  };
  const Workspace workspace;
  write_large_capture(workspace);
  const auto totals = numbers_of(read_whole(workspace.capture())->processes[0]->totals);
  const std::string path = workspace.segments(".detail.").at(1);
  const std::string sound = read_bytes(path);
  const std::size_t frames_when_sound = Counted(workspace.capture()).detail_frames;
  for (const auto& lie : lies) {
    rewrite_index(path, lie);
    const Counted opened(workspace.capture());
    EXPECT_GT(opened.detail_frames, frames_when_sound) << &lie - lies.data();
    EXPECT_EQ(numbers_of(opened.process().totals), totals) << &lie - lies.data();
    write_bytes(path, sound);
  }
  for (const std::size_t from_end : {1, 40, 100}) {
    std::string flipped = sound;
    flipped[sound.size() - from_end] ^= 4;
    for (const std::string& bytes : {flipped, sound.substr(0, sound.size() - from_end)}) {
      write_bytes(path, bytes);
      EXPECT_EQ(numbers_of(Counted(workspace.capture()).process().totals), totals);
    }
  }
}

TEST(Index, APageThatIsNotAsPromisedIsLostAndSaysSo) {
  const Workspace workspace;
  write_large_capture(workspace);
  const std::string path = workspace.segments(".detail.").at(1);
  const IndexedPage page = read_segment_index(path)->pages.at(0);
  std::string bytes = read_bytes(path);
  bytes[page.extent.begin_bytes + kHeaderBytes + 10] ^= 1;
  write_bytes(path, bytes);

  const SnapshotPtr paged = read_within(workspace.capture());
  EXPECT_FALSE(paging_loss(*paged));
  const auto shown = with_detail(*paged->processes[0], std::array{page.facts.ends});
  EXPECT_EQ(time_that_is(Availability::Dropped, *shown, page.facts.ends), page.facts.ends.duration_ns());
  EXPECT_EQ(paging_loss(*paged)->count, 1U);
}

TEST(Index, NoChangeToItsBytesBreaksTheDecoder) {
  const Workspace workspace;
  write_large_capture(workspace, 5'000);
  const std::vector<IndexedPage> pages = read_segment_index(workspace.segments(".detail.").at(0))->pages;
  const std::string sound = encode_index(std::span(pages).first(1));
  EXPECT_EQ(decode_index(sound)->at(0).facts, pages[0].facts);
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = sound;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    Store store;
    for (const IndexedPage& page : decode_index(bytes).value_or(std::vector<IndexedPage>()))
      store.add_page(StreamId{1}, page, {});
    for (const auto& process : store.snapshot()->processes) EXPECT_GE(process->time.duration_ns(), 0);
    EXPECT_FALSE(decode_index(sound.substr(0, random() % sound.size())));
  }
}

TEST(Index, StaysOutOfAPackedCopy) {
  const Workspace workspace;
  write_large_capture(workspace, 5'000);
  EXPECT_TRUE(pack_capture(workspace.capture(), workspace.path("copy.stepscope"), Overwrite::Refuse).empty());
  for (const Frame& frame : split_frames(read_bytes(workspace.path("copy.stepscope"))))
    EXPECT_NE(frame.header.kind, FrameKind::Index);
}

}  // namespace
}  // namespace stepscope
