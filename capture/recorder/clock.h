#pragma once

#include <chrono>
#include <cstdint>

namespace stepscope {

// The host's monotonic clock, which the processes of a run share.
inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace stepscope
