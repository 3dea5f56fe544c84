// Which processes are the ranks of one job. Several runs may be open at once, and a job may have restarted.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

using Job = std::map<std::int32_t, const Process*>;  // By rank.

// Among those with the same launcher and world size, the nth to start with a rank belongs to the nth job.
// Leaves out processes without a rank.
std::vector<Job> jobs_of(std::span<const Process* const> processes);
std::vector<Job> jobs_of(const Snapshot& snapshot);

}  // namespace stepscope
