#include "capture/stats/magnitudes.h"

#include "capture/stats/float_bits.h"
#include "capture/stats/simd_targets.h"
// The list of targets has to come before Highway.
#include <gtest/gtest.h>
#include <hwy/base.h>
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <vector>

namespace stepscope {
namespace {

using Counts = std::map<int, std::uint64_t>;

Counts by_exponent(const Histogram& histogram) {
  Counts counts;
  for (int bin = 0; bin < std::ssize(histogram.counts); ++bin) {
    if (histogram.counts[bin] > 0) counts[histogram.first_exponent + bin] = histogram.counts[bin];
  }
  return counts;
}

// Random bits reach NaN, Inf and, shifted, zero and the subnormal numbers.
template <typename Float, typename Bits>
void expect_as_ilogb_says(FloatType type) {
  std::mt19937_64 random(1);
  for (const std::size_t count : {0, 1, 7, 255, 256, 2047, 20'001}) {
    std::vector<Float> values(count);
    Counts expected;
    for (Float& value : values) {
      value = std::bit_cast<Float>(static_cast<Bits>(static_cast<Bits>(random()) >> (random() % 3 * 15)));
      if (std::isfinite(value) && value != 0) ++expected[std::ilogb(value)];
    }
    Histogram histogram;
    add_magnitudes({values.data(), count / 3, type}, histogram);
    add_magnitudes({values.data() + (count / 3), count - (count / 3), type}, histogram);
    EXPECT_EQ(by_exponent(histogram), expected) << count << " elements";
  }
}

TEST(Magnitudes, FloatsFallInTheBinOfTheirExponent) {
  expect_as_ilogb_says<float, std::uint32_t>(FloatType::F32);
}

// Like real values, each tensor keeps to a range of exponents, which may reach the subnormals or NaN.
template <typename Float>
void expect_exact_for_every_range(FloatType type) {
  using Bits = hwy::MakeUnsigned<Float>;
  constexpr int kFractionBits = kMantissaBits<Float>;
  constexpr std::uint64_t kFields = (kExponentMask<Float> >> kFractionBits) + 1;
  std::mt19937_64 random(2);
  for (int round = 0; round < 60; ++round) {
    const std::uint64_t width = 1 + (random() % (round % 2 == 0 ? 8 : kFields / 2));
    const std::uint64_t first = round % 3 == 0   ? 0
                                : round % 3 == 1 ? kFields - width
                                                 : random() % (kFields / 2);
    const std::uint64_t zeros_in_four = random() % 5;
    std::vector<Bits> values(1 + (random() % (round % 10 == 0 ? 20'000 : 300)));
    Counts expected;
    for (Bits& bits : values) {
      bits = static_cast<Bits>(random() & ~kExponentMask<Float>);
      const std::uint64_t field = first + (random() % width);
      bits |= static_cast<Bits>(field << kFractionBits);
      if (random() % 4 < zeros_in_four) bits &= hwy::SignMask<Float>();
      const auto value = converted<float>(std::bit_cast<Float>(bits));
      if (field + 1 < kFields && value != 0) ++expected[std::ilogb(value)];
    }
    Histogram histogram;
    add_magnitudes({values.data(), values.size(), type}, histogram);
    EXPECT_EQ(by_exponent(histogram), expected) << "round " << round;
  }
}

TEST(Magnitudes, EveryInstructionSetCountsEveryRangeExactly) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    expect_exact_for_every_range<float>(FloatType::F32);
    expect_exact_for_every_range<hwy::float16_t>(FloatType::F16);
    expect_exact_for_every_range<hwy::bfloat16_t>(FloatType::BF16);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Magnitudes, ManyEqualValuesOverflowNoCounter) {
  const std::vector<float> values(100'000, 3);
  Histogram histogram;
  add_magnitudes({values.data(), values.size(), FloatType::F32}, histogram);
  EXPECT_EQ(by_exponent(histogram), (Counts{{1, 100'000}}));
}

TEST(Magnitudes, OneReadGivesWhatTwoDo) {
  std::mt19937 random(3);
  std::normal_distribution<float> normal;
  std::vector<float> values(150'001);
  for (float& value : values) value = normal(random);
  values[70'000] = INFINITY;
  const Elements elements{values.data(), values.size(), FloatType::F32};
  Histogram together;
  Histogram alone;
  EXPECT_EQ(measure_with_magnitudes(elements, together), measure_full(elements));
  add_magnitudes(elements, alone);
  EXPECT_EQ(together, alone);
}

TEST(Magnitudes, DoublesFallInTheBinOfTheirExponent) {
  expect_as_ilogb_says<double, std::uint64_t>(FloatType::F64);
}

}  // namespace
}  // namespace stepscope
