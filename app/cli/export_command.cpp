#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "app/cli/choose_step.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/export_tensor.h"
#include "app/cli/load.h"
#include "model/analysis/recording_facts.h"
#include "model/export/chrome/chrome.h"
#include "model/export/csv.h"
#include "model/export/pack.h"
#include "model/format/error.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

// An option that would be ignored is refused, since the file would not be what was asked for.
void check_usage(const ExportArguments& arguments) {
  const std::string& output = arguments.output;
  const bool is_tensor = output.ends_with(".npy");
  if (!is_tensor && !is_chrome_path(output) && !output.ends_with(".stepscope") && !output.ends_with(".csv"))
    throw Error("cannot export to " + output +
                "; give it the ending .stepscope, .json, .json.gz, .csv or .npy");
  if (is_tensor && !arguments.parameter)
    throw Error("a .npy file holds one tensor; name it with --parameter PATH");
  if (!is_tensor && (arguments.parameter || arguments.step || arguments.of || !arguments.model.empty()))
    throw Error(
        "--parameter, --step, --of and --model choose a tensor; leave them out, or export to a .npy file");
  if (arguments.rank && output.ends_with(".stepscope"))
    throw Error("a capture file holds every rank; leave out --rank");
  std::error_code ignored;
  if (!arguments.force && std::filesystem::is_regular_file(output, ignored))
    throw Error(output + " already exists; choose another name, or add --force to replace it");
}

Snapshot load_chosen_ranks(const ExportArguments& arguments) {
  Snapshot snapshot = *load_sources({&arguments.source, 1});
  if (!arguments.rank) return snapshot;
  const Process* chosen = &choose_process(snapshot, arguments.source, arguments.rank);
  std::erase_if(snapshot.processes, [&](const auto& process) { return process.get() != chosen; });
  return snapshot;
}

}  // namespace

int export_command(const ExportArguments& arguments) {
  check_usage(arguments);
  const Overwrite overwrite = arguments.force ? Overwrite::Replace : Overwrite::Refuse;
  const std::string& output = arguments.output;
  if (output.ends_with(".stepscope")) {
    warn_of(pack_capture(arguments.source, output, overwrite));
    return 0;
  }
  OutputFile file(output, overwrite);  // First, so that a bad path fails before a long read.
  if (output.ends_with(".npy")) {
    export_tensor(arguments, file);
    return 0;
  }
  const Snapshot snapshot = load_chosen_ranks(arguments);
  if (output.ends_with(".csv")) {
    export_csv(snapshot, file);
    if (std::ranges::any_of(snapshot.processes, [](const auto& process) { return is_sampled(*process); }))
      print_error("the rows are those of sampled steps, so their sums are not the whole run's");
  } else if (const auto paths = export_chrome(snapshot, output, overwrite); paths.size() > 1) {
    print_error(fmt::format("a trace holds one process, so there are {} files: {}", paths.size(),
                            fmt::join(paths, ", ")));
  }
  if (const auto loss = paging_loss(snapshot)) print_warning(loss->message);
  return 0;
}

}  // namespace stepscope
