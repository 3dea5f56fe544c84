#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>
#include <set>

#include "model/analysis/lineage/life.h"
#include "model/analysis/lineage/lookup.h"
#include "model/analysis/lineage/neighbourhood.h"
#include "model/analysis/lineage/region.h"
#include "model/analysis/lineage/schema.h"
#include "model/format/error.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

// A letter for each argument: Read, Update, Overwrite or Ignore. `given` has the positions that hold a
// tensor.
std::string accesses(std::string_view text, std::uint32_t true_arguments = 0, std::uint32_t given = 0) {
  const OperatorSchema schema = parse_schema(text);
  std::vector<TensorUse> inputs;
  inputs.reserve(schema.arguments.size());
  for (std::size_t i = 0; i < schema.arguments.size(); ++i) {
    inputs.push_back({.spec = SpecId{(given >> i) & 1U}, .position = static_cast<std::uint16_t>(i)});
  }
  const SpanView call{.span = {.true_arguments = true_arguments}, .inputs = inputs};
  std::string letters;
  for (const TensorUse& input : inputs) letters += "RUOI"[raw(schema.access(call, input))];
  return letters;
}

TEST(Schema, ReadsAnnotations) {
  EXPECT_EQ(accesses("aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)"),
            "URR");
  EXPECT_EQ(accesses("aten::split.Tensor(Tensor(a -> *) self, SymInt size, int dim=0) -> Tensor(a)[]"),
            "RRR");
  EXPECT_EQ(accesses("aten::_foreach_add_.List(Tensor(a!)[] self, Tensor[] other) -> ()"), "UR");
  EXPECT_EQ(accesses(R"(my::op(int[2] s=[1, 1], str t="a,!)\"", *, Tensor(a!)? state=None) -> ())"), "RRU");
  constexpr std::string_view kSort =
      "aten::sort.values(Tensor self, *, Tensor(a!) values, Tensor(b!) indices) -> (Tensor(a!) v, Tensor i)";
  EXPECT_EQ(accesses(kSort), "ROO");
  EXPECT_EQ(parse_schema(kSort).written_results, (std::vector{true, false}));
  EXPECT_EQ(parse_schema(kSort).name, "aten::sort");
}

TEST(Schema, CorrectsMisleadingAnnotations) {
  constexpr std::string_view kNorm =
      "aten::batch_norm(Tensor input, Tensor? running_mean, Tensor? running_var, bool training, bool cudnn)";
  EXPECT_EQ(accesses(kNorm, 0b01000), "RUURR");
  EXPECT_EQ(accesses(kNorm, 0b10000), "RRRRR");
  constexpr std::string_view kFused =
      "aten::_fused_sgd_(Tensor(a!)[] self, Tensor(b!)[] grads, *, Tensor? grad_scale=None) -> ()";
  EXPECT_EQ(accesses(kFused, 0, 0b011), "URR");
  EXPECT_EQ(accesses(kFused, 0, 0b111), "UUR");
  EXPECT_EQ(accesses("aten::set_.source_Tensor(Tensor(a!) self, Tensor source) -> Tensor(a!)"), "IR");
  EXPECT_EQ(accesses("aten::t_(Tensor(a!) self) -> Tensor(a!)"), "R");
  EXPECT_EQ(accesses("aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)"), "OR");
  EXPECT_EQ(accesses("c10d::allreduce_(Tensor[] tensors, int timeout=-1) -> Tensor[]"), "UR");
  EXPECT_EQ(accesses("c10d::_allgather_base_(Tensor output_tensor, Tensor input_tensor) -> Tensor"), "OR");
}

TEST(Schema, CutTextWritesNothing) {
  constexpr std::string_view kText = R"(aten::f_(Tensor(a!) self, str mode="\"", int[] s=[1]) -> Tensor(a!))";
  for (std::size_t size = 0; size <= kText.size(); ++size) {
    EXPECT_EQ(accesses(kText.substr(0, size)), size > kText.find(") ->") ? "URR" : "") << size;
  }
}

