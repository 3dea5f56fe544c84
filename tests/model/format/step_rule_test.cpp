#include "model/format/step_rule.h"

#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "model/format/names.h"

namespace stepscope {
namespace {

// Takes marks as words and returns them with "|" after each one at whose time a step ends.
// A digit after a word is its subject; "step" is an optimizer's begin and end.
std::string with_step_ends(const std::string& script) {
  const std::map<std::string, std::vector<MarkKind>> kinds = {
      {"new", {MarkKind::OptimizerCreated}},
      {"delete", {MarkKind::OptimizerDestroyed}},
      {"forward", {MarkKind::ForwardBegin, MarkKind::ForwardEnd}},
      {"backward", {MarkKind::BackwardBegin, MarkKind::BackwardEnd}},
      {"step", {MarkKind::OptimizerBegin, MarkKind::OptimizerEnd}},
      {"descend", {MarkKind::BackwardBegin}},
      {"arrive", {MarkKind::BackwardEnd}},
      {"enter", {MarkKind::OptimizerBegin}},
      {"leave", {MarkKind::OptimizerEnd}},
      {"skip", {MarkKind::OptimizerSkipped}},
      {"written", {MarkKind::WeightsWritten}},
      {"cleared", {MarkKind::GradientsCleared}},
      {"user", {MarkKind::UserStep}},
      {"stop", {MarkKind::Stopped}}};
  StepRule rule;
  std::vector<std::string> words;
  std::istringstream input(script);
  for (std::string word; input >> word;) {
    if (word == "|") continue;
    words.push_back(word);
    const std::size_t digit_at = word.find_first_of("123");
    const std::uint32_t subject = digit_at == std::string::npos ? 0 : word[digit_at] - '0';
    for (const MarkKind kind : kinds.at(word.substr(0, digit_at))) {
      if (const auto end = rule.observe({std::ssize(words) - 1, kind, subject}))
        words.at(end->time_ns) += " |";
    }
  }
  std::string result;
  for (const std::string& word : words) result += (result.empty() ? "" : " ") + word;
  return result;
}

void expect_steps(const std::string& script) { EXPECT_EQ(with_step_ends(script), script); }

TEST(StepRule, EndsWhenTheOptimizerHasStepped) {
  expect_steps("new1 forward backward step1 | cleared forward backward step1 | forward stop");
}

TEST(StepRule, AccumulatedBackwardPassesAreOneStep) {
  expect_steps("new1 forward backward forward backward step1 | forward backward cleared backward step1 |");
}

TEST(StepRule, WaitsForEveryOptimizerInUse) {
  expect_steps("new1 new2 backward step1 cleared backward step2 | backward step1 backward step2 |");
}

TEST(StepRule, StopsWaitingForAnOptimizerThatMissesItsTurn) {
  expect_steps("new1 new2 backward step1 | backward step1 | backward step1 |");
  expect_steps("new1 new2 delete2 backward step1 | backward step1 |");
}

TEST(StepRule, ASkippedStepCounts) {
  expect_steps("new1 backward skip1 | backward step1 | backward enter1 skip1 leave1 |");
  expect_steps("new1 new2 backward skip1 | backward skip1 | backward step1 |");
}

TEST(StepRule, AClosureDoesNotEndTheStep) {
  expect_steps("new1 enter1 cleared forward backward written cleared forward backward leave1 |");
}

TEST(StepRule, WithoutAnOptimizerAnUpdateEndsTheStep) {
  expect_steps(
      "cleared forward backward written | cleared forward backward cleared | forward backward | stop");
  expect_steps("forward backward | forward written1 backward | stop");
  expect_steps("forward forward stop");
}

TEST(StepRule, AnOptimizerSteppedUnseenOnlyIfWeightsWereWrittenAndGradientsCleared) {
  expect_steps(
      "new1 backward written | cleared forward backward written | forward cleared1 backward written | stop");
  expect_steps("new1 backward written forward backward written forward backward step1 |");
}

TEST(StepRule, AnOptimizerThatStepsInAHookEndsTheStepWithTheBackwardPass) {
  expect_steps("new1 new2 descend step1 step2 arrive | descend step1 step2 arrive |");
}

TEST(StepRule, TheOnlyStepEndsThoughAnOptimizerWasNeverUsed) {
  expect_steps("new1 new2 backward step1 | stop");
}

TEST(StepRule, TheUsersStepsOverrideTheRule) {
  StepRule rule;
  rule.observe({1, MarkKind::OptimizerBegin, 1});
  EXPECT_FALSE(rule.observe({2, MarkKind::OptimizerEnd, 1}).value().replaces_inferred);
  EXPECT_TRUE(rule.observe({3, MarkKind::UserStep}).value().replaces_inferred);
  EXPECT_FALSE(rule.observe({4, MarkKind::UserStep}).value().replaces_inferred);
  expect_steps("new1 user | backward step1 backward step1 user | backward stop");
}

TEST(Names, TypeKeywordsOfMsvcAreRemoved) {
  EXPECT_EQ(canonical_operator_name("struct torch::autograd::AccumulateGrad"), kAccumulateGradName);
  EXPECT_EQ(
      canonical_operator_name(std::string(kBackwardWrapperPrefix) + "struct torch::autograd::AccumulateGrad"),
      std::string(kBackwardWrapperPrefix) + std::string(kAccumulateGradName));
  EXPECT_EQ(canonical_operator_name("struct torch::autograd::CppNode<class A,struct b::C>"),
            "torch::autograd::CppNode<A,b::C>");
}

TEST(Names, OtherNamesAreLeftAlone) {
  for (const char* name : {"", "aten::add", "class weights", "my struct a::b", "struct "}) {
    EXPECT_EQ(canonical_operator_name(name), name);
  }
}

}  // namespace
}  // namespace stepscope
