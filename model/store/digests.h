// Making digests of exact steps, and reading those of a History.
#pragma once

#include <cstdint>

#include "model/format/digest.h"
#include "model/store/history.h"

namespace stepscope {

// Of exact steps without a gap; at least one.
Digest digest_of(const History& history, std::int64_t first_step, std::int64_t end_step);

// The buckets added up. Its step_count() spans the exact steps between them too.
Digest merged(std::span<const CompactedSteps> buckets);

// Makes a digest from a file safe to read. False if nothing can be made of it.
bool make_valid(Digest& digest);

}  // namespace stepscope
