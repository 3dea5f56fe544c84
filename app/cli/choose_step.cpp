#include "app/cli/choose_step.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/cli/console.h"
#include "model/analysis/inventory.h"
#include "model/format/error.h"

namespace stepscope {

const Process& choose_process(const Snapshot& snapshot, const std::string& source,
                              std::optional<std::int32_t> rank) {
  if (snapshot.processes.empty()) {
    throw Error(source + " holds no steps; record a script that trains a model");
  }
  std::string labels;
  for (const auto& process : snapshot.processes) {
    if (!rank || process->info.rank == rank) return *process;
    labels += (labels.empty() ? "" : ", ") + process->label();
  }
  throw Error(
      fmt::format("{} has no rank {}, only {}; leave out --rank for the first", source, *rank, labels));
}

const Step& detailed_step(const History& history, std::int64_t number) {
  const std::int64_t count = std::ssize(history.steps);
  if (count == 0)
    throw Error("no step has finished; if the script has no optimizer, call stepscope.step() in it");
  const bool exists = number >= 0 && number < count;
  if (exists && history.steps[number].detail != StepDetail::Light) return history.steps[number];

  std::string cause = exists ? fmt::format("step {} is a light step, which records no operators", number)
                             : fmt::format("there is no step {} (the last is {})", number, count - 1);
  if (const CompactedSteps* bucket = history.steps.bucket_of(number)) {
    cause = fmt::format(
        "step {} is compacted: to bound a long run's size, only the extremes of steps {}-{} are kept", number,
        bucket->first_step, bucket->end_step - 1);
  }
  if (const auto nearest = history.nearest_detailed_step(number)) {
    throw Error(fmt::format("{}; the nearest detailed step is {}", cause, *nearest));
  }
  throw Error(cause + ", and no step is detailed; record again with --detail all");
}

void refuse_if_evicted(const Process& process, std::int64_t step) {
  if (!was_evicted(process, process.history.steps[step].time)) return;
  const auto nearest = nearest_step_in_capture(process, step);
  throw Error(fmt::format("the operators of step {} were removed to keep within --max-size; {}", step,
                          nearest ? fmt::format("the nearest step that has them is {}", *nearest)
                                  : "record again with a larger one"));
}

bool warn_if_partial(const Process& process, std::int64_t step) {
  const auto is_ready = [](const Coverage& part) { return part.availability == Availability::Ready; };
  if (std::ranges::all_of(process.coverage(process.history.steps[step].time), is_ready)) return false;
  print_warning(fmt::format("the capture holds only part of step {}, so nodes may be missing", step));
  return true;
}

}  // namespace stepscope
