// Histories take the place of old summaries. Each function throws Error if the folder cannot be changed.
#pragma once

#include <cstdint>

#include "capture/retention/stream_on_disk.h"

namespace stepscope {

// Of the sealed summary segments for which no history stands yet.
std::uint64_t uncompacted_bytes(const StreamFiles& files);

// Writes a history that stands for every sealed segment. Removes no summary.
void compact_sealed(StreamOnDisk& stream);

// The oldest summaries, up to the next history. False if there are no sealed ones.
bool evict_oldest_summaries(StreamOnDisk& stream);

// For a stream that has no writer: leaves one history, within the allowance, and no summary. False if that
// is what it has already.
bool compact_all(StreamOnDisk& stream);

}  // namespace stepscope
