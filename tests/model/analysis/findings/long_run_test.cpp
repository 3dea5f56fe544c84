// Findings and the report on runs that are mostly compacted.
#include "tests/support/long_run.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "model/analysis/findings/diagnose.h"
#include "model/analysis/report.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSteps = 14'000;
constexpr std::int64_t kOnset = 3001;

SnapshotPtr compacted_run(const LongRun::Edit& edit) {
  Store store;
  store.set_history_budget(std::size_t{400} << 10);
  LongRun(4, edit).add_steps(store, kSteps);
  EXPECT_GT(store.snapshot()->processes.front()->history.steps.compacted_count(), kSteps * 9 / 10);
  return store.snapshot();
}

Finding only_finding(const LongRun::Edit& edit) {
  const std::vector<Finding> findings = diagnose(*compacted_run(edit)).findings;
  EXPECT_EQ(findings.size(), 1);
  return findings.empty() ? Finding() : findings.front();
}

void scale(MadeStep& step, double factor) {
  for (GradientRow& row : step.gradients) row.statistics.sum_squares *= factor * factor;
}

TEST(CompactedFindings, AHealthyRunHasNoneAndSaysWhatItCannotSee) {
  const Diagnosis diagnosis = diagnose(*compacted_run({}));
  EXPECT_TRUE(diagnosis.findings.empty());
  EXPECT_TRUE(std::ranges::any_of(diagnosis.unchecked, [](const Unchecked& each) {
    return each.reason.find("compacted") != std::string::npos;
  }));
}

TEST(CompactedFindings, AGentleRiseIsNoLeapAcrossAGap) {
  const SnapshotPtr snapshot = compacted_run([](MadeStep& step) {
    const double factor = std::pow(300, static_cast<double>(step.number) / kSteps);
    scale(step, factor);
    step.loss *= factor;
  });
  EXPECT_TRUE(diagnose(*snapshot).findings.empty());
}

TEST(CompactedFindings, AnOldExplosionKeepsItsOnset) {
  const Finding finding = only_finding([](MadeStep& step) {
    if (step.number < kOnset || step.number >= kOnset + 12) return;
    const double factor = std::pow(4, static_cast<double>(step.number - kOnset + 1));
    scale(step, factor);
    step.loss *= factor;
  });
  EXPECT_EQ(finding.kind, "exploding");
  EXPECT_EQ(finding.step, kOnset);
}

TEST(CompactedFindings, AnOldNanIsAWarningIfItPassedAndOneErrorIfItLasts) {
  for (const std::int64_t end : {kOnset + 1, kOnset + 2000, kSteps}) {
    const Finding finding = only_finding([&](MadeStep& step) {
      if (step.number >= kOnset && step.number < end) step.loss = std::nan("");
    });
    EXPECT_EQ(finding.step, kOnset);
    EXPECT_EQ(finding.severity, end == kSteps ? Severity::Error : Severity::Warning);
    EXPECT_EQ(finding.message.find("Step " + std::to_string(end) + " was finite again") != std::string::npos,
              end < kSteps);
    if (end == kOnset + 1) continue;
    ASSERT_EQ(finding.symptoms.size(), 1);
    EXPECT_EQ(finding.symptoms[0].evidence.at(0).value, end - kOnset);
  }
}

TEST(CompactedFindings, EndlessSkipsKeepTheirOnset) {
  const Finding finding = only_finding([](MadeStep& step) {
    step.skipped = step.number >= kOnset;
    step.gradients[0].statistics.infinities = step.skipped ? 1 : 0;
  });
  EXPECT_EQ(finding.step, kOnset);
}

TEST(CompactedFindings, AGradientThatWentMissingKeepsItsOnsetAndItsCount) {
  const Finding finding = only_finding([](MadeStep& step) {
    if (step.number >= kOnset) step.gradients[1] = {ParameterId{2}, GradientState::None};
  });
  EXPECT_EQ(finding.kind, "no_gradient");
  EXPECT_EQ(finding.step, kOnset);
  EXPECT_EQ(finding.evidence.at(0).value, kSteps - kOnset);
}

TEST(CompactedFindings, AGradientThatComesOnlyInCompactedStepsIsNotMissing) {
  const SnapshotPtr snapshot = compacted_run([](MadeStep& step) {
    if (step.number % 1000 != 500) step.gradients[1] = {ParameterId{2}, GradientState::None};
  });
  EXPECT_TRUE(diagnose(*snapshot).findings.empty());
}

TEST(CompactedFindings, StaleGradientsKeepTheirOnset) {
  const Finding finding =
      only_finding([](MadeStep& step) { step.gradients[0].carried_over = step.number >= kOnset; });
  EXPECT_EQ(finding.kind, "stale_gradient");
  EXPECT_EQ(finding.step, kOnset);
}

TEST(CompactedFindings, ALeakAndAWaitForDataReachBackThroughBuckets) {
  const Finding leak = only_finding([](MadeStep& step) {
    step.live_bytes += 1e5 * static_cast<double>(std::max<std::int64_t>(0, step.number - kOnset));
  });
  const Finding wait = only_finding([](MadeStep& step) { step.data_ns *= step.number >= kOnset ? 2000 : 1; });
  EXPECT_EQ(leak.kind, "memory_growth");
  EXPECT_EQ(wait.kind, "input_bound");
  for (const Finding& finding : {leak, wait}) {
    EXPECT_NEAR(static_cast<double>(finding.step.value_or(0)), kOnset, 512);
    EXPECT_NE(finding.message.find("known only roughly"), std::string::npos);
  }
}

TEST(CompactedReport, EveryStepIsExactOrInARangeAndExtremesHaveTheirSteps) {
  const SnapshotPtr snapshot = compacted_run([](MadeStep& step) {
    if (step.number == kOnset) step.gradients[2].statistics.sum_squares = 49;
  });
  const auto process = nlohmann::json::parse(report_json(*snapshot))["processes"][0];
  const auto& parameter = process["parameters"][2];
  EXPECT_EQ(process["steps"], kSteps);
  std::vector<int> mentions(kSteps);
  for (const auto& [step, norm] : parameter["gradient_norms"].items()) ++mentions.at(std::stoul(step));
  for (const auto& range : process["compacted_steps"]) {
    for (std::int64_t step = range[0]; step <= range[1]; ++step) ++mentions.at(step);
  }
  EXPECT_EQ(std::ranges::count(mentions, 1), kSteps);
  EXPECT_EQ(process["step_history"].size(), parameter["gradient_norms"].size());
  EXPECT_EQ(process["step_history"].back()["step"], kSteps - 1);
  EXPECT_EQ(process["compacted_history"].back()["last_step"], process["compacted_steps"].back()[1]);
  const auto& norm = parameter["gradient_norms_compacted"][0]["norm"];
  EXPECT_EQ(norm["maximum"], 7);
  EXPECT_EQ(norm["maximum_step"], kOnset);

  const std::string text = report_text(*snapshot);
  for (const char* part : {"14,000 finished", "only their extremes are kept", "(step 3001)"})
    EXPECT_NE(text.find(part), std::string::npos) << part << " in\n" << text;
}

}  // namespace
}  // namespace stepscope
