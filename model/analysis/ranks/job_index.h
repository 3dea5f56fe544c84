// The ranks of one job, side by side. It points into a snapshot, which must outlive it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/store/distributed.h"
#include "model/store/jobs.h"

namespace stepscope {

class JobIndex {
 public:
  JobIndex(const Snapshot& snapshot, const Job& job);

  // Those of two ranks or more, recorded or not.
  static std::vector<JobIndex> all_of(const Snapshot& snapshot);
  static std::optional<JobIndex> holding(const Snapshot& snapshot, const Process& process);

  const Snapshot& snapshot() const { return *snapshot_; }
  // The recorded ranks, in order. A rank's index here is called its place.
  const std::vector<const Process*>& processes() const { return processes_; }
  std::size_t size() const { return processes_.size(); }
  const Process& operator[](std::size_t place) const { return *processes_[place]; }
  std::int32_t rank_at(std::size_t place) const { return *processes_[place]->info.rank; }
  std::optional<std::size_t> place_of(std::int32_t rank) const;

  std::int32_t world_size() const { return world_size_; }
  std::vector<std::int32_t> missing_ranks() const;
  std::int64_t step_count() const;                                 // Of the rank that has most.
  const Process& pacemaker() const;                                // That rank.
  const Step* step(std::size_t place, std::int64_t number) const;  // Null unless it is finished and exact.

  // The same number on every member of a process group. None if its definition was lost.
  std::optional<std::uint32_t> group_number(std::size_t place, GroupId group) const;
  const GroupDefinition& group(std::uint32_t number) const { return *groups_[number]; }

 private:
  const Snapshot* snapshot_;
  std::vector<const Process*> processes_;
  std::int32_t world_size_ = 0;
  std::size_t pacemaker_ = 0;
  std::vector<const GroupDefinition*> groups_;
  std::vector<std::map<GroupId, std::uint32_t>> group_numbers_;  // By place.
};

// "rank 3", "ranks 0 and 2", "ranks 0 to 6, 8 and 12 more". They must be in order.
std::string ranks_text(std::span<const std::int32_t> ranks);

}  // namespace stepscope
