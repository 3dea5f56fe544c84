// Counts elements by their exponent field with SIMD. Thread-safe; never allocates or throws.
#pragma once

#include <array>
#include <cstdint>

#include "capture/stats/tensor_statistics.h"

namespace stepscope {

struct ExponentCounts {
  // The first field, of zero and the subnormal numbers, and the last, of NaN and Inf, are not counted.
  std::array<std::uint64_t, 256> by_field{};
  bool has_subnormals = false;
};

// Adds to `counts`. Not for F64, whose exponent does not fit a byte.
void count_exponents(Elements elements, ExponentCounts& counts);

}  // namespace stepscope
