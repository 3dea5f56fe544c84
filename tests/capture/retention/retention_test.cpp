#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <optional>
#include <random>
#include <ranges>

#include "capture/retention/compaction.h"
#include "capture/retention/trimming.h"
#include "model/format/evicted_detail.h"
#include "model/format/retention_codec.h"
#include "model/format/size_limit.h"
#include "model/store/store.h"
#include "tests/capture/retention/simulated_week.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLimitBytes = 1'000'000;
const WeekPlan kPlan{.steps = 14'000};

SnapshotPtr read(const std::string& source) {
  Store store;
  read_source(source, store);
  return store.snapshot();
}

void record(const Workspace& space, std::uint64_t max_bytes, const WeekPlan& plan = kPlan) {
  SimulatedWeek run(plan, {.capture_path = space.capture(), .max_bytes = max_bytes, .segment_bytes = 30'000});
  run.run_until(plan.steps);
  run.finish();
}

void make_old(const Workspace& space) {
  for (const std::string& path : space.segments(""))
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(1));
}

StreamOnDisk only_stream(const Workspace& space) {
  const auto [id, files] = *list_streams(space.capture()).begin();
  return {space.capture(), id, files, {kLimitBytes}};
}

void damage_end_of(const std::string& path) {
  std::string bytes = read_bytes(path);
  bytes.back() ^= 1;
  write_bytes(path, bytes);
}

TEST(SizeLimit, TakesDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_size_limit(""), 10'000'000'000U);
  EXPECT_EQ(parse_size_limit("500MB"), 500'000'000U);
  EXPECT_EQ(parse_size_limit("1.5 GiB"), 1'610'612'736U);
  EXPECT_EQ(parse_size_limit("2g"), 2'000'000'000U);
  EXPECT_EQ(parse_size_limit("1000000"), 1'000'000U);
  for (const char* text : {"big", "GB", "10 apples", "1e9", "inf", "nanGB", "5iB", "1GBB", " 1GB"})
    EXPECT_NE(error_of([&] { parse_size_limit(text); }).find("is not a size"), std::string::npos) << text;
  for (const char* text : {"0", "10", "999kB", "-1GB"})
    EXPECT_NE(error_of([&] { parse_size_limit(text); }).find("at least 1MB"), std::string::npos) << text;
}

TEST(RetentionCodec, KeepsEveryField) {
  double next = 0;
  const auto value = [&next] {
    const auto step = static_cast<std::int64_t>(next += 10);
    return ValueDigest{1, next + 2, next + 3, next + 4, step + 5, step + 6, 7, step + 8};
  };
  const Digest digest{1,
                      2,
                      3,
                      4,
                      5,
                      6,
                      {7, 8, 9, 10},
                      {11, 12, 13, 14},
                      15,
                      16,
                      value(),
                      value(),
                      value(),
                      value(),
                      value(),
                      value(),
                      {{ParameterId{1}, 2, 3, value()}},
                      {{StringId{4}, value()}},
                      {{5, value(), {}, value()}}};
  const Checkpoint checkpoint{.history = {.digests = {digest, {}},
                                          .records = RandomRecords(1).summary(3),
                                          .hyperparameter_steps = {1, 2},
                                          .rule = {{OptimizerId{1}, OptimizerId{2}},
                                                   {OptimizerId{2}},
                                                   OptimizerId{3},
                                                   4,
                                                   5,
                                                   0,
                                                   true,
                                                   false,
                                                   true,
                                                   false,
                                                   6,
                                                   true,
                                                   true},
                                          .forgotten_records = 7},
                              .kept_times = {{8, 9}, {1, 2}},
                              .lost_frames = 10};
  Decompressor decompressor;
  const Frame frame = history_frame(StreamId{1}, 11, checkpoint);
  EXPECT_EQ(frame.header.sequence, 10U);
  EXPECT_TRUE(decode_checkpoint(*decompressor.payload(frame.view())) == checkpoint);

  const auto round_trip = [&](const std::vector<EvictedStretch>& stretches) {
    return decode_evicted(*decompressor.payload(evicted_frame(StreamId{1}, stretches).view()));
  };
  const std::vector<EvictedStretch> stretches{{0, 5, {1, 2}}, {7, 9, {3, 4}}};
  EXPECT_TRUE(round_trip(stretches) == stretches);
  EXPECT_FALSE(round_trip({stretches[1], stretches[0]}));
  EXPECT_FALSE(round_trip({{0, 5, {2, 1}}}));
}

TEST(Retention, AReaderBeginsAtAHistoryOnlyIfItMustOrTheRestIsLong) {
  StreamFiles files{.summaries = {{"", 10, 100}, {"", 20, 100}, {"", 30, 100}},
                    .histories = {{"", 10}, {"", 20}, {"", 30}}};
  const auto chosen = [&](std::uint64_t next, std::uint64_t bytes) {
    const StreamFile* history = files.history_for(next, bytes);
    return history ? history->number : 0;
  };
  EXPECT_EQ(chosen(0, 1000), 10U);
  EXPECT_EQ(chosen(12, 1000), 0U);
  EXPECT_EQ(chosen(0, 200), 20U);
  EXPECT_EQ(chosen(12, 100), 30U);
  EXPECT_EQ(chosen(0, 0), 30U);
  EXPECT_EQ(chosen(35, 0), 0U);
}

TEST(Retention, AShortRunLeavesOnlyItsSegments) {
  const Workspace space;
  record(space, kDefaultMaxBytes, {.steps = 200});
  EXPECT_EQ(space.segments("").size(), 2U);
}

TEST(Retention, AReaderOfVersion1FindsNoStepsToMisnumber) {
  const Workspace space;
  record(space, kLimitBytes);
  ASSERT_GT(only_stream(space).files.summaries.front().number, 0U);
  for (const std::string& path : space.segments(".frames")) {
    for (const Frame& frame : split_frames(read_bytes(path))) {
      const FrameKind kind = frame.header.kind;
      const bool is_old = kind == FrameKind::Definitions || kind == FrameKind::Index;
      EXPECT_EQ(frame.header.version, is_old ? 1 : 2);
    }
  }
}

// As after elastic restarts: each found the folder full of the earlier ones.
TEST(Retention, ProcessesThatHaveEndedMakeRoom) {
  const Workspace space;
  WeekPlan plan{.steps = 7'000};
  for (plan.rank = 0; plan.rank < 6; ++*plan.rank) {
    record(space, kLimitBytes, plan);
    EXPECT_LE(folder_bytes(space.capture()), kLimitBytes);
    make_old(space);
  }
  EXPECT_EQ(fault_in(*read(space.capture()), plan), "");

  trim_folder(space.capture(), 1);
  EXPECT_EQ(space.segments(".history.").size(), 6U);
  EXPECT_EQ(space.segments(".evicted.").size(), 6U);
  EXPECT_EQ(space.segments(".frames").size(), 12U);
  const SnapshotPtr snapshot = read(space.capture());
  EXPECT_EQ(snapshot->processes.size(), 6U);
  EXPECT_EQ(fault_in(*snapshot, plan), "");
}

TEST(Retention, NoHistoryStandsForSummariesThatMayHoldShards) {
  for (const bool is_sharded : {false, true}) {
    const Workspace space;
    record(space, 4 * kLimitBytes, {.steps = kPlan.steps, .rank = 0, .has_sharded_placement = is_sharded});
    const auto exact_steps = [&](std::uint64_t most_exact_bytes) {
      Store store;
      read_source(space.capture(), store, {.most_exact_bytes = most_exact_bytes});
      return store.snapshot()->processes.front()->history.steps.exact().size();
    };
    EXPECT_EQ(exact_steps(0) == exact_steps(UINT64_MAX), is_sharded);
  }
}

// A crash leaves the new files beside any number of the old ones.
TEST(Retention, ACrashAtAnyPointLosesNothing) {
  const Workspace space;
  record(space, kDefaultMaxBytes);
  const std::vector<std::string> before = space.segments("");
  fs::copy(space.capture(), space.path("before"));
  write_bytes(space.capture() + "/0123.draft", "half a history");
  make_old(space);
  trim_folder(space.capture(), kLimitBytes);
  EXPECT_TRUE(space.segments(".draft").empty());

  int restored = 0;
  for (const std::string& path : std::views::reverse(before)) {
    if (fs::exists(path)) continue;
    fs::copy(space.path("before") / fs::path(path).filename(), path);
    if (++restored % 8 == 1) {
      EXPECT_EQ(fault_in(*read(space.capture()), kPlan), "") << path;
    }
  }
  EXPECT_GT(restored, 16);
}

TEST(Retention, CompactionDoesNotHideALoss) {
  const Workspace space;
  record(space, kDefaultMaxBytes);
  damage_end_of(space.segments(".summary.")[1]);
  trim_folder(space.capture(), kLimitBytes / 2);
  ASSERT_EQ(space.segments(".summary.").size(), 1U);
  const SnapshotPtr snapshot = read(space.capture());
  EXPECT_FALSE(snapshot->complete);
  ASSERT_EQ(snapshot->repairs.size(), 1U);
  EXPECT_EQ(snapshot->repairs[0].kind, "missing_frame");
  EXPECT_EQ(snapshot->repairs[0].count, 1U);
}

TEST(Retention, ADamagedHistoryNeverTakesThePlaceOfSummaries) {
  const Workspace space;
  record(space, kDefaultMaxBytes);
  StreamOnDisk stream = only_stream(space);
  compact_sealed(stream);
  damage_end_of(stream.files.histories.at(0).path);
  trim_folder(space.capture(), kLimitBytes / 2);
  EXPECT_LE(folder_bytes(space.capture()), kLimitBytes / 2);
  EXPECT_EQ(fault_in(*read(space.capture()), kPlan), "");
}

TEST(Retention, CopiesOfTensorsStayWithinTheLimit) {
  constexpr std::int64_t kElements = 2000;
  const Workspace space;
  std::mt19937 bytes(1);
  std::optional<Publisher> publisher(
      std::in_place, PublisherOptions{.capture_path = space.capture(), .max_bytes = kLimitBytes});
  publisher->publish(Definitions{.process = ProcessInfo{}});
  for (std::uint64_t id = 1; id <= 400; ++id) {
    const CopyHead head{.id = CopyId{id},
                        .reason = CopyReason::Snapshot,
                        .type = ElementType::F32,
                        .sizes = {kElements},
                        .statistics = {kElements}};
    std::string values(4 * kElements, '\0');
    std::ranges::generate(values, [&] { return static_cast<char>(bytes()); });
    // The later half is one copy's worth of tiles, too many for the limit.
    if (id <= 200) publisher->publish({.heads = {head}}, head.reason, false);
    publisher->publish({.tiles = {{head.id, 0, values}}}, head.reason, false);
  }
  publisher.reset();
  EXPECT_GT(folder_bytes(space.capture()), kLimitBytes / 32);
  EXPECT_LE(folder_bytes(space.capture()), kLimitBytes / 4);
}

TEST(Retention, StopsWritingRatherThanPassTheLimit) {
  const Workspace space;
  // It belongs to a stream that seems to be running, and is its open segment.
  write_bytes(space.capture() + "/0000000000000001.summary.0000000000.frames", std::string(kLimitBytes, 'x'));
  fs::last_write_time(space.segments("")[0], fs::file_time_type::clock::now() + std::chrono::hours(1));
  std::vector<std::string> warnings;
  SimulatedWeek run(kPlan, {.capture_path = space.capture(),
                            .warn = [&](const std::string& message) { warnings.push_back(message); },
                            .max_bytes = kLimitBytes});
  run.run_until(kPlan.steps);
  run.finish();
  EXPECT_LE(folder_bytes(space.capture()), kLimitBytes + (kLimitBytes / 16));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_NE(warnings[0].find("raise --max-size"), std::string::npos);
}

// The file was written by format version 2 and is never regenerated: a packed week of 14,000 steps.
TEST(SavedCapture, OfVersion2StillOpensWhole) {
  const SnapshotPtr snapshot = read(VERSION_2_CAPTURE);
  ASSERT_EQ(fault_in(*snapshot, kPlan), "");
  const Process& process = *snapshot->processes.front();
  EXPECT_GT(process.history.steps.compacted_count(), 13'000U);
  EXPECT_GT(process.totals.spans, 0U);
  EXPECT_TRUE(std::ranges::any_of(process.coverage(process.time), [](const Coverage& part) {
    return part.availability == Availability::Evicted;
  }));
}

}  // namespace
}  // namespace stepscope
