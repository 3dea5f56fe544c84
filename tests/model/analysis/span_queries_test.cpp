#include "model/analysis/span_queries.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "model/analysis/units.h"
#include "model/format/names.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

class SpanQueries : public testing::Test {
 protected:
  const Process& process() const { return *snapshot_->processes[0]; }
  TimeRange step(std::size_t number) const { return process().history.steps[number].time; }

  std::optional<SpanView> find(std::string_view text, std::int64_t from_ns,
                               SearchDirection direction = SearchDirection::Forward) const {
    return find_next(process(), SpanMatcher(process().catalog, text), from_ns, direction);
  }

  // "inputs -> outputs xcount" for each shape of that operator in step 1.
  std::vector<std::string> shapes(std::string_view name, ModuleId within = ModuleId::None) const {
    std::vector<std::string> rows;
    for (const ShapeTotal& row : totals_by_shape(process(), step(1), within)) {
      if (process().catalog.text(row.name) != name) continue;
      rows.push_back(row.inputs + " -> " + row.outputs.at(0) + " x" + std::to_string(row.total.count));
    }
    return rows;
  }

 private:
  SnapshotPtr snapshot_ = synthetic_snapshot();
};

TEST_F(SpanQueries, TotalsCountWhatBeginsInTheRange) {
  EXPECT_EQ(totals_in(process(), kAllTime).spans, process().totals.spans);
  EXPECT_EQ(totals_in(process(), step(1)).spans * 7, process().totals.spans);
  EXPECT_EQ(totals_in(process(), step(1)).modules.at(module_named(process(), "head")).calls, 1U);
  EXPECT_EQ(totals_in(process(), step(7)).spans, 0U);
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(totals_in(process(), kAllTime, stop.get_token()).spans, 0U);
}

TEST_F(SpanQueries, ShapesSplitAnOperatorAndAModuleIncludesItsSubmodules) {
  const std::string block = "f32[16, 32], f32[32, 32], f32[32] -> f32[16, 32]";
  EXPECT_EQ(shapes("aten::linear"),
            (std::vector<std::string>{"f32[16, 32], f32[100, 32] -> f32[16, 100] x1", block + " x2"}));
  EXPECT_EQ(shapes("aten::linear", module_named(process(), "blocks.1")), std::vector{block + " x1"});
}

TEST_F(SpanQueries, ListsAreBracketed) {
  const SpecId vector = process().catalog.parameter(parameter_named(process(), "blocks.0.linear.bias"))->spec;
  const auto member = [&](std::uint16_t position) {
    return TensorUse{.spec = vector, .position = position, .flags = TensorUse::kInList};
  };
  const std::vector<TensorUse> tensors{{.spec = vector}, member(1), member(1), member(2), {.position = 3}};
  EXPECT_EQ(tensor_list_text(process().catalog, tensors), "f32[32], [f32[32], f32[32]], [f32[32]], None");
}

TEST_F(SpanQueries, BackwardNodesComeInOrderAndLinkBothWays) {
  const std::vector<SpanView> nodes = backward_nodes_in(process(), step(2));
  ASSERT_EQ(nodes.size(), 14U);
  EXPECT_EQ(autograd_line(process().catalog, nodes[0]),
            "Executing: VarMeanBackward0 with grad_outputs: [None,f32[]]");
  EXPECT_EQ(process().span_name(process().find_span(nodes[1].span.forward)->span), "aten::mm");

  const std::vector<SpanView> created =
      backward_nodes_of(process(), find("aten::linear", step(2).begin_ns)->span);
  ASSERT_EQ(created.size(), 1U);
  EXPECT_EQ(process().span_name(created[0].span), "AddmmBackward0");
  EXPECT_EQ(created[0].span.module, module_named(process(), "blocks.0.linear"));
}

TEST_F(SpanQueries, FindsAParametersAccumulation) {
  const ParameterId tied = parameter_named(process(), "embed.weight");
  const std::optional<SpanView> node = accumulation_of(process(), tied, 3);
  ASSERT_TRUE(node);
  EXPECT_EQ(process().span_name(node->span), kAccumulateGradName);
  EXPECT_EQ(process().history.step_at(node->span.begin_ns), 3);
  for (const std::int64_t without : {-1, 7, 99}) EXPECT_FALSE(accumulation_of(process(), tied, without));
}

TEST_F(SpanQueries, SearchIgnoresCaseAndWrapsAround) {
  const auto step_of = [&](const std::optional<SpanView>& view) {
    return process().history.step_at(view.value().span.begin_ns);
  };
  const std::int64_t first_ns = find("VAR_MEAN", 0).value().span.begin_ns;
  EXPECT_EQ(step_of(find("var_mean", first_ns)), 1);
  EXPECT_EQ(step_of(find("var_mean", first_ns, SearchDirection::Backward)), 10);
  EXPECT_EQ(step_of(find("var_mean", step(8).begin_ns, SearchDirection::Backward)), 5);
  EXPECT_EQ(step_of(find("var_mean", INT64_MAX)), 0);
  EXPECT_EQ(find("Blocks.1.n", 0).value().span.module, module_named(process(), "blocks.1.norm"));
  EXPECT_FALSE(find("no such name", 0));
}

TEST(TimeOrder, VisitsEverySpanOfEveryRankOnce) {
  const SnapshotPtr snapshot = synthetic_snapshot(40, {.ranks = 2, .detailed_steps = 40});
  std::vector<std::int64_t> begins;
  for_each_in_time_order(*snapshot,
                         [&](const Process&, const SpanView& view) { begins.push_back(view.span.begin_ns); });
  EXPECT_EQ(begins.size(), 2 * snapshot->processes[0]->totals.spans);
  EXPECT_TRUE(std::ranges::is_sorted(begins));
}

TEST(Units, RoundingMovesToTheNextUnit) {
  const std::map<std::int64_t, std::string> durations{{0, "0 ns"},
                                                      {412, "412 ns"},
                                                      {-1500, "-1.50 µs"},
                                                      {9'996, "10.0 µs"},
                                                      {999'700, "1.00 ms"},
                                                      {3'700'000, "3.70 ms"},
                                                      {59'990'000'000, "1 min 0 s"},
                                                      {125'000'000'000, "2 min 5 s"},
                                                      {3'599'900'000'000, "1 h 0 min"}};
  for (const auto& [ns, text] : durations) EXPECT_EQ(duration_text(ns), text);
  const std::map<std::uint64_t, std::string> sizes{
      {1023, "1023 B"}, {90'112, "88.0 KiB"}, {1'048'575, "1.00 MiB"}, {UINT64_MAX, "16.0 EiB"}};
  for (const auto& [bytes, text] : sizes) EXPECT_EQ(bytes_text(bytes), text);
  EXPECT_EQ(count_text(999), "999");
  EXPECT_EQ(count_text(11'689'512), "11,689,512");
  const std::vector<std::pair<double, std::string>> values{
      {0.73124, "0.7312"}, {3e-11, "3.000e-11"}, {0, "0"},
      {1234.4, "1234"},    {NAN, "NaN"},         {-INFINITY, "-Inf"}};
  for (const auto& [value, text] : values) EXPECT_EQ(value_text(value), text);
}

}  // namespace
}  // namespace stepscope
