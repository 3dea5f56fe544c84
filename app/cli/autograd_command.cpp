#include <fmt/format.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/printable.h"
#include "model/analysis/span_queries.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

const Process& choose_process(const Snapshot& snapshot, const AutogradArguments& arguments) {
  if (snapshot.processes.empty()) {
    throw Error(arguments.source + " holds no steps; record a script that trains a model");
  }
  std::string labels;
  for (const auto& process : snapshot.processes) {
    if (!arguments.rank || process->info.rank == arguments.rank) return *process;
    labels += (labels.empty() ? "" : ", ") + process->label();
  }
  throw Error(fmt::format("{} has no rank {}, only {}; leave out --rank for the first", arguments.source,
                          *arguments.rank, labels));
}

const Step& detailed_step(const History& history, std::int64_t number) {
  const std::int64_t count = std::ssize(history.steps);
  if (count == 0)
    throw Error("no step has finished; if the script has no optimizer, call stepscope.step() in it");
  const bool exists = number >= 0 && number < count;
  if (exists && history.steps[number].detail != StepDetail::Light) return history.steps[number];

  const std::string cause = exists
                                ? fmt::format("step {} is a light step, which records no operators", number)
                                : fmt::format("there is no step {} (the last is {})", number, count - 1);
  if (const auto nearest = history.nearest_detailed_step(number)) {
    throw Error(fmt::format("{}; the nearest detailed step is {}", cause, *nearest));
  }
  throw Error(cause + ", and no step is detailed; record again with --detail all");
}

}  // namespace

int autograd_command(const AutogradArguments& arguments) {
  const SnapshotPtr snapshot = load_sources({&arguments.source, 1});
  const Process& process = choose_process(*snapshot, arguments);
  const Step& step = detailed_step(process.history, arguments.step);

  std::string lines;
  for (const SpanView& node : backward_nodes_in(process, step.time)) {
    lines += printable(autograd_line(process.catalog, node)) + '\n';
  }
  print_output(lines);
  const auto is_ready = [](const Coverage& part) { return part.availability == Availability::Ready; };
  if (!std::ranges::all_of(process.coverage(step.time), is_ready)) {
    print_warning(
        fmt::format("the capture holds only part of step {}, so nodes may be missing", arguments.step));
  } else if (lines.empty()) {
    print_warning(fmt::format("no backward node ran in step {}", arguments.step));
  }
  return 0;
}

}  // namespace stepscope
