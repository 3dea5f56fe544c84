// One SIMD pass over a tensor's elements in host memory. Thread-safe; never allocates or throws.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/format/statistics.h"

namespace stepscope {

enum class FloatType : std::uint8_t { F16, BF16, F32, F64 };

struct Elements {
  const void* data = nullptr;  // Contiguous, aligned only to the element's size.
  std::size_t count = 0;
  FloatType type = FloatType::F32;
};

// Every field of Statistics.
Statistics measure_full(Elements elements);
void add_to_full(Elements elements, Statistics& total);

// What a light step keeps: count, sum of squares, and the counts of NaN and Inf.
Statistics measure_light(Elements elements);

bool has_non_finite(Elements elements);

}  // namespace stepscope