struct RandomTensor {
  explicit RandomTensor(std::mt19937& random) : offset(random() % 24U) {
    const std::int64_t width = std::int64_t{1} << (random() % 3);
    spec.dtype = "i" + std::to_string(8 * width);
    for (std::int64_t byte = 0; byte < width; ++byte) bytes.insert((offset * width) + byte);
    for (auto axes = random() % 4; axes > 0; --axes) {
      spec.sizes.push_back(random() % 20 == 0 ? 0 : 1 + (random() % 4));
      spec.strides.push_back(random() % 13);
      std::set<std::int64_t> repeated;
      for (std::int64_t i = 0; i < spec.sizes.back(); ++i) {
        for (const std::int64_t byte : bytes) repeated.insert(byte + (i * spec.strides.back() * width));
      }
      bytes = repeated;
    }
  }
  std::int64_t offset;
  TensorSpec spec;
  std::set<std::int64_t> bytes;
};

TEST(Region, AgreesWithBruteForce) {
  std::mt19937 random(1);
  int interleaved = 0;
  for (int i = 0; i < 20'000; ++i) {
    const RandomTensor a(random);
    const RandomTensor b(random);
    const Footprint shape_a(&a.spec);
    const Footprint shape_b(&b.spec);
    const Region left(shape_a, a.offset);
    const Region right(shape_b, b.offset);
    const bool shared =
        std::ranges::any_of(a.bytes, [&](std::int64_t byte) { return b.bytes.contains(byte); });
    ASSERT_EQ(overlap(left, right), shared) << i;
    ASSERT_TRUE(!covers(left, right) || std::ranges::includes(a.bytes, b.bytes)) << i;
    ASSERT_TRUE(covers(left, left));
    interleaved += static_cast<int>(!shared && left.begin < right.end && right.begin < left.end);
  }
  EXPECT_GT(interleaved, 1000);
}

TEST(Region, TellsApartTheColumnsOfALargeTensor) {
  const TensorSpec third{.dtype = "bf16", .sizes = {512, 4096, 1024}, .strides = {4096 * 3072, 3072, 1}};
  const Footprint shape(&third);
  EXPECT_FALSE(overlap({shape, 0}, {shape, 1024}));
  EXPECT_TRUE(overlap({shape, 0}, {shape, 2049}));
}

TEST(Region, AnImpossibleSpecIsTheWholeStorage) {
  constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();
  const TensorSpec scalar{.dtype = "f32"};
  const Footprint small(&scalar);
  for (const std::int64_t value : {kHuge, -kHuge - 1, std::int64_t{-1}}) {
    const TensorSpec spec{.dtype = "f32", .sizes = {value, 3}, .strides = {2, value}};
    const Footprint shape(&spec);
    EXPECT_TRUE(overlap({shape, value}, {small, 12345}));
  }
}

class Lineage : public testing::Test {
 public:
  NodeIndex node(std::string_view text) const {
    return find_node(*graph, parse_tensor_query(process, text)).value();
  }

  SnapshotPtr snapshot = synthetic_snapshot();
  const Process& process = *snapshot->processes.front();
  LineageGraphPtr graph = build_lineage(process, 2);
};

TEST_F(Lineage, NeedsAFinishedDetailedStepAndCanBeStopped) {
  EXPECT_EQ(build_lineage(process, 12), nullptr);
  EXPECT_TRUE(build_lineage(process, 7)->nodes().empty());
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(build_lineage(process, 2, stop.get_token()), nullptr);
}

TEST_F(Lineage, EverySpanInsideAnOperatorLeadsToIt) {
  int inner = 0;
  for (const auto& [key, lane] : process.lanes) {
    lane.for_each(process.history.steps[2].time, [&](const SpanView& view) {
      const auto found = graph->operator_of(process, view.span.ref());
      if (view.span.kind == SpanKind::Range) return true;
      EXPECT_EQ(found.has_value(), key.track == Track::Operators) << process.span_name(view.span);
      inner += static_cast<int>(found && graph->node(*found).span.id != view.span.id);
      return true;
    });
  }
  EXPECT_GT(inner, 0);
}

