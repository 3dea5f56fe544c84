// Building the lineage of a step of 50,000 operators, and a neighbourhood in it.
#include <benchmark/benchmark.h>

#include <vector>

#include "model/analysis/lineage/neighbourhood.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr std::size_t kOperators = 50'000;
constexpr StringId kAdd{1};
constexpr StringId kAddInPlace{2};
constexpr StringId kSelect{3};
constexpr SpecId kRow{1};
constexpr SpecId kMatrix{2};

enum class Shape : std::uint8_t { Chain, Nested, Slices };

class StepWriter {
 public:
  explicit StepWriter(Shape shape) {
    TensorUse last = fresh(kRow);
    const TensorUse matrix = fresh(kMatrix);
    for (std::int64_t row = 0; detail_.spans.size() < kOperators; ++row) {
      if (shape == Shape::Slices) {
        const TensorUse view{TensorId{++last_id_}, matrix.storage, row * 8, kRow};
        add(kSelect, {matrix}, view, 1);
        add(kAddInPlace, {view, last}, view, 1);
      } else {
        const TensorUse next = fresh(kRow);
        add(kAdd, {last, fresh(kRow)}, next, shape == Shape::Nested ? 4 : 1);
        last = next;
      }
    }
  }

  SnapshotPtr snapshot() const {
    Store store;
    const StreamId stream{1};
    store.add(stream,
              Definitions{.process = ProcessInfo{},
                          .strings = {{kAdd, "aten::add(Tensor self, Tensor other) -> Tensor"},
                                      {kAddInPlace, "aten::add_(Tensor(a!) self, Tensor o) -> Tensor(a!)"},
                                      {kSelect, "aten::select(Tensor(a) self) -> Tensor(a)"}},
                          .specs = {{kRow, "f32", "cpu", "strided", true, {8}, {1}},
                                    {kMatrix, "f32", "cpu", "strided", true, {kOperators, 8}, {8, 1}}}});
    store.add(stream, detail_);
    store.add(stream, Summary{.until_ns = now_ns_ + 2,
                              .ended = true,
                              .marks = {{1, MarkKind::DetailOn},
                                        {2, MarkKind::ForwardBegin},
                                        {now_ns_, MarkKind::ForwardEnd},
                                        {now_ns_ + 1, MarkKind::UserStep},
                                        {now_ns_ + 2, MarkKind::Stopped}}});
    return store.snapshot();
  }

 private:
  TensorUse fresh(SpecId spec) {
    ++last_id_;
    return {.tensor = TensorId{last_id_},
            .storage = StorageId{last_id_},
            .spec = spec,
            .allocation = AllocationId{last_id_}};
  }

  void add(StringId name, std::vector<TensorUse> inputs, const TensorUse& output, std::uint16_t levels) {
    inputs.back().position = inputs.size() - 1;
    for (std::uint16_t depth = 0; depth < levels; ++depth) {
      detail_.spans.push_back({.id = SpanId{detail_.spans.size() + 1},
                               .begin_ns = now_ns_ + depth,
                               .end_ns = now_ns_ + 90 - depth,
                               .depth = depth,
                               .name = name,
                               .schema = name,
                               .input_count = static_cast<std::uint32_t>(inputs.size()),
                               .output_count = 1});
      detail_.tensors.insert(detail_.tensors.end(), inputs.begin(), inputs.end());
      detail_.tensors.push_back(output);
    }
    if (name == kAdd) {
      detail_.allocations.push_back({now_ns_ + 10, output.allocation, 32, detail_.spans.back().id});
      detail_.allocations.push_back({now_ns_ + 95, inputs.front().allocation, 32, {}, AllocationKind::Freed});
    }
    now_ns_ += 100;
  }

  Detail detail_;
  std::int64_t now_ns_ = 100;
  std::uint64_t last_id_ = 0;
};

void lineage_of_50000_operators(benchmark::State& state, Shape shape) {
  const SnapshotPtr snapshot = StepWriter(shape).snapshot();
  while (state.KeepRunning()) {
    const LineageGraphPtr graph = build_lineage(*snapshot->processes.front(), 0);
    state.counters["nodes"] = static_cast<double>(graph->nodes().size());
  }
}
BENCHMARK_CAPTURE(lineage_of_50000_operators, all_outermost, Shape::Chain)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(lineage_of_50000_operators, nested, Shape::Nested)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(lineage_of_50000_operators, slices, Shape::Slices)->Unit(benchmark::kMillisecond);

void neighbourhood_of_200_nodes(benchmark::State& state) {
  const SnapshotPtr snapshot = StepWriter(Shape::Chain).snapshot();
  const LineageGraphPtr graph = build_lineage(*snapshot->processes.front(), 0);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(neighbourhood(*graph, graph->nodes().size() / 2, {kAnyDepth, kAnyDepth, 200}));
  }
}
BENCHMARK(neighbourhood_of_200_nodes)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace stepscope
