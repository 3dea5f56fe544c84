#include "widgets/shared/recording_commands.h"

#include <algorithm>

#include "model/store/recording_state.h"

namespace stepscope {
namespace {

// For the news of a step to get here, and for a command to get back.
constexpr std::int64_t kRoundTripNs = 750'000'000;
constexpr std::int64_t kShortestStepNs = 100'000;
constexpr std::int64_t kStepsForPace = 8;

std::int64_t quick_step_ns(const Process& process) {
  const auto& steps = process.history.steps;
  std::int64_t quickest_ns = kRoundTripNs;
  for (std::int64_t step = std::max<std::int64_t>(0, std::ssize(steps) - kStepsForPace);
       step < std::ssize(steps); ++step)
    quickest_ns = std::min(quickest_ns, steps[step].time.duration_ns());
  const std::optional<Pause>& pause = recording_state(process.history).open_pause;
  if (pause && pause->steps > 0)
    quickest_ns = std::min(quickest_ns, pause->time.duration_ns() / pause->steps);
  return std::max(quickest_ns, kShortestStepNs);
}

// What `count` will not have passed in any process. A process that runs alone need not wait.
template <typename Count>
std::int64_t safely_ahead(const Snapshot& run, Count count) {
  std::int64_t ahead = 0;
  std::size_t running = 0;
  for (const auto& process : run.processes) {
    if (process->ended) continue;
    ++running;
    ahead =
        std::max<std::int64_t>(ahead, count(process->history) + 1 + (kRoundTripNs / quick_step_ns(*process)));
  }
  return running > 1 ? ahead : 0;
}

std::int64_t common_step(const Snapshot& run) {
  return safely_ahead(run, [](const History& history) { return std::ssize(history.steps); });
}

void send_to_all(Session& session, const Snapshot& run, const Command& command) {
  for (const auto& process : run.processes) {
    if (!process->ended) session.send(process->stream, command);
  }
}

}  // namespace

void record_in_full(Session& session, const Snapshot& run) {
  send_to_all(session, run, RecordInFull{common_step(run), kStepsInFull});
}

void set_detail_level(Session& session, const Snapshot& run, DetailMode level) {
  send_to_all(session, run, SetDetailLevel{common_step(run), level == DetailMode::All});
}

void pause_recording(Session& session, const Snapshot& run) {
  send_to_all(session, run, PauseRecording{common_step(run)});
}

// Ranks that leave out equally many steps give the same numbers to the ones that follow.
void resume_recording(Session& session, const Snapshot& run) {
  const auto unrecorded = [](const History& history) { return recording_state(history).unrecorded_steps(); };
  send_to_all(session, run, ResumeRecording{safely_ahead(run, unrecorded)});
}

bool is_recording_paused(const Process& process) {
  return !process.ended && recording_state(process.history).open_pause;
}

}  // namespace stepscope
