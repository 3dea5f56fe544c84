// How fast the store takes spans, with a snapshot after every frame, and what drawing a lane costs.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>

#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSpans = 1'000'000;
constexpr std::int64_t kSpanNs = 1000;

// Operators nested four deep, with 60 names and three tensors each.
std::vector<Detail> make_frames(std::int64_t spans_per_frame) {
  std::vector<Detail> frames(kSpans / spans_per_frame);
  for (std::int64_t i = 0; i < kSpans; ++i) {
    Detail& frame = frames[i / spans_per_frame];
    const std::int64_t outer_ns = i / 4 * kSpanNs;
    const auto depth = static_cast<std::uint16_t>(3 - (i % 4));
    frame.spans.push_back({.id = static_cast<SpanId>(i + 1),
                           .begin_ns = outer_ns + depth,
                           .end_ns = outer_ns + kSpanNs - 1 - depth,
                           .depth = depth,
                           .name = static_cast<StringId>(i * 7 % 60),
                           .input_count = 2,
                           .output_count = 1});
    frame.tensors.resize(frame.tensors.size() + 3);
  }
  return frames;
}

void store_ingest(benchmark::State& state) {
  std::vector<Detail> frames = make_frames(state.range(0));
  if (state.range(1) != 0) std::ranges::shuffle(frames, std::mt19937(1));
  while (state.KeepRunning()) {
    Store store;
    for (const Detail& frame : frames) {
      store.add(StreamId{1}, frame);
      benchmark::DoNotOptimize(store.snapshot());
    }
  }
  state.SetItemsProcessed(state.iterations() * kSpans);
}
BENCHMARK(store_ingest)
    ->ArgNames({"spans_per_frame", "shuffled"})
    ->ArgsProduct({{100, 10'000}, {0, 1}})
    ->Unit(benchmark::kMillisecond);

void lane_query_2000_pixels(benchmark::State& state) {
  Store store;
  for (Detail& frame : make_frames(10'000)) store.add(StreamId{1}, std::move(frame));
  const Process& process = *store.snapshot()->processes[0];
  const TimeRange range{0, process.time.end_ns / state.range(0)};
  std::vector<LaneCell> cells;
  while (state.KeepRunning()) {
    cells.clear();
    benchmark::DoNotOptimize(process.lanes.begin()->second.query(range, range.duration_ns() / 2000, cells));
  }
}
BENCHMARK(lane_query_2000_pixels)->ArgName("zoom")->Arg(1)->Arg(10)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace stepscope