TEST_F(Lineage, NeighbourhoodsKeepTheNearestAndCountWhatIsHidden) {
  for (NodeIndex centre = 0; centre < graph->nodes().size(); ++centre) {
    const Neighbourhood whole = neighbourhood(*graph, centre, {kAnyDepth, kAnyDepth, 100'000});
    const Neighbourhood part = neighbourhood(*graph, centre, {kAnyDepth, kAnyDepth, 5});
    ASSERT_EQ(part.nodes.size(), std::min<std::size_t>(5, whole.nodes.size()));
    EXPECT_EQ(part.capped, whole.nodes.size() > 5);
    EXPECT_EQ(part.nodes.front().node, centre);
    for (std::size_t i = 0; i < part.nodes.size(); ++i) {
      const auto [index, upstream, downstream] = part.nodes[i];
      EXPECT_EQ(index, whole.nodes[i].node);
      EXPECT_EQ(upstream + std::ranges::count(part.edges, index, &LineageEdge::to),
                std::ssize(graph->edges_into(index)));
      EXPECT_EQ(downstream + std::ranges::count(part.edges, index, &LineageEdge::from),
                std::ssize(graph->edges_out_of(index)));
    }
    EXPECT_EQ(neighbourhood(*graph, centre, {0, 0}).nodes.size(), 1U);
  }
}

TEST_F(Lineage, ResolvesWhatAUserTypes) {
  const NodeIndex weight = node("embed.weight");
  const std::string id = std::to_string(raw(graph->node(weight).use.tensor));
  for (const std::string& text : {id, " #" + id, graph->label(weight), std::string("TinyNet:head.weight")}) {
    EXPECT_EQ(node(text), weight) << text;
  }
  EXPECT_EQ(graph->node(node("#" + id + " v0")).version, 0U);
  EXPECT_EQ(graph->role_text(node("head.weight.grad")), "embed.weight.grad");
  EXPECT_EQ(graph->role_text(node("head.weight.exp_avg")), "embed.weight.exp_avg");
  for (const char* text : {"", " ", "#", "#0", " v1", ".", ".grad", "head", "head.weight.", "#1 v", "\xff"}) {
    EXPECT_THROW(parse_tensor_query(process, text), Error) << text;
  }
  const TensorQuery unused = parse_tensor_query(process, "unused.weight.grad");
  EXPECT_FALSE(find_node(*graph, unused));
  EXPECT_TRUE(absence_text(process, *graph, unused).starts_with("unused.weight.grad is None"));
}

TEST_F(Lineage, AMemoMissesNoEventHoweverLateItComes) {
  const NodeIndex weight = node("embed.weight");
  const auto is_freed = [&](const Process& run, LifeMemo& memo, const std::stop_token& stop = {}) {
    return std::ranges::count(tensor_life(run, *graph, weight, stop, &memo).events, LifeEventKind::Freed,
                              &LifeEvent::kind) == 1;
  };
  Process later = process;
  later.allocations.insert({{.time_ns = process.history.steps[3].time.begin_ns,
                             .id = graph->node(weight).use.allocation,
                             .kind = AllocationKind::Freed}});
  std::stop_source stop;
  stop.request_stop();
  LifeMemo memo;
  EXPECT_FALSE(is_freed(process, memo));
  EXPECT_FALSE(memo.searches.empty());
  EXPECT_FALSE(is_freed(later, memo, stop.get_token()));
  EXPECT_TRUE(is_freed(later, memo));
  EXPECT_TRUE(is_freed(later, memo, stop.get_token()));  // Without a search.
  EXPECT_FALSE(is_freed(process, memo));
}

TEST_F(Lineage, FindsTheNearestStepWithATensor) {
  const TensorId weight = graph->node(node("embed.weight")).use.tensor;
  EXPECT_EQ(step_with_tensor(process, weight, 7), 5);
  EXPECT_EQ(step_with_tensor(process, weight, 99), 10);
  EXPECT_EQ(step_with_tensor(process, TensorId{999'999'999}, 0), std::nullopt);
}

}  // namespace
}  // namespace stepscope
