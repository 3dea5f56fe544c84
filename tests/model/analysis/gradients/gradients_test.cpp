#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "model/analysis/gradients/magnitude_history.h"
#include "model/analysis/gradients/parameter_rows.h"
#include "tests/support/gradient_run.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

Tally reading(GradientRun& run, Metric metric, ParameterId parameter, std::int64_t step) {
  const History& history = run.process().history;
  return Readings(history, metric, parameter).at(history, step);
}

std::vector<std::string> labels(const Process& process, const RowChoices& choices,
                                std::string_view search = {}) {
  GradientIndex index;
  std::vector<std::string> all;
  for (const ParameterRow& row :
       arrange_rows(*index.list(process, Metric::Norm, search, {}), Metric::Norm, choices))
    all.push_back(row.label);
  return all;
}

void expect_exact(const StepTree& tree, GradientRun& run, const std::vector<ParameterId>& parameters,
                  std::int64_t first_step, std::int64_t width) {
  const std::vector<Tally> cells = tree.reduce(run.process().history, first_step, width, 5);
  for (std::int64_t cell = 0; cell < 5; ++cell) {
    Tally expected;
    const std::int64_t begin = first_step + (cell * width);
    for (std::int64_t step = begin; step < std::min(begin + width, std::ssize(run.process().history.steps));
         ++step) {
      for (const ParameterId parameter : parameters)
        expected.add(reading(run, Metric::Norm, parameter, step));
    }
    ASSERT_EQ(cells[cell], expected) << "steps " << begin << " to " << begin + width;
  }
}

TEST(StepTree, EqualsBruteForceWhileReadingsArriveAndAreCorrected) {
  std::mt19937 random(5);
  for (const std::int64_t leaf : {1, 8, 64}) {
    GradientRun run;
    const std::vector parameters{run.add_parameter("a.w"), run.add_parameter("b.w"),
                                 run.add_parameter("c.w")};
    const auto disturb = [&](ParameterId /*id*/, GradientSample& sample) {
      sample.statistics.sum_squares =
          random() % 40 == 0 ? 0 : std::exp2(static_cast<double>(random() % 900) - 450);
      sample.statistics.nans = random() % 200 == 0 ? 1 : 0;
      sample.state = random() % 100 == 0 ? GradientState::None : GradientState::Measured;
    };
    StepTree tree(Metric::Norm, parameters, leaf);
    for (int round = 0; round < 40; ++round) {
      run.add_steps(1 + (random() % 50), disturb);
      if (random() % 3 == 0) {
        auto& log = run.process().history.gradients[parameters[random() % 3]];
        const std::size_t kept = random() % log.size();
        std::vector<GradientSample> later(log.begin() + static_cast<std::ptrdiff_t>(kept), log.end());
        log.truncate(kept);
        disturb({}, later.front());
        if (random() % 2 == 0) later.pop_back();
        for (const GradientSample& sample : later) log.push_back(sample);
      }
      if (random() % 3 == 0) {
        auto& log = run.process().history.gradients[parameters[random() % 3]];
        const std::size_t index = random() % log.size();
        GradientSample corrected = log[index];
        disturb({}, corrected);
        log.replace(index, corrected);
      }
      std::stop_source stopped;
      stopped.request_stop();
      if (random() % 4 == 0) {
        EXPECT_FALSE(tree.update(run.process().history, stopped.get_token()));
      }
      ASSERT_TRUE(tree.update(run.process().history, {}));
      const std::int64_t width = std::int64_t{1} << (random() % 12);
      expect_exact(tree, run, parameters, (random() % run.process().history.steps.size()) / width * width,
                   width);
      EXPECT_EQ(tree.whole(), tree.reduce(run.process().history, 0, 1 << 20, 1).front());
    }
  }
}

TEST(Metric, EachIsWhatItsNameSays) {
  GradientRun run;
  const ParameterId id = run.add_parameter("fc.weight");
  run.add_steps(3, [](ParameterId /*id*/, GradientSample& sample) {
    sample.statistics = {.count = 16, .sum_squares = 64, .full = sample.step == 0, .zeros = 4};
  });
  History& history = run.process().history;
  history.gradients_before_clipping[id].push_back({.statistics = {.count = 16, .sum_squares = 100}});
  history.weights[id].push_back({0, {.count = 16, .sum_squares = 400}, Update{16, 1, 400}});
  history.weights[id].push_back({2, {.count = 16}, Update{16, 1, 0}});
  EXPECT_EQ(reading(run, Metric::Norm, id, 0), Tally::of(8.0));
  EXPECT_EQ(reading(run, Metric::Rms, id, 0), Tally::of(2.0));
  EXPECT_EQ(reading(run, Metric::Zeros, id, 0), Tally::of(0.25));
  EXPECT_EQ(reading(run, Metric::NormBeforeClipping, id, 0), Tally::of(10.0));
  EXPECT_EQ(reading(run, Metric::WeightRms, id, 0), Tally::of(5.0));
  EXPECT_DOUBLE_EQ(reading(run, Metric::UpdateRatio, id, 0).maximum, 0.05);
  for (const Metric metric :
       {Metric::Zeros, Metric::NormBeforeClipping, Metric::UpdateRatio, Metric::WeightRms})
    EXPECT_FALSE(reading(run, metric, id, 1).measured());
  EXPECT_FALSE(reading(run, Metric::UpdateRatio, id, 2).measured())
      << "a weight that starts at zero is no Inf";
}

