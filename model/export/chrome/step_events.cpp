#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "model/analysis/open_items.h"
#include "model/export/chrome/events.h"
#include "model/export/chrome/json_text.h"
#include "model/store/recording_state.h"

namespace stepscope::chrome {
namespace {

constexpr std::string_view kCategory = R"("stepscope")";
constexpr std::array<std::string_view, kPhaseCount> kPhaseNames{R"("data")", R"("forward")", R"("backward")",
                                                                R"("optimizer")"};
constexpr std::array<std::string_view, 3> kDetailNames{R"("light")", R"("partial")", R"("full")"};

bool crosses(const Lane& lane, TimeRange step) {
  const auto crosses_at = [&](std::int64_t edge_ns) {
    const auto view = lane.span_at(edge_ns);
    if (!view || view->span.begin_ns >= edge_ns || view->span.end_ns <= edge_ns) return false;
    return view->span.begin_ns > step.begin_ns || view->span.end_ns < step.end_ns;
  };
  return crosses_at(step.begin_ns) || crosses_at(step.end_ns);
}

// The spans of a row must nest, or Perfetto leaves some out.
bool steps_nest_on(const Process& process, ThreadId thread) {
  return std::ranges::none_of(process.lanes, [&](const auto& entry) {
    return entry.first.thread == thread &&
           std::ranges::any_of(process.history.steps.exact(),
                               [&](const Step& step) { return crosses(entry.second, step.time); });
  });
}

void write_counter(std::string_view name, std::optional<double> value, Row row, std::int64_t time_ns,
                   EventWriter& out) {
  if (!value || !std::isfinite(*value)) return;
  out.counter(name, row, time_ns);
  out.argument("value", fmt::to_string(*value));
}

// JSON has no numbers for NaN and Inf.
void write_number(std::string_view key, std::optional<double> value, EventWriter& out) {
  if (value)
    out.argument(key, std::isfinite(*value) ? fmt::to_string(*value) : fmt::format("\"{}\"", *value));
}

// Open spans are among their threads' spans.
void write_open_items(const Process& process, Rows& rows, EventWriter& out) {
  std::optional<Row> row;
  std::vector<OpenItem> items = open_items(process);
  std::ranges::stable_sort(items, {}, [](const OpenItem& item) { return item.time.begin_ns; });
  for (const OpenItem& item : items) {
    if (item.span) continue;
    if (!row) row = rows.add("Still open");
    out.span(kCategory, json_string(item.name), *row, item.time);
    out.argument("finished", "false");
  }
}

}  // namespace

void write_steps(const Process& process, Rows& rows, EventWriter& out) {
  const History& history = process.history;
  if (!history.steps.empty()) {
    const bool nests = history.steps.compacted().empty() && !process.pages &&
                       rows.main_thread() != ThreadId::None && steps_nest_on(process, rows.main_thread());
    const Row row = nests ? rows.of(rows.main_thread()) : rows.add("Steps");
    for (const CompactedSteps& bucket : history.steps.compacted()) {
      out.span(kCategory, fmt::format("\"steps {}-{}, compacted\"", bucket.first_step, bucket.end_step - 1),
               row, bucket.stand_in.time);
    }
    for (const Step& step : history.steps.exact()) {
      out.span(R"("user_annotation")", fmt::format("\"ProfilerStep#{}\"", step.number), row, step.time);
      out.argument("Detail", kDetailNames.at(raw(step.detail)));
      write_number("Loss", step.loss, out);
      write_number("Gradient norm", step.gradient_norm, out);
      write_counter(R"("Loss")", step.loss, row, step.time.end_ns, out);
      write_counter(R"("Gradient norm")", step.gradient_norm, row, step.time.end_ns, out);
    }
  }
  if (!history.phases.empty()) {
    const Row row = rows.add("Phases");
    for (const PhaseInterval& phase : history.phases)
      out.span(kCategory, kPhaseNames.at(raw(phase.phase)), row, phase.time);
  }
  write_open_items(process, rows, out);
  // So that no reader takes these for times in which nothing ran.
  std::optional<Row> gaps;
  const RecordingState& recording = recording_state(history);
  const char* light_name = recording.pause_count > 0 ? R"("no operators: light steps or a pause")"
                                                     : R"("no operators: light steps")";
  if (recording.pause_count > 0) {
    const Row row = rows.add("Pauses");
    for (const Pause& pause : recording.pauses_within(process.time))
      out.span(kCategory, R"("recording paused")", row, pause.time);
  }
  for (const Coverage& part : process.coverage(process.time)) {
    if (part.availability == Availability::Ready || part.time.duration_ns() == 0) continue;
    if (part.availability == Availability::PagedOut) continue;
    if (!gaps) gaps = rows.add("Not recorded");
    const bool is_light = part.availability == Availability::NotRecorded;
    const char* const loss = part.availability == Availability::Evicted ? R"("removed by --max-size")"
                                                                        : R"("records are missing")";
    out.span(kCategory, is_light ? light_name : loss, *gaps, part.time);
  }
}

}  // namespace stepscope::chrome
