#include "capture/stats/tensor_statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "capture/stats/default_float_mode.h"
#include "capture/stats/simd_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "capture/stats/tensor_statistics.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "capture/stats/float_bits.h"
#include "capture/stats/newer_ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stepscope::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using Counts = hn::RebindToSigned<Doubles>;
using Vector = hn::Vec<Doubles>;
constexpr Doubles kDoubles;
constexpr Counts kCounts;
constexpr std::size_t kLanes = hn::MaxLanes(kDoubles);
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A block is still in the cache if it has to be read again, and summing by blocks limits rounding error.
constexpr std::size_t kBlockElements = 16384;

// Highway's emulation turns an f16 NaN or Inf into a finite number of 65536 or more.
constexpr bool kEmulatesHalfPrecision = (HWY_TARGET & (HWY_SSE2 | HWY_EMU128 | HWY_SCALAR)) != 0;

template <class T>
HWY_INLINE Vector widen(hn::Vec<hn::Rebind<T, Doubles>> values) {
  if constexpr (std::is_same_v<T, double>) {
    return values;
  } else if constexpr (std::is_same_v<T, float>) {
    return hn::PromoteTo(kDoubles, values);
  } else {
    constexpr hn::Rebind<float, Doubles> kFloats;
    auto floats = hn::PromoteTo(kFloats, values);
    if constexpr (std::is_same_v<T, hwy::float16_t> && kEmulatesHalfPrecision) {
      const auto non_finite = hn::Ge(hn::Abs(floats), hn::Set(kFloats, 65536.0F));
      floats = hn::Or(floats, hn::IfThenElseZero(non_finite, hn::Inf(kFloats)));
    }
    return hn::PromoteTo(kDoubles, floats);
  }
}

template <class T>
HWY_INLINE Vector load(const T* data) {
  return widen<T>(hn::LoadU(hn::Rebind<T, Doubles>(), data));
}

// Reads no more than `count` elements; the remaining lanes are zero.
template <class T>
HWY_INLINE Vector load_at_most(const T* data, std::size_t count) {
  return widen<T>(newer::LoadN(hn::Rebind<T, Doubles>(), data, count));
}

// Initialise these with braces: GCC compiles implicit constructors without the instruction set.
struct LaneCounter {
  hn::Vec<Counts> counts = hn::Zero(kCounts);

  HWY_INLINE void add(hn::Mask<Doubles> mask) {
    counts = newer::MaskedAddOr(counts, hn::RebindMask(kCounts, mask), counts, hn::Set(kCounts, 1));
  }
  HWY_INLINE std::uint64_t total() const {
    return static_cast<std::uint64_t>(newer::ReduceSum(kCounts, counts));
  }
};

// The fields of Statistics that cover finite elements, lane by lane.
struct LaneTotals {
  Vector sum = hn::Zero(kDoubles);
  Vector sum_squares = hn::Zero(kDoubles);
  Vector minimum = hn::Set(kDoubles, kInfinity);
  Vector maximum = hn::Set(kDoubles, -kInfinity);
  LaneCounter zeros{};

  // Two vectors at a time, which halves the chain of dependent operations.
  HWY_INLINE void add_pair(Vector first, Vector second) {
    sum = hn::Add(sum, hn::Add(first, second));
    sum_squares = hn::Add(sum_squares, hn::MulAdd(first, first, hn::Mul(second, second)));
    minimum = hn::Min(minimum, hn::Min(first, second));
    maximum = hn::Max(maximum, hn::Max(first, second));
    zeros.add(hn::Eq(first, hn::Zero(kDoubles)));
    zeros.add(hn::Eq(second, hn::Zero(kDoubles)));
  }

  HWY_INLINE void add_where(hn::Mask<Doubles> mask, Vector values) {
    const Vector kept = hn::IfThenElseZero(mask, values);
    sum = hn::Add(sum, kept);
    sum_squares = hn::MulAdd(kept, kept, sum_squares);
    minimum = hn::Min(minimum, hn::IfThenElse(mask, values, minimum));
    maximum = hn::Max(maximum, hn::IfThenElse(mask, values, maximum));
    zeros.add(hn::And(mask, hn::Eq(values, hn::Zero(kDoubles))));
  }

