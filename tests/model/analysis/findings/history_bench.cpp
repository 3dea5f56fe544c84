// Memory and time as a run grows far beyond the history's budget.
//   history_bench [PARAMETERS STEPS BUDGET_MIB]
#include <fmt/format.h>
#include <sys/resource.h>

#include <ctime>
#include <string>

#include "model/analysis/findings/diagnose.h"
#include "model/store/ingest/compaction.h"
#include "model/store/store.h"
#include "tests/support/long_run.h"

namespace stepscope {
namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::int64_t peak_resident_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

void measure(std::uint32_t parameters, std::int64_t steps, std::size_t budget_bytes) {
  constexpr std::int64_t kLines = 5;
  fmt::print("{} parameters, a budget of {} MiB\n{:>10} {:>8} {:>8} {:>12} {:>13} {:>10} {:>12}\n",
             parameters, budget_bytes >> 20, "steps", "exact", "buckets", "history MiB", "peak RSS MiB",
             "us a step", "diagnose ms");
  Store store;
  store.set_history_budget(budget_bytes);
  LongRun run(parameters);
  const std::int64_t steps_per_line = steps / kLines;
  for (std::int64_t line = 0; line < kLines; ++line) {
    const double began = cpu_seconds();
    run.add_steps(store, steps_per_line);
    const double added = cpu_seconds();
    const SnapshotPtr snapshot = store.snapshot();
    diagnose(*snapshot);
    const History& history = snapshot->processes.front()->history;
    fmt::print("{:>10} {:>8} {:>8} {:>12} {:>13} {:>10.1f} {:>12.0f}\n", history.steps.size(),
               history.steps.exact().size(), history.steps.compacted().size(), history_bytes(history) >> 20,
               peak_resident_mib(), (added - began) * 1e6 / static_cast<double>(steps_per_line),
               (cpu_seconds() - added) * 1e3);
  }
}

}  // namespace
}  // namespace stepscope

int main(int count, char** arguments) {
  using stepscope::measure;
  if (count == 4) {
    measure(std::stoul(arguments[1]), std::stoll(arguments[2]), std::stoull(arguments[3]) << 20);
    return 0;
  }
  measure(8, 10'000'000, std::size_t{64} << 20);
  measure(5000, 15'000, stepscope::Store::kDefaultHistoryBytes);
}
