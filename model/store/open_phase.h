#pragma once

#include <cstdint>

#include "model/store/history.h"

namespace stepscope {

struct OpenPhase {
  Phase phase{};
  std::uint32_t subject = 0;  // As in its mark.
  TimeRange time;             // Until it was last seen.
};

}  // namespace stepscope
