#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "model/analysis/findings/diagnose.h"
#include "tests/support/simulated_job.h"

namespace stepscope {
namespace {

using testing::IsSubstring;
using Paths = std::vector<std::string>;

std::vector<Finding> found(const std::string& kind, std::int64_t steps, const JobOptions& options) {
  std::vector<Finding> findings = diagnose(*simulated_job(steps, options)).findings;
  std::erase_if(findings, [&](const Finding& finding) { return finding.kind != kind; });
  return findings;
}

Finding only(const std::string& kind, std::int64_t steps, const JobOptions& options) {
  const std::vector<Finding> findings = found(kind, steps, options);
  EXPECT_EQ(findings.size(), 1U);
  return findings.empty() ? Finding{} : findings.front();
}

TEST(Straggler, IsNamedWithItsOnsetAndWhatItWasDoing) {
  const std::vector<std::pair<Stall, const char*>> cases{
      {Stall::BetweenSteps, "outside the loader"},
      {Stall::Loader, "loading data"},
      {Stall::Forward, "in the forward pass, in layer1, in Python code before aten::linear at train.py:21"},
      {Stall::Backward, "in the backward pass, in layer1, in AddmmBackward0 at train.py:21"}};
  for (const auto& [where, words] : cases) {
    const Finding finding =
        only("straggler", 20,
             {.ranks = 4, .ranks_per_host = 2, .detailed_steps = 20, .stall_ns = stall(3, where, ms(20), 7)});
    EXPECT_EQ(finding.severity, Severity::Warning);
    EXPECT_EQ(finding.rank, 3);
    EXPECT_EQ(finding.step, 7);
    EXPECT_PRED_FORMAT2(IsSubstring, "wait 20.0 ms a step for rank 3", finding.message);
    EXPECT_PRED_FORMAT2(IsSubstring, words, finding.message);
    EXPECT_EQ(finding.where, where >= Stall::Forward ? Paths{"layer1"} : Paths{});
  }
}

TEST(Straggler, IsDatedExactlyInALongRunOfLightSteps) {
  const Finding finding = only("straggler", 3000, {.stall_ns = stall(0, Stall::Forward, ms(20), 1234)});
  EXPECT_EQ(finding.rank, 0);
  EXPECT_EQ(finding.step, 1234);
  EXPECT_PRED_FORMAT2(IsSubstring, "in the forward pass. No operators", finding.message);
}

TEST(Straggler, IsFoundOnDevices) {
  const Finding finding =
      only("straggler", 30,
           {.detailed_steps = 10, .on_device = true, .stall_ns = stall(1, Stall::Loader, ms(20))});
  EXPECT_EQ(finding.rank, 1);
  EXPECT_PRED_FORMAT2(IsSubstring, "loading data", finding.message);
}

TEST(Straggler, ASlowHostIsOneFinding) {
  const auto second_host = [](int rank, std::int64_t /*step*/, Stall where) {
    return rank >= 4 && where == Stall::Loader ? ms(20) : 0;
  };
  const Finding finding = only("straggler", 12, {.ranks = 8, .ranks_per_host = 4, .stall_ns = second_host});
  EXPECT_EQ(finding.ranks, (std::vector{4, 5, 6, 7}));
}

TEST(Straggler, IsNotARankThatSavesNowAndThen) {
  for (const std::int64_t every : {2, 5, 47}) {
    const auto saves = [&](int rank, std::int64_t step, Stall where) {
      return rank == 0 && where == Stall::BetweenSteps && step % every == 0 ? ms(900) : 0;
    };
    EXPECT_TRUE(found("straggler", 1500, {.stall_ns = saves}).empty()) << every;
  }
}

TEST(Straggler, IsNotTheChanceOfABusyMachine) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto preempted = [&](int /*rank*/, std::int64_t /*step*/, Stall /*where*/) {
      return random() % 4 == 0 ? ms(static_cast<std::int64_t>(random() % 40)) : 0;
    };
    const int ranks = 2 + static_cast<int>(seed % 3);
    EXPECT_TRUE(found("straggler", seed % 2 == 0 ? 12 : 200, {.ranks = ranks, .stall_ns = preempted}).empty())
        << seed;
  }
}

