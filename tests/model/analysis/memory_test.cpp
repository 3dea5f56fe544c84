#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "model/analysis/memory/growth.h"
#include "model/analysis/memory/module_memory.h"
#include "model/store/store.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

constexpr std::uint64_t kBlockBytes = std::uint64_t{32 + (32 * 32) + 32} * 4;
constexpr std::uint64_t kTiedBytes = std::uint64_t{100} * 32 * 4;
constexpr std::uint64_t kUnusedBytes = std::uint64_t{32} * 32 * 4;
constexpr std::uint64_t kTrainedBytes = kTiedBytes + (2 * kBlockBytes);
constexpr std::uint64_t kLeakBytes = 6400;

// Lets a test change or withhold the records on their way to the store.
struct Editor final : RecordSink {
  void add(StreamId stream, Definitions definitions) override {
    if (edit_definitions) edit_definitions(definitions);
    store.add(stream, std::move(definitions));
  }
  void add(StreamId stream, Summary summary) override {
    if (edit_summary) edit_summary(summary);
    store.add(stream, std::move(summary));
  }
  void add(StreamId stream, Detail detail) override {
    if (!keep_detail || keep_detail(detail)) store.add(stream, std::move(detail));
  }
  void add(Repair repair) override { store.add(std::move(repair)); }
  std::shared_ptr<const Process> process() { return store.snapshot()->processes.at(0); }

  Store store;
  std::function<void(Definitions&)> edit_definitions;
  std::function<void(Summary&)> edit_summary;
  std::function<bool(Detail&)> keep_detail;
};

CategoryBytes sum_of(const std::vector<MemoryBlock>& blocks) {
  CategoryBytes bytes;
  for (const MemoryBlock& block : blocks) bytes[block.category] += block.bytes;
  return bytes;
}

void expect_same(const RunMemory& left, const RunMemory& right) {
  ASSERT_EQ(left.steps.size(), right.steps.size());
  for (std::size_t i = 0; i < left.steps.size(); ++i) {
    const StepMemory& step = *left.steps[i];
    EXPECT_EQ(step.complete, right.steps[i]->complete) << step.step;
    EXPECT_EQ(step.peak, right.steps[i]->peak) << step.step;
    EXPECT_TRUE(step.alive_at(step.peak.time_ns) == right.steps[i]->alive_at(step.peak.time_ns)) << step.step;
  }
}

TEST(Memory, BlocksHaveTheirCategoryFromSetUpOnAndAcrossLightSteps) {
  const SnapshotPtr snapshot = synthetic_snapshot(12);
  const RunMemoryPtr memory = analyse_memory(*snapshot->processes[0]);
  for (const MemoryCategory category : kMemoryCategories) EXPECT_GT(memory->peak_by_category[category], 0U);
  EXPECT_EQ(memory->peak_by_category[MemoryCategory::Gradient], kTrainedBytes);
  EXPECT_EQ(memory->of_step(StepMemory::kSetUp)->peak.bytes[MemoryCategory::Parameter],
            kTrainedBytes + kUnusedBytes);
  EXPECT_EQ(memory->of_step(8), nullptr);
  const CategoryBytes inherited = memory->of_step(10)->at_begin;
  EXPECT_EQ(inherited[MemoryCategory::OptimizerState], 2 * kTrainedBytes);
  EXPECT_EQ(inherited[MemoryCategory::Gradient], 0U) << "made in a light step, so not known to be gradients";
  EXPECT_GE(inherited[MemoryCategory::Other], kTrainedBytes);
}

TEST(Memory, ABlockNamesItsOutermostOperator) {
  const SnapshotPtr snapshot = synthetic_snapshot(2);
  const Process& process = *snapshot->processes[0];
  const StepMemoryPtr step = analyse_memory(process)->of_step(1);
  const ModuleId head = module_named(process, "head");
  const auto block = std::ranges::find_if(step->blocks, [&](const MemoryBlock& each) {
    return each.module == head && each.category == MemoryCategory::Activation;
  });
  ASSERT_NE(block, step->blocks.end());
  EXPECT_EQ(process.catalog.text(block->maker.name), "aten::linear");
  EXPECT_EQ(process.catalog.spec_text(block->spec), "f32[16, 100]");
  EXPECT_TRUE(process.find_span(block->maker.span));
  EXPECT_EQ(step->category_of(block->storage), MemoryCategory::Activation);
  EXPECT_EQ(step->category_of(block->allocation), MemoryCategory::Activation);

  const auto modules = memory_by_module(process, *step);
  EXPECT_EQ(modules.at(head), (ModuleMemory{kTiedBytes, kTiedBytes, 2 * kTiedBytes, block->bytes}));
  EXPECT_EQ(modules.at(module_named(process, "blocks")).parameter_bytes, 2 * kBlockBytes);
  EXPECT_EQ(modules.at(module_named(process, "")).parameter_bytes, kTrainedBytes + kUnusedBytes);
}

