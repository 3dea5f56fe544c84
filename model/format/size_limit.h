// How large a capture may grow, as `--max-size` and the APIs spell it.
#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope {

inline constexpr std::uint64_t kDefaultMaxBytes = 10'000'000'000;
inline constexpr std::uint64_t kLeastMaxBytes = 1'000'000;

// "500MB", "1.5 GiB", "2g" or a number of bytes; empty for the default. Throws Error for anything else.
std::uint64_t parse_size_limit(std::string_view text);

}  // namespace stepscope
