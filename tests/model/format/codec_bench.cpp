// Detail frames beside zstd on the records as they lie in memory, the simplest format that would work.
#include <benchmark/benchmark.h>

#include "model/format/stream_encoder.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

class DetailCollector final : public RecordSink {
 public:
  void add(StreamId /*stream*/, Definitions /*definitions*/) override {}
  void add(StreamId /*stream*/, Summary /*summary*/) override {}
  void add(StreamId /*stream*/, Detail detail) override { last = std::move(detail); }
  void add(Repair /*repair*/) override {}

  Detail last;
};

// One step of a model deep enough to fill a batch.
Detail one_batch() {
  DetailCollector collector;
  SyntheticRun({.blocks = 250}).add_steps(collector, 2);
  return collector.last;
}

void report(benchmark::State& state, const Detail& detail, std::size_t stored_bytes) {
  const auto spans = static_cast<double>(detail.spans.size());
  state.counters["time_a_span"] = {
      spans, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
  state.counters["bytes_a_span"] = static_cast<double>(stored_bytes) / spans;
}

void encode_columns(benchmark::State& state) {
  const Detail detail = one_batch();
  StreamEncoder encoder(StreamId{1});
  std::size_t stored_bytes = 0;
  for ([[maybe_unused]] const auto iteration : state)
    stored_bytes = encoder.encode(detail).front().bytes.size();
  report(state, detail, stored_bytes);
}

void encode_plain_records(benchmark::State& state) {
  const Detail detail = one_batch();
  Compressor compressor;
  const auto compress = [&](const auto& records) {
    return compressor
        .frame({}, {reinterpret_cast<const char*>(records.data()), records.size() * sizeof records[0]})
        .bytes.size();
  };
  std::size_t stored_bytes = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    stored_bytes = compress(detail.spans) + compress(detail.tensors) + compress(detail.allocations);
  }
  report(state, detail, stored_bytes);
}

void decode_columns(benchmark::State& state) {
  const Detail detail = one_batch();
  const Frame frame = StreamEncoder(StreamId{1}).encode(detail).front();
  Decompressor decompressor;
  for ([[maybe_unused]] const auto iteration : state) {
    auto decoded = decode_detail(decompressor.payload(parse_frame(frame.bytes).value()).value());
    benchmark::DoNotOptimize(decoded);
  }
  report(state, detail, frame.bytes.size());
}

BENCHMARK(encode_columns);
BENCHMARK(encode_plain_records);
BENCHMARK(decode_columns);

}  // namespace
}  // namespace stepscope
