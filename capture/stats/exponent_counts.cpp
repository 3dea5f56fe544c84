// SIMD cannot increment a table. But a block of real values spans few exponents, so each block's are packed
// into bytes, and then passed over once for every eight exponents between its smallest and its largest.
#include "capture/stats/exponent_counts.h"

#include <algorithm>
#include <array>

#include "capture/stats/simd_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "capture/stats/exponent_counts.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "capture/stats/float_bits.h"
#include "capture/stats/newer_ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stepscope::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR
template <class T>
void count_all(const Elements& elements, ExponentCounts& counts) {
  using Bits = hwy::MakeUnsigned<T>;
  for (std::size_t i = 0; i < elements.count; ++i) {
    const Bits magnitude = static_cast<const Bits*>(elements.data)[i] & ~hwy::SignMask<T>();
    const std::size_t field = magnitude >> kMantissaBits<T>;
    counts.has_subnormals |= field == 0 && magnitude != 0;
    if (field != 0 && magnitude < kExponentMask<T>) ++counts.by_field[field];
  }
}
#else
using Bytes = hn::ScalableTag<std::uint8_t>;
using Halves = hn::ScalableTag<std::int16_t>;
constexpr Bytes kBytes;
constexpr Halves kHalves;
constexpr std::size_t kLanes = hn::MaxLanes(kBytes);
constexpr std::size_t kRunElements = 15 * kLanes;  // So that half a byte can count a lane's matches.
constexpr std::size_t kBlockElements = 8 * kRunElements;
constexpr std::size_t kFieldsAtOnce = 8;
constexpr std::size_t kMostFieldsPassed = 4 * kLanes;  // With more, a table is quicker.

// Takes the exponent fields of T out of its bits, and notes the smallest magnitude that is not zero.
template <class T>
struct Packer {
  using Bits = hwy::MakeUnsigned<T>;
  static constexpr hn::ScalableTag<Bits> kBits{};
  static constexpr std::size_t kWidth = hn::MaxLanes(kBits);

  hn::Vec<decltype(kBits)> least_less_one;  // Zero wraps around.

  HWY_INLINE auto fields(const Bits* data) {
    const auto magnitudes = hn::AndNot(hn::Set(kBits, hwy::SignMask<T>()), hn::LoadU(kBits, data));
    least_less_one = hn::Min(least_less_one, hn::Sub(magnitudes, hn::Set(kBits, 1)));
    return hn::BitCast(hn::RebindToSigned<decltype(kBits)>(), hn::ShiftRight<kMantissaBits<T> >(magnitudes));
  }

  HWY_INLINE hn::Vec<Halves> halves(const Bits* data) {
    if constexpr (sizeof(Bits) == 2) {
      return fields(data);
    } else {
      return newer::ReorderDemote2To(kHalves, fields(data), fields(data + kWidth));
    }
  }

  HWY_INLINE hn::Vec<Bytes> bytes(const Bits* data) {
    return newer::ReorderDemote2To(kBytes, halves(data), halves(data + (kLanes / 2)));
  }
};

HWY_INLINE std::uint64_t sum_of(hn::Vec<Bytes> matches) {
  return newer::ReduceSum(hn::Repartition<std::uint64_t, Bytes>(), hn::SumsOf8(matches));
}

// Counts two neighbouring fields, at first in the two halves of each byte.
template <int kFirst>
struct PairCounter {
  hn::Vec<Bytes> halves = hn::Zero(kBytes);
  hn::Vec<Bytes> low = hn::Zero(kBytes);
  hn::Vec<Bytes> high = hn::Zero(kBytes);

  HWY_INLINE void add(hn::Vec<Bytes> places) {
    alignas(16) static constexpr std::array<std::uint8_t, 16> kIncrements = [] {
      std::array<std::uint8_t, 16> increments{};
      increments[kFirst] = 0x01;
      increments[kFirst + 1] = 0x10;
      return increments;
    }();
    halves = hn::Add(halves, hn::TableLookupBytes(hn::LoadDup128(kBytes, kIncrements.data()), places));
  }

  HWY_INLINE void end_run() {
    low = hn::Add(low, hn::And(halves, hn::Set(kBytes, 0x0F)));
    high = hn::Add(high, hn::ShiftRight<4>(halves));
    halves = hn::Zero(kBytes);
  }

  HWY_INLINE void add_to(std::uint64_t* counts, std::size_t fields) const {
    if (kFirst < fields) counts[kFirst] += sum_of(low);
    if (kFirst + 1 < fields) counts[kFirst + 1] += sum_of(high);
  }
};

