#include "model/store/store.h"

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

using enum Availability;
using Parts = std::vector<std::tuple<std::int64_t, std::int64_t, Availability>>;

constexpr StreamId kStream{1};

// Reads every log and lane, so that a write to any of them shows.
std::uint64_t digest(const Snapshot& snapshot) {
  std::uint64_t sum = 0;
  const auto mix = [&]<typename Value>(const Value& value) {
    sum = (sum * 1'000'003) + std::hash<Value>()(value);
  };
  for (const auto& process : snapshot.processes) {
    for (const Step& step : process->history.steps.exact()) mix(step.time.end_ns);
    for (const std::string& text : process->catalog.strings) mix(text);
    for (const auto& [id, samples] : process->history.gradients) {
      for (const GradientSample& sample : samples) mix(sample.statistics.sum_squares);
    }
    for (const auto& [key, lane] : process->lanes) {
      lane.for_each(kAllTime, [&](const SpanView& view) {
        mix(view.span.end_ns);
        for (const TensorUse& use : view.inputs) mix(use.tensor);
        return true;
      });
    }
  }
  return sum;
}

Detail detail_of(std::initializer_list<TimeRange> times) {
  Detail detail;
  for (const TimeRange time : times)
    detail.spans.push_back({.begin_ns = time.begin_ns, .end_ns = time.end_ns});
  return detail;
}

Parts coverage_of(Store& store, TimeRange range = kAllTime) {
  Parts parts;
  for (const Coverage& part : store.snapshot()->processes.at(0)->coverage(range)) {
    parts.emplace_back(part.time.begin_ns, part.time.end_ns, part.availability);
  }
  return parts;
}

TEST(Store, SnapshotsStayAsTheyWereWhileTheWriterGoesOn) {
  Store store;
  SyntheticRun run({.detailed_steps = 1000});
  std::mutex mutex;
  SnapshotPtr latest = store.snapshot();
  const auto take_latest = [&] {
    const std::scoped_lock lock(mutex);
    return latest;
  };
  std::atomic<bool> done = false;
  std::vector<std::pair<SnapshotPtr, std::uint64_t>> seen;
  std::jthread reader([&] {
    for (bool last = false; !last;) {
      last = done;
      const SnapshotPtr snapshot = take_latest();
      if (seen.empty() || seen.back().first != snapshot) seen.emplace_back(snapshot, digest(*snapshot));
    }
  });
  std::vector<std::pair<SnapshotPtr, std::uint64_t>> kept;
  for (int step = 0; step < 300; ++step) {
    run.add_steps(store);
    if (step % 37 == 0) kept.emplace_back(store.snapshot(), digest(*store.snapshot()));
    const std::scoped_lock lock(mutex);
    latest = store.snapshot();
  }
  done = true;
  reader.join();
  kept.insert(kept.end(), seen.begin(), seen.end());
  for (const auto& [snapshot, value] : kept) EXPECT_EQ(digest(*snapshot), value);
  EXPECT_EQ(kept.front().first->processes[0]->history.steps.size(), 1U);
  EXPECT_EQ(seen.back().first->processes[0]->history.steps.size(), 300U);
}

TEST(Store, WhatDidNotChangeKeepsItsPointer) {
  Store store;
  SyntheticRun({.ranks = 2}).add_steps(store);
  const SnapshotPtr before = store.snapshot();
  EXPECT_EQ(store.snapshot(), before);
  store.add(SyntheticRun::stream(1), detail_of({{1, 2}}));
  const SnapshotPtr after = store.snapshot();
  EXPECT_EQ(after->processes[0], before->processes[0]);
  EXPECT_NE(after->processes[1], before->processes[1]);
  EXPECT_EQ(after->processes[1]->catalog.structure, before->processes[1]->catalog.structure);
  EXPECT_EQ(after->processes[1]->label(), "rank 1");
}

TEST(Store, IsCompleteWhenEveryTrainerEndedAndNothingWasLost) {
  Store store;
  EXPECT_FALSE(store.snapshot()->complete);
  SyntheticRun run;
  run.add_steps(store);
  store.add(kStream, detail_of({{1, 2}}));
  store.add(kStream, Definitions{.process = ProcessInfo{.role = ProcessRole::LoaderWorker}});
  EXPECT_FALSE(store.snapshot()->complete);
  run.finish(store);
  EXPECT_TRUE(store.snapshot()->complete);
  EXPECT_EQ(store.snapshot()->processes.size(), 1U);
  store.add(Repair{"cut_off", 1, "cut"});
  store.add(Repair{"cut_off", 2, "cut"});
  EXPECT_FALSE(store.snapshot()->complete);
  ASSERT_EQ(store.snapshot()->repairs.size(), 1U);
  EXPECT_EQ(store.snapshot()->repairs[0].count, 3U);
}

