#include "model/store/ingest/recording_ingest.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "model/format/observation_kind.h"
#include "model/store/ingest/step_measurements.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

// Copies the state when it is first changed, since snapshots share it.
class StateEditor {
 public:
  explicit StateEditor(History& history) : history_(history) {}

  const RecordingState& now() const { return recording_state(history_); }
  RecordingState& edit() {
    if (!copy_) history_.recording = copy_ = std::make_shared<RecordingState>(now());
    return *copy_;
  }

 private:
  History& history_;
  std::shared_ptr<RecordingState> copy_;
};

void extend_pause(RecordingState& state, std::int64_t time_ns) {
  TimeRange& time = state.open_pause->time;
  if (time_ns <= time.end_ns) return;
  state.paused_ns += time_ns - std::exchange(time.end_ns, time_ns);
}

void begin_pause(RecordingState& state, std::int64_t time_ns) {
  if (!state.pauses.empty()) time_ns = std::max(time_ns, state.pauses.back().time.end_ns);
  state.open_pause = Pause{{time_ns, time_ns}, 0, state.unrecorded_steps()};
  ++state.pause_count;
}

void end_pause(RecordingState& state, std::int64_t time_ns) {
  // A step's end may show only in hindsight, after the pause was last seen to go on.
  Pause pause = *std::exchange(state.open_pause, std::nullopt);
  time_ns = std::max(time_ns, pause.time.begin_ns);
  state.paused_ns += time_ns - std::exchange(pause.time.end_ns, time_ns);
  if (state.pauses.size() == RecordingState::kMostPauses) {
    const auto all = std::exchange(state.pauses, {});
    for (std::size_t i = all.size() / 2; i < all.size(); ++i) state.pauses.push_back(all[i]);
  }
  state.pauses.push_back(pause);
}

void take(const Mark& mark, StateEditor& state) {
  const bool is_paused = state.now().open_pause.has_value();
  if (mark.kind == MarkKind::Paused && !is_paused) begin_pause(state.edit(), clamp_time(mark.time_ns));
  if (is_paused && (mark.kind == MarkKind::StillPaused || mark.kind == MarkKind::Resumed)) {
    state.edit().open_pause->steps = mark.subject;
    if (mark.kind == MarkKind::Resumed) end_pause(state.edit(), clamp_time(mark.time_ns));
  }
  if (mark.kind == MarkKind::DetailLevel) {
    state.edit().level = mark.subject == raw(DetailMode::All) ? DetailMode::All : DetailMode::Auto;
  }
}

void take(const Scalar& scalar, StateEditor& state) {
  if (scalar.kind < ScalarKind::CostStepsNs || scalar.kind > ScalarKind::SamplingPeriod) return;
  std::optional<MeasuredCost>& cost = state.edit().cost;
  if (!cost) cost.emplace();
  const auto value = static_cast<double>(to_count(scalar.value));
  if (scalar.kind == ScalarKind::CostStepsNs) cost->steps_ns = value;
  if (scalar.kind == ScalarKind::CostOwnNs) cost->own_ns = value;
  if (scalar.kind == ScalarKind::CostDetailNs) cost->detail_ns = value;
  if (scalar.kind == ScalarKind::CostAskedNs) cost->asked_ns = value;
  if (scalar.kind == ScalarKind::SamplingPeriod) cost->sampling_period = static_cast<std::int64_t>(value);
}

}  // namespace

void ingest_recording_state(const Summary& summary, History& history) {
  StateEditor state(history);
  for (const Mark& mark : summary.marks) take(mark, state);
  if (state.now().open_pause) extend_pause(state.edit(), clamp_time(summary.until_ns));
  for (const Scalar& scalar : summary.scalars) take(scalar, state);
  for (const Observation& seen : summary.observations) {
    if (seen.kind == ObservationKind::LimitReached && state.now().limits.size() < RecordingState::kMostLimits)
      state.edit().limits.push_back(seen.text);
  }
}

bool is_of_unrecorded_step(const History& history, std::int64_t time_ns, const Step& next) {
  if (!next.follows_pause || time_ns > next.time.begin_ns) return false;
  const RecordingState& state = recording_state(history);
  const auto unrecorded_by = [&](std::int64_t limit_ns) {
    const Pause* pause = state.last_pause_before(limit_ns);
    return pause == nullptr ? 0 : pause->earlier_steps + pause->steps;
  };
  return unrecorded_by(next.time.begin_ns) > unrecorded_by(time_ns);
}

}  // namespace stepscope
