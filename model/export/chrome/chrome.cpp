#include "model/export/chrome/chrome.h"

#include <algorithm>
#include <filesystem>

#include "model/export/chrome/events.h"
#include "model/export/chrome/json_text.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

using namespace chrome;

constexpr std::int64_t kSecondNs = 1'000'000'000;

std::string path_for(const Snapshot& snapshot, std::size_t index, const std::string& first_path) {
  if (index == 0) return first_path;
  const auto rank = snapshot.processes[index]->info.rank;
  const auto has_that_rank = [&](const auto& process) { return process->info.rank == rank; };
  const bool is_telling = rank && std::ranges::count_if(snapshot.processes, has_that_rank) == 1;
  return std::string(first_path)
      .insert(first_path.rfind(".json"),
              is_telling ? ".rank" + std::to_string(*rank) : ".process" + std::to_string(index));
}

// What makes shared times Unix times. 0 for a trace that had none.
std::int64_t unix_offset_ns(const Snapshot& snapshot) {
  const Process& first = *snapshot.processes.front();
  if (first.info.wall_clock_ns <= 0) return 0;
  return clamp_time(first.info.wall_clock_ns) - to_shared(snapshot, first, clamp_time(first.info.begin_ns));
}

// One for all files, since readers compare ranks by `ts` alone. It keeps `ts` small enough for a double to
// hold its nanoseconds, and clear of 0, which a profiler writes for a time that it failed to get.
std::int64_t base_time_ns(const Snapshot& snapshot) {
  if (std::ranges::any_of(snapshot.processes, [](const auto& each) { return each->info.wall_clock_ns <= 0; }))
    return 0;
  const std::int64_t begin_ns = wrapping_sum(snapshot.time.begin_ns, unix_offset_ns(snapshot));
  return std::max<std::int64_t>((begin_ns / kSecondNs) - 1, 0) * kSecondNs;
}

void write_process(const Snapshot& snapshot, const std::shared_ptr<const Process>& process,
                   const std::string& path, Overwrite overwrite, const std::stop_token& stop) {
  const std::int64_t base_ns = base_time_ns(snapshot);
  OutputFile file(path, overwrite);
  EventWriter out(file, path.ends_with(".gz"), clock_of(snapshot, *process),
                  wrapping_sum(unix_offset_ns(snapshot), -base_ns), stop);
  out.open(top_level_members(process->info, base_ns));
  Rows rows(*process, out);
  // A trace's steps are among its spans already.
  if (!process->info.trace) write_steps(*process, rows, out);
  write_spans(process, rows, out);
  write_memory(*process, rows, out);
  out.close();
  file.commit();
}

}  // namespace

bool is_chrome_path(std::string_view path) { return path.ends_with(".json") || path.ends_with(".json.gz"); }

std::vector<std::string> export_chrome(const Snapshot& snapshot, const std::string& path, Overwrite overwrite,
                                       const std::stop_token& stop) {
  if (!is_chrome_path(path))
    throw Error("cannot export to " + path + "; give it the ending .json or .json.gz");
  if (snapshot.processes.empty())
    throw Error("there are no spans or steps to export; record a script that trains");
  std::vector<std::string> paths;
  for (std::size_t index = 0; index < snapshot.processes.size(); ++index) {
    paths.push_back(path_for(snapshot, index, path));
    std::error_code ignored;
    // Before anything is written, so that a refusal leaves no part of a set.
    if (overwrite == Overwrite::Refuse && std::filesystem::exists(paths.back(), ignored))
      throw Error(paths.back() + " already exists; choose another name, or remove it first");
  }
  std::size_t written = 0;
  try {
    for (; written < paths.size(); ++written)
      write_process(snapshot, snapshot.processes[written], paths[written], overwrite, stop);
  } catch (const ExportStopped&) {
    paths.resize(written);
  }
  return paths;
}

}  // namespace stepscope
