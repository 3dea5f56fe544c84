#include "capture/stats/tensor_statistics.h"

#include "capture/stats/simd_targets.h"
// The list of targets has to come before Highway.
#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace stepscope {
namespace {

// An IEEE format, decoded by hand so that the reference shares nothing with the code under test.
struct Format {
  FloatType type;
  int exponent_bits;
  int mantissa_bits;

  std::size_t bytes() const { return (1 + exponent_bits + mantissa_bits) / 8; }
  std::uint64_t full_exponent() const { return (1ULL << exponent_bits) - 1; }
  std::uint64_t bias() const { return full_exponent() / 2; }

  std::uint64_t encode(bool negative, std::uint64_t exponent, std::uint64_t mantissa) const {
    return (((std::uint64_t{negative} << exponent_bits) | exponent) << mantissa_bits) | mantissa;
  }

  long double decode(std::uint64_t bits) const {
    const long double sign = (bits >> (exponent_bits + mantissa_bits)) != 0 ? -1 : 1;
    const std::uint64_t exponent = (bits >> mantissa_bits) & full_exponent();
    const std::uint64_t mantissa = bits & ((1ULL << mantissa_bits) - 1);
    if (exponent == full_exponent()) return mantissa == 0 ? sign * INFINITY : NAN;
    const long double digits = mantissa + (exponent == 0 ? 0 : 1ULL << mantissa_bits);
    const int power = std::max(1, static_cast<int>(exponent)) - static_cast<int>(bias()) - mantissa_bits;
    return sign * std::ldexp(digits, power);
  }
};

constexpr std::array<Format, 4> kFormats = {
    {{FloatType::F16, 5, 10}, {FloatType::BF16, 8, 7}, {FloatType::F32, 8, 23}, {FloatType::F64, 11, 52}}};

using Bits = std::vector<std::uint64_t>;

// Ends at a page that cannot be read, so that reading too far is a crash. The start has any alignment.
class GuardedTensor {
 public:
  GuardedTensor(const Format& format, const Bits& values) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t bytes = values.size() * format.bytes();
    mapped_bytes_ = ((bytes / page) + 2) * page;
    mapping_ = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char* guard = static_cast<char*>(mapping_) + mapped_bytes_ - page;
    mprotect(guard, page, PROT_NONE);
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(guard - bytes + (i * format.bytes()), &values[i], format.bytes());
    }
    elements = {guard - bytes, values.size(), format.type};
  }
  ~GuardedTensor() { munmap(mapping_, mapped_bytes_); }
  GuardedTensor(const GuardedTensor&) = delete;
  GuardedTensor& operator=(const GuardedTensor&) = delete;

  Elements elements;

 private:
  void* mapping_ = nullptr;
  std::size_t mapped_bytes_ = 0;
};

struct Reference {
  Statistics statistics;
  double sum_of_magnitudes = 0;
};

Reference measure_plainly(const Format& format, const Bits& values) {
  Statistics result{.count = values.size(), .full = true};
  long double sum = 0;
  long double sum_squares = 0;
  long double magnitudes = 0;
  for (const std::uint64_t bits : values) {
    const long double value = format.decode(bits);
    result.nans += std::isnan(value) ? 1 : 0;
    result.infinities += std::isinf(value) ? 1 : 0;
    if (!std::isfinite(value)) continue;
    result.zeros += value == 0 ? 1 : 0;
    sum += value;
    sum_squares += value * value;
    magnitudes += std::abs(value);
    result.minimum = std::min(result.minimum, static_cast<double>(value));
    result.maximum = std::max(result.maximum, static_cast<double>(value));
  }
  result.sum = static_cast<double>(sum);
  result.sum_squares = static_cast<double>(sum_squares);
  return {result, static_cast<double>(magnitudes)};
}

void expect_matches_reference(const Format& format, const Bits& values) {
  SCOPED_TRACE(testing::Message() << values.size() << " elements, mantissa of " << format.mantissa_bits);
  const GuardedTensor tensor(format, values);
  const auto [expected, magnitudes] = measure_plainly(format, values);
  const Statistics full = measure_full(tensor.elements);
  const Statistics light = measure_light(tensor.elements);

  for (const Statistics& measured : {full, light}) {
    EXPECT_NEAR(measured.sum_squares, expected.sum_squares, 1e-12 * expected.sum_squares);
  }
  EXPECT_NEAR(full.sum, expected.sum, 1e-12 * magnitudes);
  Statistics exact = expected;
  exact.sum = full.sum;
  exact.sum_squares = full.sum_squares;
  EXPECT_EQ(full, exact);
  EXPECT_EQ(light, (Statistics{expected.count, expected.nans, expected.infinities, light.sum_squares}));
  EXPECT_EQ(has_non_finite(tensor.elements), expected.nans + expected.infinities > 0);
}

