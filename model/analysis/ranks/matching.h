// Collectives matched across the ranks of a job, with the wait for others told from the transfer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/analysis/ranks/job_index.h"

namespace stepscope {

inline constexpr std::int64_t kBeforeSteps = -1;  // As a step: what precedes step 0.

// One rank's part in a collective.
struct Arrival {
  std::size_t place = 0;
  const Collective* call = nullptr;
  bool is_in_step = true;  // On this rank too, it was called in the step that was asked about.
  // Until it completed, on the rank's own clock. Of one that a device ran, its kernels' time if recorded.
  std::optional<TimeRange> time;
  std::optional<std::int64_t> waiting_ns;  // For the rank that came last.
};

struct MatchedCollective {
  const GroupDefinition* group = nullptr;
  std::vector<Arrival> arrivals;     // By rank; never empty.
  std::vector<std::int32_t> absent;  // Members of which there is no such call.
  // These two, and the waits, are known only if every member's time is.
  std::optional<std::size_t> last;          // Among the arrivals.
  std::optional<std::int64_t> transfer_ns;  // What it took the last rank, which waited for no one.
  std::string why_unknown;

  const Collective& call() const { return *arrivals.front().call; }
  bool is_open() const;
  const Arrival* arrival_of(std::size_t place) const;
  std::string name() const;  // "all_reduce 57"
};

// Whether the rank's calls of that step are all still here: none dropped, and none forgotten for its age.
bool has_all_calls(const Process& process, std::int64_t step);
// In the order of the calls. The step may be kBeforeSteps, or the one still open.
std::vector<const Collective*> calls_in(const Process& process, std::int64_t step);

// Those that any rank called in its step of that number, in the order of the lowest rank that did.
std::vector<MatchedCollective> match_collectives(const JobIndex& job, std::int64_t step);
// Those that some rank is still in.
std::vector<MatchedCollective> open_collectives(const JobIndex& job);

std::int64_t step_of_call(const Process& process, std::int64_t begin_ns);
// The `c10d::` operator of a call, in a detailed step; and the call of such an operator or of its kernel.
std::optional<SpanView> span_of(const Process& process, const Collective& call);
const Collective* call_of(const Process& process, const SpanView& view);

}  // namespace stepscope
