#include "capture/stats/magnitudes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "capture/stats/exponent_counts.h"

namespace stepscope {
namespace {

// Still in the cache when it is read again, for its statistics or its subnormal numbers.
constexpr std::size_t kPartElements = 65'536;

template <typename Bits, int kFractionBits>
struct Format {
  static constexpr std::size_t kFields = std::size_t{1} << ((sizeof(Bits) * 8) - 1 - kFractionBits);
  static constexpr int kBias = (kFields / 2) - 1;

  static Bits magnitude(const std::byte* data, std::size_t index) {
    Bits bits = 0;
    std::memcpy(&bits, data + (index * sizeof bits), sizeof bits);
    return bits & (static_cast<Bits>(~Bits{0}) >> 1);
  }

  static void add_subnormals(const std::byte* data, std::size_t count, Histogram& histogram) {
    std::array<std::uint64_t, kFractionBits> by_top_bit{};
    for (std::size_t i = 0; i < count; ++i) {
      const Bits below =
          magnitude(data, i) - 1;  // Zero wraps around, which spares a branch that it would miss.
      if (below < (Bits{1} << kFractionBits) - 1) ++by_top_bit[std::bit_width(Bits(below + 1)) - 1];
    }
    for (int bit = 0; bit < kFractionBits; ++bit)
      add_to_bin(1 - kBias - kFractionBits + bit, by_top_bit[bit], histogram);
  }

  // The last field holds NaN and Inf, and the first zero and the subnormal numbers.
  static void add_fields(const auto& by_field, Histogram& histogram) {
    const auto is_used = [](std::uint64_t count) { return count != 0; };
    const auto* const fields = by_field.data();
    const auto* const first = std::find_if(fields + 1, fields + kFields - 1, is_used);
    const auto* end = fields + kFields - 1;
    while (end != first && !is_used(end[-1])) --end;
    histogram.counts.reserve(end - first);
    for (const auto* field = first; field != end; ++field)
      add_to_bin(static_cast<int>(field - fields) - kBias, *field, histogram);
  }

  // For so few, clearing and reading a table would take longer than counting.
  static void add_few(const std::byte* data, std::size_t count, Histogram& histogram) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t field = magnitude(data, i) >> kFractionBits;
      if (field > 0 && field + 1 < kFields) add_to_bin(static_cast<int>(field) - kBias, 1, histogram);
    }
    add_subnormals(data, count, histogram);
  }

  static void add(Elements elements, Histogram& histogram) {
    const auto* data = static_cast<const std::byte*>(elements.data);
    if (elements.count < kFields / 16) return add_few(data, elements.count, histogram);
    if constexpr (sizeof(Bits) == sizeof(double)) {
      std::array<std::uint64_t, kFields> by_field{};
      for (std::size_t i = 0; i < elements.count; ++i) ++by_field[magnitude(data, i) >> kFractionBits];
      add_fields(by_field, histogram);
      if (by_field[0] > 0) add_subnormals(data, elements.count, histogram);
    } else {
      ExponentCounts counts;
      for (std::size_t first = 0; first < elements.count; first += kPartElements) {
        const std::size_t count = std::min(kPartElements, elements.count - first);
        const std::byte* part = data + (first * sizeof(Bits));
        count_exponents({part, count, elements.type}, counts);
        if (std::exchange(counts.has_subnormals, false)) add_subnormals(part, count, histogram);
      }
      add_fields(counts.by_field, histogram);
    }
  }
};

}  // namespace

void add_to_bin(int exponent, std::uint64_t count, Histogram& histogram) {
  if (count == 0) return;
  std::vector<std::uint64_t>& counts = histogram.counts;
  if (counts.empty()) histogram.first_exponent = exponent;
  if (exponent < histogram.first_exponent) {
    counts.insert(counts.begin(), histogram.first_exponent - exponent, 0);
    histogram.first_exponent = exponent;
  }
  const std::size_t bin = exponent - histogram.first_exponent;
  if (bin >= counts.size()) counts.resize(bin + 1);
  counts[bin] += count;
}

void add_magnitudes(Elements elements, Histogram& histogram) {
  switch (elements.type) {
    case FloatType::F16:
      return Format<std::uint16_t, 10>::add(elements, histogram);
    case FloatType::BF16:
      return Format<std::uint16_t, 7>::add(elements, histogram);
    case FloatType::F32:
      return Format<std::uint32_t, 23>::add(elements, histogram);
    case FloatType::F64:
      return Format<std::uint64_t, 52>::add(elements, histogram);
  }
}

Statistics measure_with_magnitudes(Elements elements, Histogram& histogram) {
  const std::size_t width = elements.type == FloatType::F64 ? 8 : elements.type == FloatType::F32 ? 4 : 2;
  Statistics total{.full = true};
  for (std::size_t first = 0; first < elements.count; first += kPartElements) {
    const Elements part{static_cast<const std::byte*>(elements.data) + (first * width),
                        std::min(kPartElements, elements.count - first), elements.type};
    add_magnitudes(part, histogram);
    add_to_full(part, total);
  }
  return total;
}

}  // namespace stepscope
