// What has held from some step to the last, through compacted steps too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/format/digest.h"
#include "model/store/history.h"

namespace stepscope {

struct GradientTail {
  std::size_t begin = 0;        // In the log.
  std::int64_t first_step = 0;  // It may be the first of a bucket.
  std::size_t compacted_steps = 0;
};

// None, or all zero.
bool is_idle(const GradientSample& sample);
bool was_always_idle(const GradientDigest& gradient);

// `holds_throughout` says whether `holds` was true in every step of a bucket.
GradientTail tail_of(const History& history, ParameterId parameter, bool (*holds)(const GradientSample&),
                     bool (*holds_throughout)(const GradientDigest&));

// In how many compacted steps from that one on it had a gradient other than zero.
std::size_t compacted_gradient_count(const History& history, ParameterId parameter, std::int64_t first_step);

}  // namespace stepscope