// Adds to `counts`, which begins with the field `first`, for as many as `wanted` fields. Meanwhile it fetches
// what is at `ahead`, since memory has nothing else to do.
HWY_INLINE void count_some(const std::uint8_t* fields, std::size_t count, std::size_t first,
                           std::size_t wanted, std::uint64_t* counts, const std::uint8_t* ahead,
                           std::size_t ahead_stride) {
  PairCounter<0> a{};
  PairCounter<2> b{};
  PairCounter<4> c{};
  PairCounter<6> d{};
  const auto firsts = hn::Set(kBytes, static_cast<std::uint8_t>(first));
  for (std::size_t done = 0; done < count;) {
    for (const std::size_t end = std::min(done + kRunElements, count); done < end; done += kLanes) {
      const auto places = hn::Min(hn::Sub(hn::Load(kBytes, fields + done), firsts), hn::Set(kBytes, 15));
      a.add(places);
      b.add(places);
      c.add(places);
      d.add(places);
      hwy::Prefetch(ahead + (done * ahead_stride));
    }
    a.end_run();
    b.end_run();
    c.end_run();
    d.end_run();
  }
  a.add_to(counts, wanted);
  b.add_to(counts, wanted);
  c.add_to(counts, wanted);
  d.add_to(counts, wanted);
}

template <class T>
HWY_INLINE void count_block(const hwy::MakeUnsigned<T>* data, std::size_t count, bool has_next,
                            ExponentCounts& counts) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr std::size_t kLastFiniteField = (kExponentMask<T> >> kMantissaBits<T>)-1;
  HWY_ALIGN std::uint8_t fields[kBlockElements];
  Packer<T> packer{hn::Set(Packer<T>::kBits, hwy::LimitsMax<Bits>())};
  auto greatest = hn::Zero(kBytes);
  Bits padded[kLanes] = {};
  std::size_t packed = 0;
  for (; packed < count; packed += kLanes) {
    const Bits* next = data + packed;
    if (HWY_UNLIKELY(packed + kLanes > count)) {
      std::copy(next, data + count, padded);
      next = padded;
    }
    const auto bytes = packer.bytes(next);
    greatest = hn::Max(greatest, bytes);
    hn::Store(bytes, kBytes, fields + packed);
  }
  const auto least = static_cast<Bits>(newer::ReduceMin(Packer<T>::kBits, packer.least_less_one) + 1);
  if (least == 0) return;
  const std::size_t least_field = least >> kMantissaBits<T>;
  counts.has_subnormals |= least_field == 0;
  const std::size_t first = std::max<std::size_t>(least_field, 1);
  const std::size_t last = std::min<std::size_t>(newer::ReduceMax(kBytes, greatest), kLastFiniteField);
  if (last >= first + kMostFieldsPassed) {
    for (std::size_t i = 0; i < packed; ++i) ++counts.by_field[fields[i]];
    counts.by_field[0] = counts.by_field[kLastFiniteField + 1] = 0;
    return;
  }
  // The first two passes fetch a half of the next block each.
  const auto* ahead = reinterpret_cast<const std::uint8_t*>(has_next ? data + count : data);
  for (std::size_t field = first; field <= last; field += kFieldsAtOnce) {
    count_some(fields, packed, field, last + 1 - field, &counts.by_field[field],
               ahead + (field == first ? 0 : count * sizeof(Bits) / 2), has_next ? sizeof(Bits) / 2 : 0);
  }
}

template <class T>
void count_all(const Elements& elements, ExponentCounts& counts) {
  const auto* data = static_cast<const hwy::MakeUnsigned<T>*>(elements.data);
  for (std::size_t done = 0; done < elements.count; done += kBlockElements)
    count_block<T>(data + done, std::min(kBlockElements, elements.count - done),
                   done + (2 * kBlockElements) <= elements.count, counts);
}
#endif

void count_by_type(const Elements& elements, ExponentCounts& counts) {
  if (elements.type == FloatType::F16) count_all<hwy::float16_t>(elements, counts);
  if (elements.type == FloatType::BF16) count_all<hwy::bfloat16_t>(elements, counts);
  if (elements.type == FloatType::F32) count_all<float>(elements, counts);
}

}  // namespace
}  // namespace stepscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stepscope {
namespace {

HWY_EXPORT(count_by_type);

}  // namespace

void count_exponents(Elements elements, ExponentCounts& counts) {
  HWY_DYNAMIC_DISPATCH(count_by_type)(elements, counts);
}

}  // namespace stepscope
#endif