  HWY_INLINE void add_to(Statistics& total) const {
    total.sum_squares += newer::ReduceSum(kDoubles, sum_squares);
    if (!total.full) return;
    total.sum += newer::ReduceSum(kDoubles, sum);
    total.minimum = std::min(total.minimum, newer::ReduceMin(kDoubles, minimum));
    total.maximum = std::max(total.maximum, newer::ReduceMax(kDoubles, maximum));
    total.zeros += zeros.total();
  }
};

// The three add_*_block functions add a block to `total`. The first two assume finite elements, since a
// NaN or an Inf shows in the sum of squares; they then add nothing and return false.
template <class T>
HWY_INLINE bool add_light_block(const T* data, std::size_t count, Statistics& total) {
  Vector first = hn::Zero(kDoubles);
  Vector second = first;
  Vector third = first;
  Vector fourth = first;
  const auto add_square = [](Vector& sum, Vector values) HWY_ATTR { sum = hn::MulAdd(values, values, sum); };
  std::size_t done = 0;
  for (; done + (4 * kLanes) <= count; done += 4 * kLanes) {
    add_square(first, load(data + done));
    add_square(second, load(data + done + kLanes));
    add_square(third, load(data + done + (2 * kLanes)));
    add_square(fourth, load(data + done + (3 * kLanes)));
  }
  for (; done < count; done += kLanes) add_square(first, load_at_most(data + done, count - done));
  const double sum_squares =
      newer::ReduceSum(kDoubles, hn::Add(hn::Add(first, second), hn::Add(third, fourth)));
  if (!std::isfinite(sum_squares)) return false;
  total.sum_squares += sum_squares;
  return true;
}

#if HWY_TARGET != HWY_SCALAR
// Extremes and zeros are as exact in floats, of which a vector holds twice as many. Returns how many it took.
HWY_INLINE std::size_t add_floats(const float* data, std::size_t count, LaneTotals& lanes) {
  constexpr hn::ScalableTag<float> kFloats;
  constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
  auto minimum = hn::Inf(kFloats);
  auto maximum = hn::Neg(minimum);
  auto zeros = hn::Zero(kIntegers);
  Vector other_squares = hn::Zero(kDoubles);
  std::size_t done = 0;
  for (; done + (2 * kLanes) <= count; done += 2 * kLanes) {
    const auto floats = hn::LoadU(kFloats, data + done);
    minimum = hn::Min(minimum, floats);
    maximum = hn::Max(maximum, floats);
    zeros =
        hn::Sub(zeros, hn::BitCast(kIntegers, hn::VecFromMask(kFloats, hn::Eq(floats, hn::Zero(kFloats)))));
    const Vector first = load(data + done);
    const Vector second = load(data + done + kLanes);
    lanes.sum = hn::Add(lanes.sum, hn::Add(first, second));
    lanes.sum_squares = hn::MulAdd(first, first, lanes.sum_squares);
    other_squares = hn::MulAdd(second, second, other_squares);
  }
  lanes.sum_squares = hn::Add(lanes.sum_squares, other_squares);
  lanes.minimum = hn::Min(newer::PromoteLowerTo(kDoubles, minimum), newer::PromoteUpperTo(kDoubles, minimum));
  lanes.maximum = hn::Max(newer::PromoteLowerTo(kDoubles, maximum), newer::PromoteUpperTo(kDoubles, maximum));
  lanes.zeros.counts = hn::Add(newer::PromoteLowerTo(kCounts, zeros), newer::PromoteUpperTo(kCounts, zeros));
  return done;
}
#endif

template <class T>
HWY_INLINE bool add_full_block(const T* data, std::size_t count, Statistics& total) {
  LaneTotals lanes{};
  std::size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float>) done = add_floats(data, count, lanes);
#endif
  for (; done + (2 * kLanes) <= count; done += 2 * kLanes) {
    lanes.add_pair(load(data + done), load(data + done + kLanes));
  }
  for (; done < count; done += kLanes) {
    lanes.add_where(hn::FirstN(kDoubles, count - done), load_at_most(data + done, count - done));
  }
  if (!hn::AllTrue(kDoubles, hn::IsFinite(lanes.sum_squares))) return false;
  lanes.add_to(total);
  return true;
}

