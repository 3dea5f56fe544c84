// The order of the sections, and those on a step, a range and the run.
#include "widgets/inspector/sheet.h"

#include <QDateTime>

#include <algorithm>

#include "model/analysis/distributed_facts.h"
#include "model/analysis/gpu/device_work.h"
#include "model/analysis/inventory.h"
#include "model/analysis/recording_facts.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"
#include "model/format/detail_reason.h"
#include "model/store/clocks.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/step_text.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/scope.h"

namespace stepscope {
namespace {

bool has_device_memory(const Process& process) {
  return !process.history.device_memory.empty() || !process.device_allocations.empty();
}

void add_bytes(const QString& label, std::optional<std::uint64_t> bytes, Section& section) {
  if (bytes) section.add(label, display_text(bytes_text(*bytes)));
}

void add_phases(const Step& step, Section& section) {
  const std::int64_t duration_ns = step.time.duration_ns();
  const auto add = [&](const QString& name, std::int64_t time_ns) {
    if (time_ns <= 0 || duration_ns <= 0) return;
    const double percent = 100.0 * static_cast<double>(time_ns) / static_cast<double>(duration_ns);
    section.add(name.front().toUpper() + name.mid(1),
                duration_cell(time_ns).text + QString(" (%1%)").arg(percent, 0, 'f', 1));
  };
  std::int64_t other_ns = duration_ns;
  for (const Phase phase : kPhases) {
    add(phase_name(phase), step.phase_ns[raw(phase)]);
    other_ns -= step.phase_ns[raw(phase)];
  }
  add("Other", other_ns);
}

void add_compacted(const Process& process, const CompactedSteps& bucket, std::int64_t number,
                   Section& section) {
  for (const auto& [label, text] : compacted_facts(bucket, number))
    section.add(label.front().toUpper() + label.mid(1), text);
  for (const auto& [name, values] : bucket.digest->logged)
    section.add(display_text(process.catalog.text(name)), digest_label(values, number, value_label));
  const auto offer = scope_of_step(process, number).offer;
  if (offer) section.link({}, offer->text + ", which is detailed", offer->subject);
}

Section step_section(const Process& process, std::int64_t number) {
  const Step& step = process.history.steps[number];
  Section section{"Selected", QString("Step %1").arg(number)};
  if (const CompactedSteps* bucket = process.history.steps.bucket_of(number)) {
    add_compacted(process, *bucket, number, section);
    return section;
  }
  if (step.skipped) section.add("Skipped", "by GradScaler", Tone::Strong);
  section.add("Duration", duration_cell(step.time.duration_ns()));
  add_phases(step, section);
  if (step.loss) section.add("Loss", value_cell(*step.loss));
  if (step.gradient_norm) section.add("Grad norm", value_cell(*step.gradient_norm));
  for (const auto& [name, values] : process.history.logged) {
    const auto after = std::ranges::upper_bound(values, number, {}, &LoggedValue::step);
    if (after == values.begin() || (after - 1)->step != number) continue;
    section.add(display_text(process.catalog.text(name)), value_cell((after - 1)->value));
  }
  add_bytes(has_device_memory(process) ? "Live on CPU" : "Live memory", step.live_bytes, section);
  add_bytes(has_device_memory(process) ? "Peak on CPU" : "Peak memory", step.peak_bytes, section);
  const Scope scope = scope_of_step(process, number);
  const QString lack = scope.evicted ? "in detail, since removed by --max-size" : "light, without operators";
  section.add("Recorded", scope.recorded ? "in detail" + scope.caveat : lack);
  section.add("Why", display_text(reason_text(step.reason)));
  if (const auto missed = unrecorded_steps_before(process.history, step); missed > 0)
    section.add("Iteration", QString("%1, counting paused ones").arg(number + *missed));
  if (scope.offer) section.link({}, scope.offer->text + ", which is detailed", scope.offer->subject);
  if (step.gradient_pass_ns > 0) section.add("Gradient pass", duration_cell(step.gradient_pass_ns));
  return section;
}

Section range_section(const ViewState& state, const std::stop_token& stop) {
  const TimeRange range = *state.selection.range;
  const History& history = state.process->history;
  Section section{"Selected range", duration_cell(range.duration_ns()).text};
  for (const auto& [label, time_ns] : {std::pair("From", range.begin_ns), {"To", range.end_ns}}) {
    section.add(label, moment_text(state, time_ns));
    if (const auto step = history.step_at(time_ns)) {
      section.link({}, QString("in step %1").arg(*step), {.step = step});
    }
  }
  const Scope scope = paged_in_scope_of(state);
  if (scope.recorded) {
    section.add("Spans", count_cell(totals_in(*state.process, range, stop).spans).text + scope.caveat);
  } else {
    section.add("Spans", scope.evicted ? "removed by --max-size" : "not recorded", Tone::Absent);
  }
  return section;
}

Section run_section(const ViewState& state) {
  const Process& process = *state.process;
  const ProcessInfo& info = process.info;
  const History& history = process.history;
  Section section{info.trace ? "Trace" : "Run", display_text(process.label())};
  if (info.trace) section.add("File", display_text(info.trace->file_name));
  for (const auto& [device, name] : devices_with_work(process))
    section.add(QString("GPU %1").arg(device), display_text(name));
  section.add("Command", display_text(info.command));
  section.add("Host", display_text(info.host));
  section.add("Clock", display_text(alignment_text(*state.snapshot, process)));
  section.add("Shards", display_text(missing_shards_text(process)), Tone::Strong);
  section.add("PyTorch", display_text(info.torch_version));
  if (info.wall_clock_ns > 0) {
    const QDateTime began = QDateTime::fromMSecsSinceEpoch(info.wall_clock_ns / 1'000'000);
    section.add("Began", began.toString("yyyy-MM-dd HH:mm:ss"));
  }
  section.add("Duration", duration_cell(process.time.duration_ns()));
  section.add("Steps", count_cell(history.steps.size()));
  section.add("Detailed", count_cell(detailed_step_count(history)));
  if (history.steps.compacted_count() > 0)
    section.add("Compacted", count_cell(history.steps.compacted_count()));
  section.add("Paused", display_text(pauses_text(history)));
  section.add("Spans", count_cell(process.totals.spans).text + display_text(sampled_remark(process)));
  section.add("Dropped", count_cell(history.dropped_spans).text,
              history.dropped_spans > 0 ? Tone::Strong : Tone::Value);
  add_bytes(has_device_memory(process) ? "Peak on CPU" : "Peak memory", history.peak_bytes, section);
  return section;
}

}  // namespace

QString moment_text(const ViewState& state, std::int64_t time_ns) {
  time_ns = to_shared(*state.snapshot, *state.process, time_ns);
  return QString::number(static_cast<double>(time_ns - state.snapshot->time.begin_ns) / 1e9, 'f', 6) + " s";
}

void Section::add(const QString& label, const QString& text, Tone tone) {
  if (!text.isEmpty()) facts.push_back({label, text, tone});
}

void Section::link(const QString& label, const QString& text, const Selection& subject) {
  if (!text.isEmpty()) facts.push_back({label, text, Tone::Value, subject});
}

Sheet describe(const ViewState& state, const std::stop_token& stop) {
  Sheet sheet;
  if (!state.process) return sheet;
  const Selection& selection = state.selection;
  if (selection.tensor != TensorId::None) describe_tensor(state, stop, sheet);
  describe_parameter(state, sheet);
  describe_collective(state, sheet);
  if (selection.span) describe_span(state, stop, sheet);
  describe_module(state, stop, sheet);
  describe_optimizer(state, sheet);
  if (selection.range) sheet.push_back(range_section(state, stop));
  if (state.selected_step()) sheet.push_back(step_section(*state.process, *selection.step));
  if (!sheet.empty()) return sheet;
  describe_open_work(state, sheet);
  sheet.push_back(run_section(state));
  if (const std::int64_t count = std::ssize(state.process->history.steps); count > 0) {
    sheet.push_back(step_section(*state.process, count - 1));
    sheet.back().kind = "Latest";
  }
  return sheet;
}

}  // namespace stepscope
