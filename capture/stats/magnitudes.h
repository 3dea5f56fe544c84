// Counts a tensor's elements by the power of two of their magnitude. Works on the bits, so the processor's
// floating-point mode makes no difference.
#pragma once

#include <cstdint>

#include "capture/stats/tensor_statistics.h"

namespace stepscope {

// Adds the finite elements other than zero, and widens the histogram to hold them.
void add_magnitudes(Elements elements, Histogram& histogram);

// As add_magnitudes() and measure_full(), but reads memory once.
Statistics measure_with_magnitudes(Elements elements, Histogram& histogram);

// Adds `count` elements whose magnitude is at least 2^exponent and below twice that.
void add_to_bin(int exponent, std::uint64_t count, Histogram& histogram);

}  // namespace stepscope
