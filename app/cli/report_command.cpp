#include <chrono>
#include <stop_token>

#include "app/cli/closing_check.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/findings/diagnose.h"
#include "model/analysis/report.h"
#include "model/analysis/report_findings.h"
#include "model/format/error.h"
#include "model/sources/source.h"
#include "model/store/paging.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

// Somebody is waiting for their prompt, however long the run was. This bounds the memory too.
constexpr auto kBriefReadingTime = std::chrono::seconds(2);

Diagnosis report_in_brief(const std::string& source) {
  const auto deadline = std::chrono::steady_clock::now() + kBriefReadingTime;
  std::stop_source stop;
  const auto watch_the_time = [&](const SourceProgress& progress) {
    const bool is_all_read = progress.bytes_total > 0 && progress.bytes_done == progress.bytes_total;
    if (!is_all_read && std::chrono::steady_clock::now() > deadline) stop.request_stop();
  };
  Store store;
  read_source(source, store, {.stop = stop.get_token(), .on_progress = watch_the_time});
  const SnapshotPtr snapshot = store.snapshot();
  Diagnosis diagnosis = diagnose(*snapshot);
  print_output(
      findings_in_brief(*snapshot, diagnosis, stop.stop_requested() ? Extent::Start : Extent::Whole));
  return diagnosis;
}

Diagnosis report_in_full(const ReportArguments& arguments) {
  const SnapshotPtr snapshot = load_sources(arguments.sources);
  Diagnosis diagnosis = diagnose(*snapshot);
  print_output(arguments.json ? report_json(*snapshot, diagnosis) : report_text(*snapshot, diagnosis));
  if (const auto loss = paging_loss(*snapshot)) print_warning(loss->message);
  return diagnosis;
}

}  // namespace

int report_command(const ReportArguments& arguments) {
  if (arguments.closing) run_closing_check(arguments.sources.front());
  if (arguments.brief && (arguments.json || arguments.sources.size() > 1))
    throw Error("--brief takes one SOURCE and writes text; leave it out for several, or for --json");
  const Diagnosis diagnosis =
      arguments.brief ? report_in_brief(arguments.sources.front()) : report_in_full(arguments);
  return arguments.fail_on_findings && has_warning_or_error(diagnosis) ? 1 : 0;
}

}  // namespace stepscope
