// Tensor statistics beside a plain read of the same memory, which is the least that any pass can cost.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ctime>
#include <random>
#include <utility>
#include <vector>

#include "capture/stats/magnitudes.h"
#include "capture/stats/tensor_statistics.h"

namespace stepscope {
namespace {

// The C library's search is vectorised for this processor. The values never contain the byte.
constexpr int kAbsentByte = 0xFF;
const void* read_plainly(Elements elements) {
  return std::memchr(elements.data, kAbsentByte, elements.count * sizeof(float));
}

// Normal, as the histogram's cost depends on the range of exponents. No byte is kAbsentByte.
std::vector<float> random_values(std::size_t count) {
  constexpr std::size_t kDifferentValues = 1'000'003;
  std::minstd_rand random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = i < kDifferentValues
                    ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(normal(random)) & 0xFFFEFEFEU)
                    : values[i - kDifferentValues];
  }
  return values;
}

// Of this thread, so that other programs count for less.
double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

template <class Pass>
double seconds_per_call(Pass pass, Elements elements) {
  // Enough calls that reading the clock does not count.
  const std::size_t calls = std::max<std::size_t>(1, 1'000'000 / elements.count);
  const double start_s = cpu_seconds();
  for (std::size_t call = 0; call < calls; ++call) {
    benchmark::DoNotOptimize(elements);
    auto result = pass(elements);
    benchmark::DoNotOptimize(result);
  }
  return (cpu_seconds() - start_s) / static_cast<double>(calls);
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The pass and the read take turns, so that a change in the machine's load moves both.
template <auto kPass>
void beside_plain_read(benchmark::State& state) {
  const std::vector<float> values = random_values(static_cast<std::size_t>(state.range(0)));
  const Elements elements{values.data(), values.size(), FloatType::F32};
  if (read_plainly(elements) != nullptr) state.SkipWithError("the plain read would stop early");
  std::vector<double> ratios;
  for ([[maybe_unused]] const auto iteration : state) {
    const double read_s = seconds_per_call(read_plainly, elements);
    const double pass_s = seconds_per_call(kPass, elements);
    state.SetIterationTime(pass_s);
    ratios.push_back(pass_s / read_s);
  }
  state.SetBytesProcessed(state.iterations() * state.range(0) * std::int64_t{sizeof(float)});
  if (!ratios.empty()) state.counters["times_plain_read"] = median(ratios);
}

Histogram histogram_of(Elements elements) {
  Histogram histogram;
  add_magnitudes(elements, histogram);
  return histogram;
}

std::pair<Statistics, Histogram> statistics_and_histogram(Elements elements) {
  Histogram histogram;
  const Statistics statistics = measure_with_magnitudes(elements, histogram);
  return {statistics, std::move(histogram)};
}

// Its type has moved between versions of the library.
using Registered = decltype(benchmark::RegisterBenchmark("", beside_plain_read<measure_full>));

void configure(Registered run) {
  run->ArgName("f32")->Arg(32)->Arg(1024)->Arg(65'536)->Arg(25'000'000)->UseManualTime()->Iterations(41);
}

BENCHMARK(beside_plain_read<measure_full>)->Name("measure_full")->Apply(configure);
BENCHMARK(beside_plain_read<measure_light>)->Name("measure_light")->Apply(configure);
BENCHMARK(beside_plain_read<histogram_of>)->Name("histogram")->Apply(configure);
BENCHMARK(beside_plain_read<statistics_and_histogram>)->Name("full_and_histogram")->Apply(configure);
BENCHMARK(beside_plain_read<has_non_finite>)->Name("has_non_finite")->Apply(configure);

}  // namespace
}  // namespace stepscope