// Long enough that the leaked blocks outnumber the others, and steps share them.
TEST(Memory, BlocksCurveAndAllocatorAgreeAtEveryMoment) {
  const SnapshotPtr snapshot = synthetic_snapshot(220, {.detailed_steps = 200, .leak = true});
  const Process& process = *snapshot->processes[0];
  const RunMemoryPtr memory = analyse_memory(process);
  EXPECT_TRUE(memory->of_step(199)->earlier || memory->of_step(198)->earlier);
  std::mt19937_64 random(1);
  for (const StepMemoryPtr& step : memory->steps) {
    const std::int64_t time_ns =
        step->time.begin_ns + static_cast<std::int64_t>(random() % step->time.duration_ns());
    EXPECT_EQ(sum_of(step->alive_at(time_ns)), step->bytes_at(time_ns));
    if (step->step < 0 || step->step >= 220) continue;
    EXPECT_EQ(step->bytes_at(step->time.end_ns).total(), process.history.steps[step->step].live_bytes);
  }
}

TEST(Memory, ColumnsKeepThePeakAndLeaveLightStepsOut) {
  const SnapshotPtr snapshot = synthetic_snapshot(25, {.leak = true});
  const Process& process = *snapshot->processes[0];
  const RunMemoryPtr memory = analyse_memory(process);
  for (const std::size_t count : {1, 2, 7, 100, 5000}) {
    const std::vector<MemoryColumn> columns = memory_columns(*memory, process.time, count);
    const auto total = [](const MemoryColumn& column) { return column.highest.bytes.total(); };
    EXPECT_EQ(std::ranges::max(columns, {}, total).highest, memory->peak_step->peak) << count;
    for (const MemoryColumn& column : columns) {
      if (column.state != MemoryColumn::State::Known) continue;
      const StepMemoryPtr step = memory->at(column.highest.time_ns + 1);
      EXPECT_EQ(step->bytes_at(column.highest.time_ns), column.highest.bytes);
    }
  }
  for (const MemoryColumn& column : memory_columns(*memory, process.history.steps[8].time, 10)) {
    EXPECT_EQ(column.state, MemoryColumn::State::NotRecorded);
  }
}

TEST(Memory, ALiveRunComputesEachStepOnceAndEndsAsAFileDoes) {
  Editor editor;
  SyntheticRun run({.leak = true});
  MemoryAnalysis analysis;
  std::stop_source stopped;
  stopped.request_stop();
  std::vector<StepMemoryPtr> first_seen;
  RunMemoryPtr memory;
  for (std::int64_t step = 0; step < 22; ++step) {
    run.add_steps(editor);
    if (step < 6) {
      EXPECT_EQ(analysis.update(*editor.process(), stopped.get_token()), nullptr);
    }
    memory = analysis.update(*editor.process());
    EXPECT_TRUE(memory->complete);
    first_seen.push_back(memory->of_step(step));
  }
  for (std::int64_t step = 0; step < 22; ++step) EXPECT_EQ(memory->of_step(step), first_seen[step]) << step;
  expect_same(*memory, *analyse_memory(*editor.process()));
}

TEST(Memory, IsIncompleteUntilLateDetailsArrive) {
  Editor editor;
  std::vector<Detail> late;
  editor.keep_detail = [&](Detail& detail) {
    late.push_back(detail);
    return false;
  };
  SyntheticRun run;
  run.add_steps(editor, 12);
  run.finish(editor);
  std::ranges::shuffle(late, std::mt19937(1));
  MemoryAnalysis analysis;
  for (const Detail& detail : late) {
    EXPECT_FALSE(analysis.update(*editor.process())->complete);
    editor.store.add(SyntheticRun::stream(), detail);
  }
  expect_same(*analysis.update(*editor.process()), *analyse_memory(*synthetic_snapshot(12)->processes[0]));
}

TEST(Memory, ALostFreeSpoilsTheStepsUntilDetailStartsAgain) {
  Editor editor;
  SyntheticRun run;
  run.add_steps(editor, 2);
  std::int64_t lost_ns = 0;
  editor.keep_detail = [&](Detail& detail) {
    const auto lost = std::ranges::find(detail.allocations, AllocationKind::Freed, &AllocationEvent::kind);
    lost_ns = lost->time_ns;
    detail.allocations.erase(lost);
    return true;
  };
  editor.edit_summary = [&](Summary& summary) { summary.drops.push_back({lost_ns, lost_ns, 0, 1}); };
  run.add_steps(editor);
  editor.keep_detail = {};
  editor.edit_summary = {};
  run.add_steps(editor, 9);

  const auto process = editor.process();
  const RunMemoryPtr memory = analyse_memory(*process);
  EXPECT_FALSE(memory->complete);
  for (const std::int64_t step : {0, 1, 2, 3, 4, 5, 10}) {
    EXPECT_EQ(memory->of_step(step)->complete, step < 2 || step == 10) << step;
  }
  EXPECT_EQ(memory->peak_by_category[MemoryCategory::Gradient], kTrainedBytes);
  EXPECT_EQ(memory_columns(*memory, memory->of_step(4)->time, 1)[0].state, MemoryColumn::State::Incomplete);
  EXPECT_TRUE(memory_by_module(*process, *memory->of_step(4)).empty());
}

