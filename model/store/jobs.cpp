#include "model/store/jobs.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

namespace stepscope {

std::vector<Job> jobs_of(std::span<const Process* const> processes) {
  std::vector<const Process*> by_start(processes.begin(), processes.end());
  std::ranges::sort(by_start, {}, [](const Process* process) {
    return std::tuple(process->info.wall_clock_ns, process->info.begin_ns, process->stream);
  });
  std::vector<Job> jobs;
  std::map<std::pair<std::string_view, std::int32_t>, std::vector<std::size_t>> launches;
  for (const Process* process : by_start) {
    const ProcessInfo& info = process->info;
    if (!info.rank || info.role != ProcessRole::Trainer) continue;
    std::vector<std::size_t>& alike = launches[{info.job, info.world_size}];
    auto place =
        std::ranges::find_if(alike, [&](std::size_t job) { return !jobs[job].contains(*info.rank); });
    if (place == alike.end()) {
      place = alike.insert(alike.end(), jobs.size());
      jobs.emplace_back();
    }
    jobs[*place][*info.rank] = process;
  }
  return jobs;
}

std::vector<Job> jobs_of(const Snapshot& snapshot) {
  std::vector<const Process*> processes;
  processes.reserve(snapshot.processes.size());
  for (const auto& process : snapshot.processes) processes.push_back(process.get());
  return jobs_of(processes);
}

}  // namespace stepscope