TEST(Metric, AnOverflowInASkippedStepIsNoFault) {
  GradientRun run;
  const ParameterId id = run.add_parameter("fc.weight");
  const auto overflow = [](ParameterId /*id*/, GradientSample& sample) { sample.statistics.infinities = 1; };
  run.add_steps(1, overflow, true);
  run.add_steps(1, overflow);
  EXPECT_EQ(reading(run, Metric::Norm, id, 0), Tally::of(Condition::Overflow));
  EXPECT_EQ(reading(run, Metric::Norm, id, 1).first_non_finite_step, 1U);
}

TEST(Outline, FoldsTheNumbersThatCountRepeats) {
  for (const auto& [path, pattern, block] : std::vector<std::array<std::string, 3>>{
           {"blocks.11.mlp.2.weight", "blocks.*.mlp.2.weight", "blocks.11"},
           {"layer3.1.conv2.weight", "layer*.*.conv2.weight", "layer3"},
           {"encoder.layer_7.experts.3.w1.weight", "encoder.layer_*.experts.*.w1.weight", "encoder.layer_7"},
           {"4.bias", "*.bias", "4"},
           {"lstm.weight_ih_l1", "lstm.weight_ih_l*", "lstm.weight_ih_l1"},
           {"head.weight", "head.weight", "head"},
           {"", "", ""}}) {
    EXPECT_EQ(fold_path(path).pattern, pattern);
    EXPECT_EQ(fold_path(path).block, block);
  }
}

TEST(Outline, KeepsClassesApartAndFindsAliases) {
  GradientRun run;
  for (int layer = 0; layer < 4; ++layer)
    run.add_parameter(std::to_string(layer) + ".weight", {4}, layer % 2 == 0 ? "Conv2d" : "BatchNorm2d");
  run.add_steps(1);
  EXPECT_EQ(labels(run.process(), {.fold = true}),
            (std::vector<std::string>{"*.weight (Conv2d)", "*.weight (BatchNorm2d)"}));

  const SnapshotPtr tied = synthetic_snapshot();
  const Process& process = *tied->processes.front();
  EXPECT_EQ(labels(process, {}, "HEAD"), std::vector<std::string>{"embed.weight"});
  EXPECT_EQ(labels(process, {}, "bias 1.*r"), std::vector<std::string>{"blocks.1.linear.bias"});
}

TEST(Outline, DepthIsTheOrderOfTheCalls) {
  Process process = *synthetic_snapshot()->processes.front();
  auto structure = std::make_shared<Structure>(*process.catalog.structure);
  // Now the parameter that is defined first belongs to the module that is called last.
  structure->parameters.begin()->second.attributes = {{module_named(process, "head"), "weight"}};
  process.catalog.structure = structure;
  const std::vector<std::string> rows = labels(process, {});
  EXPECT_EQ(rows.front(), "blocks.0.norm.weight");
  EXPECT_EQ(rows[rows.size() - 2], "head.weight");
  EXPECT_TRUE(outline_parameters(process).in_call_order);
}

TEST(Rows, TheWorstComeFirstAndLeadTheirFoldedRow) {
  GradientRun run;
  std::map<ParameterId, std::string> names;
  for (const char* name :
       {"frozen", "plain", "spike", "tiny", "zero", "unused", "late.0", "late.1", "early", "fine", "good"})
    names[run.add_parameter(std::string(name) + ".w")] = name;
  run.add_steps(3000, [&](ParameterId id, GradientSample& sample) {
    const std::string& name = names[id];
    sample.statistics.sum_squares = name == "zero" ? 0 : (name == "tiny" ? 1e-20 : 1);
    if (name == "spike" && sample.step == 2001) sample.statistics.sum_squares = 1e6;
    if (name == "frozen") sample.state = GradientState::Frozen;
    if (name == "unused") sample.state = GradientState::None;
    sample.statistics.nans =
        (name == "late.1" && sample.step == 12) || (name == "early" && sample.step == 11) ? 1 : 0;
  });
  EXPECT_EQ(labels(run.process(), {true, true, {"late.*.w"}}),
            (std::vector<std::string>{"early.w", "late.*.w", "late.1.w", "late.0.w", "unused.w", "zero.w",
                                      "tiny.w", "spike.w", "plain.w", "fine.w", "good.w", "frozen.w"}));
}

TEST(MagnitudeHistory, AnOutlierInOneStepStaysInItsColumn) {
  GradientRun run;
  const ParameterId id = run.add_parameter("fc.weight", {1000});
  run.add_steps(1000);
  History& history = run.process().history;
  MagnitudeHistory magnitudes;
  for (std::int64_t step = 0; step < 500; ++step) {
    // Under a loss scale of 1024 every other step has the same values ten bins higher.
    Histogram histogram{step % 2 == 0 ? -5 : 5, step % 2 == 0 ? 1 : 1 / 1024.0, {250, 500}};
    if (step == 300) histogram.counts = {250, 499, 0, 0, 1};
    history.gradient_histograms[id].push_back({step, std::make_shared<Histogram>(histogram)});
    if (step % 70 == 0 || step == 499) magnitudes.update(history, id, false);
  }
  const std::vector<MagnitudeShares> columns = magnitudes.reduce(history, 0, 256, 3);
  EXPECT_EQ(columns[0], (MagnitudeShares{-5, {0.25F, 0.5F}, true}));
  EXPECT_EQ(columns[1], (MagnitudeShares{-5, {0.25F, 0.5F, 0, 0, 0.001F}, true}));
  EXPECT_FALSE(columns[2].measured);
  EXPECT_EQ(magnitudes.nearest(history, 900)->step, 499);
  magnitudes.update(history, id, true);
  EXPECT_FALSE(magnitudes.reduce(history, 0, 256, 1).front().measured);
}

}  // namespace
}  // namespace stepscope