TEST(Memory, ADropThatLostNoAllocationSpoilsOnlyItsStep) {
  Editor editor;
  SyntheticRun run;
  run.add_steps(editor, 2);
  editor.edit_summary = [](Summary& summary) {
    const std::int64_t time_ns = summary.gradients.at(0).time_ns;
    summary.drops.push_back({time_ns, time_ns, 1, 0});
  };
  run.add_steps(editor);
  editor.edit_summary = {};
  run.add_steps(editor);
  const RunMemoryPtr memory = analyse_memory(*editor.process());
  for (const std::int64_t step : {1, 2, 3}) EXPECT_EQ(memory->of_step(step)->complete, step != 2) << step;
}

TEST(Memory, BlocksAndCurveAgreeEvenOnDamagedEvents) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    Editor editor;
    editor.keep_detail = [&](Detail& detail) {
      for (AllocationEvent& event : detail.allocations) {
        if (random() % 8 == 0) event.id = AllocationId{random() % 200};
        if (random() % 8 == 0) event.kind = static_cast<AllocationKind>(random() % 4);
        if (random() % 8 == 0) event.time_ns -= static_cast<std::int64_t>(random() % 3'000'000);
        if (random() % 8 == 0) event.span = SpanId{random()};
        if (random() % 64 == 0) event.bytes = random();
      }
      return true;
    };
    SyntheticRun({.seed = seed, .leak = true}).add_steps(editor, 12);
    const auto process = editor.process();
    const RunMemoryPtr memory = analyse_memory(*process);
    for (const StepMemoryPtr& step : memory->steps) {
      EXPECT_EQ(sum_of(step->alive_at(step->peak.time_ns)), step->peak.bytes) << seed << ' ' << step->step;
    }
    for (const GrowthGroup& group : find_growth(*process, *memory).groups) EXPECT_GT(group.count, 0U);
  }
}

TEST(Memory, DeviceBytesAreKeptApartFromTheCpus) {
  Editor editor;
  editor.edit_definitions = [](Definitions& definitions) {
    for (TensorSpec& spec : definitions.specs) spec.device = "cuda:0";
  };
  editor.edit_summary = [](Summary& summary) {
    for (Binding& binding : summary.bindings) binding.allocation = AllocationId::None;
  };
  editor.keep_detail = [](Detail& detail) {
    for (TensorUse& use : detail.tensors) use.allocation = AllocationId::None;
    detail.allocations.clear();
    return true;
  };
  SyntheticRun().add_steps(editor, 3);
  const auto process = editor.process();
  const RunMemoryPtr memory = analyse_memory(*process);
  EXPECT_EQ(memory->peak_by_category.total(), 0U);
  EXPECT_EQ(memory->unseen_by_device.at("cuda:0"),
            (CategoryBytes{{kTrainedBytes + kUnusedBytes, kTrainedBytes, 2 * kTrainedBytes}}));
  const StepMemory& step = *memory->of_step(2);
  EXPECT_TRUE(memory_by_module(*process, step).empty());
  EXPECT_EQ(memory_by_module(*process, step, "cuda:0").at(module_named(*process, "")).gradient_bytes,
            kTrainedBytes);
}

TEST(Memory, GrowthNamesMakerAndHolderUnderSampledDetail) {
  const SnapshotPtr healthy = synthetic_snapshot(35);
  const MemoryGrowth none = find_growth(*healthy->processes[0], *analyse_memory(*healthy->processes[0]));
  EXPECT_TRUE(none.groups.empty());
  EXPECT_EQ(none.untraced_bytes, 0U);
  EXPECT_EQ(none.live_bytes_per_step, 0);

  const SnapshotPtr leaky = synthetic_snapshot(35, {.leak = true});
  const Process& process = *leaky->processes[0];
  const MemoryGrowth growth = find_growth(process, *analyse_memory(process));
  ASSERT_EQ(growth.groups.size(), 1U);
  const GrowthGroup& group = growth.groups[0];
  EXPECT_EQ(process.catalog.text(group.example.maker.name), "aten::sub");
  EXPECT_EQ(process.catalog.text(group.example.holder.name), "aten::pow");
  EXPECT_EQ(growth.step, 30);
  EXPECT_EQ(group.count, 9U);  // Steps 0 to 5, 10, 20 and 30.
  EXPECT_EQ(growth.untraced_count, 31U - 9U);
  EXPECT_EQ(group.bytes_per_step, kLeakBytes);
  EXPECT_EQ(growth.live_bytes_per_step, kLeakBytes);
}

}  // namespace
}  // namespace stepscope
