// The layout of the four floating types, and conversions between them, of which Highway 1.0 has only some.
#pragma once

#include <hwy/base.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace stepscope {

template <class T>
constexpr int kMantissaBits = std::is_same_v<T, hwy::bfloat16_t> ? 7
                              : sizeof(T) == 2                   ? 10
                              : sizeof(T) == 4                   ? 23
                                                                 : 52;
template <class T>
constexpr hwy::MakeUnsigned<T> kExponentMask =
    (hwy::SignMask<T>() - 1) >> kMantissaBits<T> << kMantissaBits<T>;

// Rounds to the nearest, as torch does.
template <class To, class From>
To converted(From value) {
#ifdef HWY_HAVE_SCALAR_F16_TYPE  // Since 1.1
  return hwy::ConvertScalarTo<To>(value);
#else
  if constexpr (std::is_same_v<From, hwy::float16_t>) {
    return std::bit_cast<_Float16>(value);
  } else if constexpr (std::is_same_v<From, hwy::bfloat16_t>) {
    return hwy::F32FromBF16(value);
  } else if constexpr (std::is_same_v<To, hwy::float16_t>) {
    return std::bit_cast<To>(static_cast<_Float16>(value));
  } else if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = std::isnan(value) ? 0x7FC00000 : bits + 0x7FFF + ((bits >> 16) & 1);
    return std::bit_cast<To>(static_cast<std::uint16_t>(rounded >> 16));
  } else {
    return value;
  }
#endif
}

}  // namespace stepscope
