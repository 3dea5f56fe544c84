// A process's clock and shards in words, as the views and the report give them. Not yet
// printable().
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/store/snapshot.h"

namespace stepscope {

// Of its shared times, over its whole recording. None if it is not known.
std::optional<std::int64_t> worst_uncertainty_ns(const Snapshot& snapshot, const Process& process);
// "aligned with rank 0's to within 310 µs, by shared collectives". Empty if all share one clock.
std::string alignment_text(const Snapshot& snapshot, const Process& process);
std::string missing_shards_text(const Process& process);  // Empty if none are.
// "Shard(0): summed over 4 ranks". Empty for a gradient that is this process's alone.
std::string placement_text(const Process& process, const GradientSample& sample);

}  // namespace stepscope
