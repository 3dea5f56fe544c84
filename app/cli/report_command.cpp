#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/report.h"

namespace stepscope {

int report_command(const ReportArguments& arguments) {
  const SnapshotPtr snapshot = load_sources(arguments.sources);
  print_output(arguments.json ? report_json(*snapshot) : report_text(*snapshot));
  if (arguments.fail_on_findings)
    print_warning("this version looks for no findings, so none can fail the report");
  return 0;
}

}  // namespace stepscope
