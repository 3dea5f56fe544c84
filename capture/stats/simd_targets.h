// The instruction sets that the statistics are compiled for. Include it before any Highway header.
// The others add compile time and no instruction that these loops use. All have vectors of a fixed size.
#pragma once

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))

#include <hwy/detect_targets.h>

// Highway 1.0.3 has neither.
#ifndef HWY_SSE2
#define HWY_SSE2 0
#endif
#ifndef HWY_NEON_WITHOUT_AES
#define HWY_NEON_WITHOUT_AES 0
#endif
