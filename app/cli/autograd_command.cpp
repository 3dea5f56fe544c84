#include <fmt/format.h>

#include "app/cli/choose_step.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/printable.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/trace_limits.h"
#include "model/format/error.h"
#include "model/store/paging.h"

namespace stepscope {

int autograd_command(const AutogradArguments& arguments) {
  const SnapshotPtr snapshot = load_sources({&arguments.source, 1});
  const auto at_step = with_step(choose_process(*snapshot, arguments.source, arguments.rank), arguments.step);
  const Process& process = *at_step;
  const bool is_whole_trace = process.info.trace && process.history.steps.empty();
  if (is_whole_trace && arguments.step != 0)
    throw Error("this trace marks no steps; --step 0 lists all its backward nodes");
  const TimeRange time = is_whole_trace ? kAllTime : detailed_step(process.history, arguments.step).time;

  if (!is_whole_trace) refuse_if_evicted(process, arguments.step);

  std::string lines;
  for (const SpanView& node : backward_nodes_in(process, time)) {
    lines += printable(autograd_line(process.catalog, node)) + '\n';
  }
  if (is_whole_trace && lines.empty()) throw Error(absent_from_trace(TraceContent::BackwardNodes).line());
  print_output(lines);
  if (is_whole_trace) print_warning("this trace marks no steps, so these are all its backward nodes");
  if (process.info.trace && process.catalog.specs.empty() && !lines.empty())
    print_warning(absent_from_trace(TraceContent::Shapes).line());
  if (!is_whole_trace && !warn_if_partial(process, arguments.step) && lines.empty()) {
    print_warning(fmt::format("no backward node ran in step {}", arguments.step));
  }
  return 0;
}

}  // namespace stepscope
