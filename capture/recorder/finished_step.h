#pragma once

#include <cstdint>

namespace stepscope {

struct FinishedStep {
  std::int64_t number = 0;
  std::int64_t duration_ns = 0;
  bool detailed = false;
  std::int64_t own_ns = 0;  // Of that, inside the recorder.
  std::int64_t forward_passes = 0;
  bool follows_pause = false;  // So it may be only part of a step.
};

}  // namespace stepscope