template <class T>
HWY_NOINLINE void add_non_finite_block(const T* data, std::size_t count, Statistics& total) {
  LaneTotals lanes{};
  LaneCounter nans{};
  LaneCounter infinities{};
  for (std::size_t done = 0; done < count; done += kLanes) {
    const Vector values = load_at_most(data + done, count - done);
    nans.add(hn::IsNaN(values));
    infinities.add(hn::IsInf(values));
    lanes.add_where(hn::And(hn::FirstN(kDoubles, count - done), hn::IsFinite(values)), values);
  }
  lanes.add_to(total);
  total.nans += nans.total();
  total.infinities += infinities.total();
}

template <class T>
void add_blocks(const Elements& elements, Statistics& total) {
  for (std::size_t done = 0; done < elements.count; done += kBlockElements) {
    const T* block = static_cast<const T*>(elements.data) + done;
    const std::size_t count = std::min(kBlockElements, elements.count - done);
    const bool added =
        total.full ? add_full_block(block, count, total) : add_light_block(block, count, total);
    if (!added) add_non_finite_block(block, count, total);
  }
}

void add_elements(const Elements& elements, Statistics& total) {
  switch (elements.type) {
    case FloatType::F16:
      return add_blocks<hwy::float16_t>(elements, total);
    case FloatType::BF16:
      return add_blocks<hwy::bfloat16_t>(elements, total);
    case FloatType::F32:
      return add_blocks<float>(elements, total);
    case FloatType::F64:
      return add_blocks<double>(elements, total);
  }
}

// NaN and Inf are the values whose exponent is all ones: adding one to it carries into the sign bit.
// Being integer arithmetic, this needs neither conversions nor the floating-point mode.
template <class T>
bool any_exponent_is_full(const Elements& elements) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr hn::ScalableTag<Bits> kBits;
  constexpr std::size_t kWidth = hn::MaxLanes(kBits);
  const auto carry = [](hn::Vec<decltype(kBits)> bits) HWY_ATTR {
    const auto exponent = hn::And(bits, hn::Set(decltype(kBits)(), kExponentMask<T>));
    return hn::Add(exponent, hn::Set(decltype(kBits)(), Bits{1} << kMantissaBits<T>));
  };
  const auto* data = static_cast<const Bits*>(elements.data);
  auto carries = hn::Zero(kBits);
  std::size_t done = 0;
  for (; done + (2 * kWidth) <= elements.count; done += 2 * kWidth) {
    const auto pair =
        hn::Or(carry(hn::LoadU(kBits, data + done)), carry(hn::LoadU(kBits, data + done + kWidth)));
    carries = hn::Or(carries, pair);
  }
  for (; done < elements.count; done += kWidth) {
    carries = hn::Or(carries, carry(newer::LoadN(kBits, data + done, elements.count - done)));
  }
  return !hn::AllFalse(kBits, hn::TestBit(carries, hn::Set(kBits, hwy::SignMask<T>())));
}

bool any_non_finite(const Elements& elements) {
  switch (elements.type) {
    case FloatType::F16:
      return any_exponent_is_full<hwy::float16_t>(elements);
    case FloatType::BF16:
      return any_exponent_is_full<hwy::bfloat16_t>(elements);
    case FloatType::F32:
      return any_exponent_is_full<float>(elements);
    case FloatType::F64:
      return any_exponent_is_full<double>(elements);
  }
  return false;
}

}  // namespace
}  // namespace stepscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stepscope {
namespace {

HWY_EXPORT(add_elements);
HWY_EXPORT(any_non_finite);

Statistics measure(const Elements& elements, bool full) {
  Statistics total{.count = elements.count, .full = full};
  const DefaultFloatMode mode;
  HWY_DYNAMIC_DISPATCH(add_elements)(elements, total);
  return total;
}

}  // namespace

Statistics measure_full(Elements elements) { return measure(elements, true); }

void add_to_full(Elements elements, Statistics& total) {
  total.count += elements.count;
  const DefaultFloatMode mode;
  HWY_DYNAMIC_DISPATCH(add_elements)(elements, total);
}

Statistics measure_light(Elements elements) { return measure(elements, false); }

bool has_non_finite(Elements elements) { return HWY_DYNAMIC_DISPATCH(any_non_finite)(elements); }

}  // namespace stepscope
#endif
