#include "model/analysis/recording_json.h"

#include <vector>

#include "model/analysis/compilations.h"
#include "model/analysis/recording_facts.h"
#include "model/format/detail_reason.h"
#include "model/store/recording_state.h"

namespace stepscope {

void add_recording_json(const Process& process, Json& report) {
  const RecordingState& state = recording_state(process.history);
  report["sampled"] = is_sampled(process);
  report["overhead"] = nullptr;
  if (const auto overhead = overhead_of(process.history)) {
    report["overhead"] = {{"percent", overhead->percent()},
                          {"own_percent", overhead->own_percent},
                          {"detail_percent", overhead->detail_percent},
                          {"asked_percent", overhead->asked_percent},
                          {"sampling_period", overhead->sampling_period}};
  }
  report["unrecorded_steps"] = state.unrecorded_steps();
  report["pauses"] = Json::array();
  for (const Pause& pause : state.pauses_within(kAllTime)) {
    report["pauses"].push_back({{"begin_us", microseconds(pause.time.begin_ns - process.time.begin_ns)},
                                {"duration_us", microseconds(pause.time.duration_ns())},
                                {"next_step", process.history.steps.first_ending_after(pause.time.begin_ns)},
                                {"steps", pause.steps}});
  }
  report["evicted_detail"] = Json::array();
  for (const TimeRange time : process.evicted ? *process.evicted : std::vector<TimeRange>()) {
    report["evicted_detail"].push_back({{"begin_us", microseconds(time.begin_ns - process.time.begin_ns)},
                                        {"duration_us", microseconds(time.duration_ns())}});
  }
  report["compilations"] = Json::array();
  for (const Compilation& each : compilations_in(process.history, kAllTime)) {
    report["compilations"].push_back({{"subject", each.subject},
                                      {"earlier", each.earlier},
                                      {"step", process.history.step_holding(each.time.begin_ns)},
                                      {"source", process.catalog.text(each.source)},
                                      {"begin_us", microseconds(each.time.begin_ns - process.time.begin_ns)},
                                      {"duration_us", microseconds(each.time.duration_ns())}});
  }
  report["limits"] = state.limits;
}

Json detail_reason_json(const Step& step) {
  const std::string_view text = reason_text(step.reason);
  return text.empty() ? Json() : Json(text);
}

}  // namespace stepscope
