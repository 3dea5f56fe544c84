#include "model/store/recording_state.h"

#include <algorithm>

#include "model/store/history.h"

namespace stepscope {

std::int64_t RecordingState::unrecorded_steps() const {
  const Pause* last = last_pause_before(kAllTime.end_ns);
  return last == nullptr ? 0 : last->earlier_steps + last->steps;
}

const Pause* RecordingState::last_pause_before(std::int64_t time_ns) const {
  if (open_pause && open_pause->time.begin_ns < time_ns) return &*open_pause;
  const auto after =
      std::ranges::lower_bound(pauses, time_ns, {}, [](const Pause& pause) { return pause.time.begin_ns; });
  return after == pauses.begin() ? nullptr : &after[-1];
}

std::vector<Pause> RecordingState::pauses_within(TimeRange range) const {
  std::vector<Pause> found;
  auto pause = std::ranges::upper_bound(pauses, range.begin_ns, {},
                                        [](const Pause& each) { return each.time.end_ns; });
  for (; pause != pauses.end() && pause->time.begin_ns < range.end_ns; ++pause) found.push_back(*pause);
  if (open_pause && intersection(open_pause->time, range).duration_ns() > 0) found.push_back(*open_pause);
  return found;
}

const RecordingState& recording_state(const History& history) {
  static const RecordingState kUneventful;
  return history.recording ? *history.recording : kUneventful;
}

}  // namespace stepscope
