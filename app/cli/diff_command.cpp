#include "app/cli/choose_step.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/diff/run_diff.h"
#include "model/analysis/printable.h"
#include "model/format/error.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

Snapshot load_run(const std::string& source, std::optional<std::int32_t> rank) {
  Snapshot run = *load_sources({&source, 1});
  const Process* chosen = &choose_process(run, source, rank);
  if (rank) std::erase_if(run.processes, [&](const auto& process) { return process.get() != chosen; });
  return run;
}

}  // namespace

int diff_command(const DiffArguments& arguments) {
  const Snapshot a = load_run(arguments.a, arguments.rank);
  const Snapshot b = load_run(arguments.b, arguments.rank);
  const RunDiff diff = diff_runs(a, b, arguments.tolerance_percent);
  if (diff.processes.empty()) throw Error("the two runs have no rank in common; compare runs that have");
  print_output(arguments.json ? diff_json(diff)
                              : "A: " + printable(arguments.a) + "\nB: " + printable(arguments.b) + '\n' +
                                    diff_text(diff));
  for (const Snapshot* run : {&a, &b}) {
    if (const auto loss = paging_loss(*run)) print_warning(loss->message);
  }
  return 0;
}

}  // namespace stepscope
