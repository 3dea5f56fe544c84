#include "model/analysis/ranks/job_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

namespace stepscope {
namespace {

constexpr std::int32_t kLargestWorld = 1 << 20;  // A capture may claim any size.

}  // namespace

JobIndex::JobIndex(const Snapshot& snapshot, const Job& job) : snapshot_(&snapshot) {
  std::map<std::pair<std::string_view, std::int32_t>, std::uint32_t> numbers;
  for (const auto& [rank, process] : job) {
    processes_.push_back(process);
    world_size_ = std::max({world_size_, std::min(process->info.world_size, kLargestWorld),
                            std::min(rank, kLargestWorld - 1) + 1});
    if (process->history.steps.size() > pacemaker().history.steps.size()) pacemaker_ = size() - 1;
    auto& own_numbers = group_numbers_.emplace_back();
    if (!process->distributed) continue;
    for (const auto& [id, group] : process->distributed->groups) {
      // Groups that have no member in common may share a name.
      const auto [entry, is_new] =
          numbers.try_emplace({group.name, group.ranks.empty() ? 0 : group.ranks.front()}, groups_.size());
      if (is_new) groups_.push_back(&group);
      own_numbers[id] = entry->second;
    }
  }
}

std::vector<JobIndex> JobIndex::all_of(const Snapshot& snapshot) {
  std::vector<JobIndex> jobs;
  for (const Job& job : jobs_of(snapshot)) {
    if (jobs.emplace_back(snapshot, job).world_size() < 2) jobs.pop_back();
  }
  return jobs;
}

std::optional<JobIndex> JobIndex::holding(const Snapshot& snapshot, const Process& process) {
  for (JobIndex& job : all_of(snapshot)) {
    if (std::ranges::count(job.processes(), process.stream, &Process::stream) > 0) return std::move(job);
  }
  return std::nullopt;
}

std::optional<std::size_t> JobIndex::place_of(std::int32_t rank) const {
  const auto found =
      std::ranges::lower_bound(processes_, rank, {}, [](const Process* each) { return *each->info.rank; });
  if (found == processes_.end() || (*found)->info.rank != rank) return std::nullopt;
  return found - processes_.begin();
}

std::vector<std::int32_t> JobIndex::missing_ranks() const {
  std::vector<std::int32_t> missing;
  for (std::int32_t rank = 0; rank < world_size_; ++rank) {
    if (!place_of(rank)) missing.push_back(rank);
  }
  return missing;
}

const Process& JobIndex::pacemaker() const { return *processes_[pacemaker_]; }

std::int64_t JobIndex::step_count() const { return std::ssize(pacemaker().history.steps); }

const Step* JobIndex::step(std::size_t place, std::int64_t number) const {
  const StepLog& steps = processes_[place]->history.steps;
  if (number < 0 || number >= std::ssize(steps)) return nullptr;
  const Step& found = steps[number];
  return found.compacted ? nullptr : &found;
}

std::optional<std::uint32_t> JobIndex::group_number(std::size_t place, GroupId group) const {
  const auto found = group_numbers_[place].find(group);
  return found == group_numbers_[place].end() ? std::nullopt : std::optional(found->second);
}

std::string ranks_text(std::span<const std::int32_t> ranks) {
  constexpr std::size_t kMostParts = 4;
  std::vector<std::string> parts;
  for (std::size_t first = 0; first < ranks.size();) {
    if (parts.size() == kMostParts && first + 1 < ranks.size()) {
      parts.push_back(fmt::format("{} more", ranks.size() - first));
      break;
    }
    std::size_t last = first;
    while (last + 1 < ranks.size() && std::int64_t{ranks[last]} + 1 == ranks[last + 1]) ++last;
    if (last - first < 2) last = first;
    parts.push_back(last == first ? std::to_string(ranks[first])
                                  : fmt::format("{} to {}", ranks[first], ranks[last]));
    first = last + 1;
  }
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += i + 1 == parts.size() ? " and " : ", ";
    text += parts[i];
  }
  return text;
}

}  // namespace stepscope