TEST(Straggler, MustLastIfTransfersVaryAsMuch) {
  const auto jitter = [](int /*rank*/, std::int64_t step, Summary& summary) {
    for (Scalar& scalar : summary.scalars) {
      if (scalar.kind == ScalarKind::CollectiveNs) scalar.value += static_cast<double>(ms(step % 3 * 15));
    }
  };
  const JobOptions options{.stall_ns = stall(1, Stall::Loader, ms(20)), .edit = jitter};
  EXPECT_TRUE(found("straggler", 60, options).empty());
  EXPECT_EQ(only("straggler", 150, options).rank, 1);
}

TEST(Straggler, ThatRecoveredCountsUnlessItWasBrief) {
  for (const std::int64_t until : {7, 19}) {
    const auto at_first = [&](int rank, std::int64_t step, Stall where) {
      return rank == 1 && where == Stall::Loader && step <= until ? ms(20) : 0;
    };
    EXPECT_EQ(found("straggler", 40, {.stall_ns = at_first}).size(), until == 19 ? 1U : 0U);
  }
}

TEST(Ranks, ThatAreMissingAreSaidToBeUnchecked) {
  const Diagnosis diagnosis = diagnose(*simulated_job(12, {.ranks = 3}, /*unrecorded_rank=*/2));
  for (const char* kind : {"straggler", "rank_divergence"}) {
    const auto entry = std::ranges::find(diagnosis.unchecked, kind, &Unchecked::kind);
    ASSERT_NE(entry, diagnosis.unchecked.end());
    EXPECT_EQ(entry->reason, "there is no recording of rank 2");
  }
}

TEST(Divergence, NamesTheParameterTheRankAndTheOnset) {
  for (const std::int64_t last_step : {317, 400}) {
    const auto changed = [&](int rank, std::int64_t step, int layer) {
      return rank == 2 && layer == 1 && step >= 317 && step <= last_step ? 1.001 : 1;
    };
    const Finding finding = only("rank_divergence", 400, {.ranks = 4, .gradient_factor = changed});
    EXPECT_EQ(finding.severity, Severity::Warning);
    EXPECT_EQ(finding.rank, 2);
    EXPECT_TRUE(finding.ranks.empty());
    EXPECT_EQ(finding.step, 317);
    EXPECT_EQ(finding.where, Paths{"layer1.weight"});
  }
}

TEST(Divergence, OfAParameterThatDdpLeavesOut) {
  const Finding finding =
      only("rank_divergence", 6,
           {.gradient_factor = [](int rank, std::int64_t /*step*/,
                                  int layer) { return layer == 3 ? 1.0 + rank : 1; },
            .is_averaged_by_ddp = [](std::int64_t /*step*/, int layer) { return layer != 3; }});
  EXPECT_EQ(finding.step, 0);
  EXPECT_EQ(finding.ranks, (std::vector{0, 1}));
  EXPECT_EQ(finding.where, Paths{"layer3.weight"});
}

TEST(Divergence, OfGradientsThatWereAveragedByHand) {
  const Finding finding =
      only("rank_divergence", 12,
           {.gradient_factor = [](int rank, std::int64_t step,
                                  int /*layer*/) { return step >= 5 ? 1.0 + rank : 1; },
            .is_averaged_by_ddp = [](std::int64_t /*step*/, int /*layer*/) { return false; }});
  EXPECT_EQ(finding.step, 5);
  EXPECT_EQ(finding.where.size(), 4U);
}

TEST(Divergence, IsNotOfIndependentModelsEvenIfOneGradientIgnoresTheData) {
  EXPECT_TRUE(found("rank_divergence", 12,
                    {.gradient_factor = [](int rank, std::int64_t /*step*/,
                                           int layer) { return layer == 3 ? 1 : 1.0 + rank; },
                     .is_averaged_by_ddp = [](std::int64_t /*step*/, int /*layer*/) { return false; }})
                  .empty());
}

TEST(Ranks, ShareOneFindingIfTheyAllHaveIt) {
  const auto dead = [](int /*rank*/, std::int64_t /*step*/, int layer) { return layer == 2 ? 0.0 : 1.0; };
  const Finding finding = only("no_gradient", 12, {.ranks = 256, .gradient_factor = dead});
  EXPECT_EQ(finding.rank, 0);
  EXPECT_EQ(finding.ranks.size(), 256U);
}

}  // namespace
}  // namespace stepscope
