#include "widgets/shared/recording_commands.h"

#include <algorithm>
#include <vector>

#include "model/store/recording_state.h"

namespace stepscope {
namespace {

// For the news of a step to get here, and for a command to get back.
constexpr std::int64_t kRoundTripNs = 750'000'000;
constexpr std::int64_t kShortestStepNs = 100'000;
constexpr std::int64_t kStepsForPace = 8;
constexpr std::int64_t kMostLeads = 8;  // A rank that is further behind does not train in step with the rest.

std::int64_t usual_step_ns(const History& history) {
  const std::optional<Pause>& pause = recording_state(history).open_pause;
  if (pause && pause->steps > 0) return pause->time.duration_ns() / pause->steps;
  std::vector<std::int64_t> durations_ns;
  const std::int64_t first = std::max<std::int64_t>(0, std::ssize(history.steps) - kStepsForPace);
  for (const Step& step : history.steps.exact_from(first)) {
    if (!step.follows_pause) durations_ns.push_back(step.time.duration_ns());
  }
  std::ranges::sort(durations_ns);
  return durations_ns.empty() ? kRoundTripNs : durations_ns[(durations_ns.size() - 1) / 2];
}

std::int64_t lead_steps(const History& history) {
  return 1 + (kRoundTripNs / std::max(usual_step_ns(history), kShortestStepNs));
}

// Sends `make(n)`, where n is a value of `count` that no rank will have passed. It is 0, for at once, where a
// process has no others to keep step with.
template <typename Count, typename Make>
void send_to_all(Session& session, const Snapshot& run, Count count, Make make) {
  std::int64_t common = 0;
  std::size_t ranks = 0;
  for (const auto& process : run.processes) {
    if (process->ended || !process->info.rank) continue;
    ++ranks;
    common = std::max<std::int64_t>(common, count(process->history) + lead_steps(process->history));
  }
  for (const auto& process : run.processes) {
    if (process->ended) continue;
    const bool keeps_step = ranks > 1 && process->info.rank &&
                            common - count(process->history) <= kMostLeads * lead_steps(process->history);
    session.send(process->stream, make(keeps_step ? common : 0));
  }
}

std::int64_t step_count(const History& history) { return std::ssize(history.steps); }
std::int64_t unrecorded_count(const History& history) { return recording_state(history).unrecorded_steps(); }

}  // namespace

void record_in_full(Session& session, const Snapshot& run) {
  send_to_all(session, run, step_count, [](std::int64_t step) { return RecordInFull{step, kStepsInFull}; });
}

void set_detail_level(Session& session, const Snapshot& run, DetailMode level) {
  send_to_all(session, run, step_count,
              [level](std::int64_t step) { return SetDetailLevel{step, level == DetailMode::All}; });
}

void pause_recording(Session& session, const Snapshot& run) {
  send_to_all(session, run, step_count, [](std::int64_t step) { return PauseRecording{step}; });
}

// Ranks that leave out equally many steps give the same numbers to the ones that follow.
void resume_recording(Session& session, const Snapshot& run) {
  send_to_all(session, run, unrecorded_count, [](std::int64_t steps) { return ResumeRecording{steps}; });
}

bool is_recording_paused(const Process& process) {
  return !process.ended && recording_state(process.history).open_pause;
}

}  // namespace stepscope
