// A process's clock, collectives and shards in words, as the views and the report give them. Not yet
// printable().
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/format/distributed.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Of its shared times, over its whole recording. None if it is not known.
std::optional<std::int64_t> worst_uncertainty_ns(const Snapshot& snapshot, const Process& process);
// "aligned with rank 0's to within 310 µs, by shared collectives". Empty if all share one clock.
std::string alignment_text(const Snapshot& snapshot, const Process& process);
std::string missing_shards_text(const Process& process);  // Empty if none are.

std::string group_text(const Process& process, GroupId group);  // "0 (default_pg): 4 ranks, gloo"
std::string size_text(const Collective& call);                  // "1.00 MiB in, 4.00 MiB out"
std::string outcome_text(const Collective& call);               // "completed after 3.10 ms"

// The call that a `c10d::` operator made, unless it has been forgotten.
std::optional<Collective> collective_of(const Process& process, const Span& span);

}  // namespace stepscope