// Finite values of similar size, at a random scale, with some zeros of either sign.
Bits random_values(const Format& format, std::size_t count, std::mt19937_64& random) {
  const std::uint64_t reach = std::min<std::uint64_t>(format.bias(), 400);  // So that squares fit a double.
  const std::uint64_t lowest_exponent = format.bias() - reach + (random() % ((2 * reach) - 2));
  const std::uint64_t signs = random() % 3;
  const bool with_zeros = random() % 2 == 0;
  Bits values(count);
  for (std::uint64_t& value : values) {
    const bool negative = signs == 2 ? random() % 2 == 0 : signs == 1;
    value = with_zeros && random() % 8 == 0 ? format.encode(negative, 0, 0)
                                            : format.encode(negative, lowest_exponent + (random() % 4),
                                                            random() >> (64 - format.mantissa_bits));
  }
  return values;
}

// An infinity, a signalling NaN or a quiet NaN.
std::uint64_t random_non_finite(const Format& format, std::mt19937_64& random) {
  const std::array<std::uint64_t, 3> mantissas = {0, 1, 1ULL << (format.mantissa_bits - 1)};
  return format.encode(random() % 2 == 0, format.full_exponent(), mantissas.at(random() % 3));
}

class TensorStatistics : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::mt19937_64 random{7};
};

TEST_P(TensorStatistics, MatchesTheReferenceAtEveryShortLength) {
  for (const Format& format : kFormats) {
    for (std::size_t count = 0; count < 200; ++count) {
      expect_matches_reference(format, random_values(format, count, random));
    }
  }
}

TEST_P(TensorStatistics, FindsOneNonFiniteElementAnywhere) {
  for (const Format& format : kFormats) {
    for (const std::size_t count : {1, 7, 64, 103}) {
      for (std::size_t position = 0; position < count; ++position) {
        Bits values = random_values(format, count, random);
        values[position] = random_non_finite(format, random);
        expect_matches_reference(format, values);
      }
    }
  }
}

TEST_P(TensorStatistics, MatchesTheReferenceOnLongTensors) {
  for (const Format& format : kFormats) {
    for (const int non_finite : {0, 2, 1000}) {
      Bits values = random_values(format, 40000 + (random() % 20000), random);
      for (int i = 0; i < non_finite; ++i)
        values[random() % values.size()] = random_non_finite(format, random);
      expect_matches_reference(format, values);
    }
  }
}

TEST_P(TensorStatistics, HasNoExtremesWithoutAFiniteElement) {
  for (const Format& format : kFormats)
    expect_matches_reference(format, Bits(21, random_non_finite(format, random)));
}

TEST_P(TensorStatistics, ReadsEverySixteenBitValueExactly) {
  for (const Format& format : {kFormats[0], kFormats[1]}) {
    for (std::uint32_t pattern = 0; pattern <= 0xFFFF; ++pattern) {
      const auto bits = static_cast<std::uint16_t>(pattern);
      const Elements elements{&bits, 1, format.type};
      const Statistics expected = measure_plainly(format, {bits}).statistics;
      ASSERT_EQ(measure_full(elements), expected) << pattern;
      ASSERT_EQ(has_non_finite(elements), expected.finite_count() == 0) << pattern;
    }
  }
}

TEST_P(TensorStatistics, KeepsTwelveDigitsAtAnyScaleAndLength) {
  for (const float value : {0.1F, 1e30F, 1e-30F, std::numeric_limits<float>::max()}) {
    const std::vector<float> values(4'000'000, value);
    const Elements elements{values.data(), values.size(), FloatType::F32};
    EXPECT_NEAR(measure_light(elements).norm() / value, 2000, 2000e-12);
    EXPECT_NEAR(measure_full(elements).norm() / value, 2000, 2000e-12);
    EXPECT_NEAR(measure_full(elements).mean() / value, 1, 1e-12);
  }
}

TEST_P(TensorStatistics, DoesNotCountAnOverflowingSquareAsAnInfiniteElement) {
  const std::vector<double> values(40, 1e200);
  const Statistics measured = measure_full({values.data(), values.size(), FloatType::F64});
  EXPECT_EQ(measured.finite_count(), values.size());
  EXPECT_EQ(measured.maximum, 1e200);
}

TEST_P(TensorStatistics, IgnoresAndKeepsTheFloatingPointStateOfTheThread) {
  for (const Format& format : kFormats) {
    Bits values(50, format.encode(false, 0, 1));  // The smallest subnormal.
    values[3] = format.encode(false, format.full_exponent(), 1);
    values[4] = format.encode(true, format.full_exponent(), 0);
    const GuardedTensor tensor(format, values);
    const Statistics expected = measure_plainly(format, values).statistics;

    std::fenv_t original{};
    std::feholdexcept(&original);
    std::fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    const unsigned control = _mm_getcsr();
#endif
    const Statistics measured = measure_full(tensor.elements);
    const bool found = has_non_finite(tensor.elements);
#ifdef __x86_64__
    EXPECT_EQ(_mm_getcsr(), control);
#endif
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetenv(&original);

    EXPECT_EQ(measured, expected);
    EXPECT_TRUE(found);
  }
}

INSTANTIATE_TEST_SUITE_P(EveryTarget, TensorStatistics,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return std::string(hwy::TargetName(target.param)); });

}  // namespace
}  // namespace stepscope
