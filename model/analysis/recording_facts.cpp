#include "model/analysis/recording_facts.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/analysis/units.h"
#include "model/format/detail_reason.h"
#include "model/store/recording_state.h"

namespace stepscope {

std::optional<Overhead> overhead_of(const History& history) {
  const std::optional<MeasuredCost>& cost = recording_state(history).cost;
  if (!cost) return std::nullopt;
  const double bare_ns = cost->steps_ns - cost->own_ns - cost->detail_ns - cost->asked_ns;
  if (bare_ns <= 0) return std::nullopt;
  return Overhead{100 * cost->own_ns / bare_ns, 100 * cost->detail_ns / bare_ns,
                  100 * cost->asked_ns / bare_ns, cost->sampling_period};
}

std::string cost_text(double percent) { return fmt::format("{:.{}f}%", percent, percent < 1 ? 2 : 1); }

std::vector<std::string> overhead_sentences(const Overhead& overhead) {
  std::vector<std::string> sentences{
      cost_text(overhead.own_percent) + " timed in the recorder: phases, loss and gradient norms.",
      fmt::format("{} for detail, from how much longer those steps took: anomalies and one step in {}.",
                  cost_text(overhead.detail_percent), count_text(overhead.sampling_period))};
  if (overhead.asked_percent > 0)
    sentences.push_back(cost_text(overhead.asked_percent) + " likewise, for detail asked for in the window.");
  sentences.emplace_back(
      "Left out: the opening steps, Python's calls to the recorder, counting allocations, and our threads.");
  return sentences;
}

DetailMode detail_level(const Process& process) {
  return recording_state(process.history).level.value_or(process.info.detail);
}

std::string pauses_text(const History& history) {
  const RecordingState& state = recording_state(history);
  if (state.pause_count == 0) return {};
  const std::string time = duration_text(state.paused_ns);
  // A history on disk joins the pauses within each bucket.
  const bool may_be_joined = std::ranges::any_of(state.pauses, [&](const Pause& pause) {
    return history.steps.bucket_at(pause.time.end_ns) != nullptr;
  });
  std::string text = may_be_joined ? "at least " : "";
  text += state.pause_count == 1
              ? "once, for " + time
              : fmt::format("{} times, for {} in all", count_text(state.pause_count), time);
  const std::int64_t steps = state.unrecorded_steps();
  if (steps == 0) return text;
  if (steps == 1) return text + "; the step that ended meanwhile has no number";
  return fmt::format("{}; the {} steps that ended meanwhile have no numbers", text, count_text(steps));
}

std::optional<std::int64_t> unrecorded_steps_before(const History& history, const Step& step) {
  const RecordingState& state = recording_state(history);
  if (const Pause* pause = state.last_pause_before(step.time.end_ns))
    return pause->earlier_steps + pause->steps;
  const bool has_all = state.pause_count == std::ssize(state.pauses) + (state.open_pause ? 1 : 0);
  return has_all ? std::optional<std::int64_t>(0) : std::nullopt;
}

std::string step_detail_text(const Step& step) {
  if (step.detail == StepDetail::Light) return "light: phases and norms, no operators";
  const std::string_view reason = reason_text(step.reason);
  return fmt::format("detailed{}{}{}", step.detail == StepDetail::Partial ? " in part" : "",
                     reason.empty() ? "" : ": ", reason);
}

bool is_sampled(const Process& process) {
  const History& history = process.history;
  if (process.info.trace) return false;
  const std::size_t windows = history.detail_windows.size() + (history.detail_since_ns ? 1 : 0);
  if (windows > 1 || process.evicted || recording_state(history).pause_count > 0) return true;
  if (!history.steps.empty()) return history.steps.back().detail != StepDetail::Full;
  // With no steps, the one window closes either with the recording or because sampling by time began.
  constexpr std::int64_t kLongestStopNs = 1'000'000'000;
  return !history.detail_windows.empty() &&
         process.time.end_ns - history.detail_windows.back().end_ns > kLongestStopNs;
}

std::string sampled_remark(const Process& process) { return is_sampled(process) ? ", in sampled steps" : ""; }

}  // namespace stepscope