TEST(Store, CoverageTellsLoadingFromNotRecordedAndDropped) {
  Store store;
  store.add(kStream, Definitions{.process = ProcessInfo{}});
  store.add(kStream,
            Summary{.until_ns = 100,
                    .detail_frames = 2,
                    .marks = {{10, MarkKind::DetailOn}, {40, MarkKind::DetailOff}, {60, MarkKind::DetailOn}},
                    .drops = {{70, 80, 5, 0}, {90, 95, 0, 1}}});
  store.add(kStream, detail_of({{60, 65}, {85, 100}}));
  // Frames are cut by when spans end, so the missing one may hold spans that ended before 65.
  EXPECT_EQ(coverage_of(store), (Parts{{0, 10, NotRecorded},
                                       {10, 40, Loading},
                                       {40, 60, NotRecorded},
                                       {60, 65, Loading},
                                       {65, 70, Ready},
                                       {70, 80, Dropped},
                                       {80, 100, Ready}}));
  store.add(Repair{"missing_frame"});
  EXPECT_EQ(coverage_of(store, {20, 50}), (Parts{{20, 40, Dropped}, {40, 50, NotRecorded}}));
  store.add(kStream, detail_of({{15, 20}}));
  EXPECT_EQ(coverage_of(store, {20, 50}), (Parts{{20, 40, Ready}, {40, 50, NotRecorded}}));
  EXPECT_TRUE(coverage_of(store, {200, 300}).empty());
}

TEST(Store, KeepsAllocationsInTimeOrder) {
  Store store;
  for (const std::int64_t time_ns : {30, 10, 20}) {
    Detail detail = detail_of({{time_ns, time_ns}});
    detail.allocations = {{.time_ns = time_ns}, {.time_ns = time_ns + 5}};
    store.add(kStream, detail);
  }
  EXPECT_EQ(
      store.snapshot()->processes[0]->allocations.events_in({15, 30}),
      (std::vector<AllocationEvent>{{.time_ns = 15}, {.time_ns = 20}, {.time_ns = 25}, {.time_ns = 30}}));
}

TEST(Store, LostAndWildDefinitionsLeaveTheOthersInPlace) {
  Store store;
  store.add(kStream, Definitions{.strings = {{StringId{3}, "three"}, {StringId{UINT32_MAX}, "wild"}, {}},
                                 .specs = {{.id = SpecId{2}, .dtype = "f32", .sizes = {INT64_MAX, 9}}}});
  store.add(kStream, detail_of({{1, 2}}));
  const Catalog catalog = store.snapshot()->processes[0]->catalog;
  store.add(kStream, Definitions{.strings = {{StringId{3}, "again"}}});
  EXPECT_EQ(store.snapshot()->processes[0]->catalog.text(StringId{3}), "again");
  EXPECT_EQ(catalog.text(StringId{3}), "three");
  EXPECT_EQ(catalog.strings.size(), 3U);
  EXPECT_EQ(catalog.spec_text(SpecId{1}), "?");
  EXPECT_EQ(catalog.element_count(SpecId{2}), UINT64_MAX);
  EXPECT_EQ(store.snapshot()->repairs.at(0).count, 2U);
}

TEST(Store, ModulesFormAShallowForestWhateverTheirParents) {
  constexpr std::uint32_t kCount = 5000;
  Definitions definitions{.modules = {{ModuleId{kCount + 1}, ModuleId{kCount + 1}},
                                      {ModuleId{kCount + 2}, ModuleId{UINT32_MAX}}}};
  for (std::uint32_t id = 1; id <= kCount; ++id)
    definitions.modules.push_back({ModuleId{id}, ModuleId{(id % kCount) + 1}});
  Store store;
  store.add(kStream, definitions);
  store.add(kStream, detail_of({{1, 2}}));
  const Catalog& catalog = store.snapshot()->processes[0]->catalog;
  for (const auto& [id, module] : catalog.structure->modules) {
    const ModuleDefinition* at = &module;
    for (int depth = 0; at->parent != ModuleId::None; ++depth) {
      at = catalog.module(at->parent);
      ASSERT_TRUE(at != nullptr && depth < 1000);
    }
  }
}

}  // namespace
}  // namespace stepscope
