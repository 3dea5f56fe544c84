#include "widgets/gpu/gpu_tables.h"

#include <algorithm>

#include "model/analysis/gpu/idle_gaps.h"
#include "model/analysis/gpu/launches.h"
#include "model/store/clocks.h"
#include "widgets/gpu/gpu_scope.h"
#include "widgets/shared/gpu_look.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kListedGaps = 100;
constexpr qsizetype kLongestTooltip = 600;

double ratio(std::int64_t part, std::int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

Cell with_bar(Cell cell, double share) {
  cell.share = share;
  return cell;
}

Cell percent_cell(double share) { return {.text = percent_label(share), .rank = share}; }

Cell mean_cell(std::int64_t total_ns, std::uint64_t count) {
  return duration_cell(total_ns / static_cast<std::int64_t>(count));
}

// The template arguments, which often tell kernels of one name apart, follow as a note.
Cell work_name_cell(std::string_view name) {
  const std::string_view brief = short_work_name(name);
  const std::string_view rest =
      name.substr(static_cast<std::size_t>(brief.data() - name.data()) + brief.size());
  const QString whole = display_text(name);
  return {
      .text = display_text(brief),
      .note = display_text(rest.starts_with('<') ? rest : "")
                  .remove("at::native::")
                  .remove("(anonymous namespace)::"),
      .tooltip = whole.size() > kLongestTooltip ? whole.left(kLongestTooltip) + QStringLiteral("…") : whole};
}

TableRow gap_row(const ViewState& state, const ExplainedGap& explained, std::int64_t longest_ns) {
  const Process& process = *state.process;
  const auto& [gap, cpu] = explained;
  const QString activity = display_text(activity_text(process, cpu));
  const auto step = process.history.step_at(gap.time.end_ns);
  TableRow row{.key = QString::number(gap.time.begin_ns),
               .subject = {.process = process.stream, .range = gap.time}};
  row.cells = {
      {.text = activity, .tooltip = activity},
      with_bar(duration_cell(gap.time.duration_ns()), ratio(gap.time.duration_ns(), longest_ns)),
      {.text = display_text(cause_text(gap))},
      step ? count_cell(*step) : Cell{},
      duration_cell(to_shared(*state.snapshot, process, gap.time.begin_ns) - state.snapshot->time.begin_ns)};
  const auto add_span = [&](const QString& role, const Span& span, Cell name) {
    name.text.prepend(role);
    row.children.push_back({.key = role,
                            .cells = {std::move(name)},
                            .subject = {.process = process.stream, .span = span.ref()}});
  };
  if (const auto span = cpu.innermost())
    add_span("CPU: ", *span, {.text = display_text(process.span_name(*span))});
  add_span("Ended by: ", gap.next.span, work_name_cell(process.catalog.text(gap.next.span.name)));
  return row;
}

QString band_label(std::int64_t from_ns, std::int64_t limit_ns, bool is_last) {
  const auto round = [](std::int64_t time_ns) {
    return duration_cell(time_ns).text.remove(".00").remove(".0");
  };
  if (is_last) return round(from_ns) + " or more";
  return from_ns == 0 ? "under " + round(limit_ns) : round(from_ns) + " to " + round(limit_ns);
}

}  // namespace

std::vector<TableColumn> kernel_columns() {
  return {
      {"Kernel or copy", "Click a row to go to its longest run.", "vectorized_elementwise_kernel <4, Fill"},
      {"GPU time", "The sum of its durations on the GPU.", "8888.8 ms", true},
      {"Share", "Of the sum over all rows.", "888.8%", true},
      {"Count", "How often it ran. Nothing is extrapolated.", "888,888", true},
      {"Mean", "GPU time divided by count.", "888.8 ms", true},
      {"Class", "By its name, as Holistic Trace Analysis has it.", "communication"},
      {"Delay", "The mean time from the end of the launching call to its start.", "888.8 ms", true},
      {"Longest", "Its longest run.", "888.8 ms", true, false, true},
      {"Bytes", "Copied or filled, in all.", "88.8 MiB", true, false, true},
  };
}

Table kernel_table(const ViewState& state, const std::stop_token& stop) {
  const GpuScope scope(state);
  if (scope.empty) return *scope.empty;
  const Process& process = *state.process;
  const WorkSummary summary = summarise_work(process, scope.work, stop);
  std::int64_t all_ns = 0;
  for (const WorkTotal& total : summary.totals) add_saturating(all_ns, total.total_ns);
  Table table = scope.table("No GPU work here");
  for (const WorkTotal& total : summary.totals) {
    const std::string_view name = process.catalog.text(total.name);
    table.rows.push_back(
        {.key = QString("%1 %2").arg(raw(total.kind)).arg(raw(total.name)),
         .cells = {work_name_cell(name),
                   with_bar(duration_cell(total.total_ns),
                            ratio(total.total_ns, summary.totals.front().total_ns)),
                   percent_cell(ratio(total.total_ns, all_ns)),
                   count_cell(total.count),
                   mean_cell(total.total_ns, total.count),
                   {.text = display_text(class_name(classify_work(name))), .tone = Tone::Derived},
                   total.launched > 0 ? mean_cell(total.delay_ns, total.launched)
                                      : absent_cell(QStringLiteral("–"), "Its launches were not recorded."),
                   duration_cell(total.longest_ns),
                   total.bytes > 0 ? bytes_cell(total.bytes) : Cell{}},
         .subject = {.process = process.stream, .span = total.longest}});
  }
  return table;
}

std::vector<TableColumn> gap_columns() {
  return {
      {"Meanwhile on the CPU", "What the CPU was in for at least half of the gap. Click a row to go there.",
       "cudaMemcpyAsync in aten::copy_, in"},
      {"GPU idle", "Recorded time in which no stream ran anything.", "8888.8 ms", true},
      {"Next work was",
       "Not launched yet: the GPU waited for the CPU. Already queued: it waited for an event, another "
       "process or "
       "the driver.",
       "launch not recorded"},
      {"Step", "In which the gap ended.", "8,888", true},
      {"At", "From the start of the recording.", "888.8 ms", true},
  };
}

Table gap_table(const ViewState& state, const std::stop_token& stop) {
  const GpuScope scope(state);
  if (scope.empty) return *scope.empty;
  const auto time = scope.device_time(*state.process, stop);
  if (!time) return scope.table("No GPU work here");
  LongestGaps gaps(kListedGaps);
  break_down(*state.process,
             {.time = *time, .on_gap = [&](const IdleGap& gap) { gaps.add(gap); }, .stop = stop});
  Table table = scope.table("No idle time between recorded work");
  if (gaps.seen() > kListedGaps)
    table.caption += QStringLiteral(" · the longest %1 of ").arg(kListedGaps) + count_of(gaps.seen(), "gap");
  const std::vector<ExplainedGap> longest = gaps.explain(*state.process);
  for (const ExplainedGap& gap : longest)
    table.rows.push_back(gap_row(state, gap, longest.front().gap.time.duration_ns()));
  return table;
}

std::vector<TableColumn> delay_columns() {
  return {
      {"Launch delay",
       "From the end of the launching call to the start of the work. Short: the GPU was waiting for it. "
       "Long: it "
       "stood in a queue. Click a row to go to its longest delay."},
      {"Launches", "Kernels, copies and fills.", "888,888,888,888,888", true},
      {"Share", "Of those whose launch was recorded.", "888.8%", true},
      {"GPU time", "The sum of their durations.", "8888.8 ms", true},
  };
}

Table delay_table(const ViewState& state, const std::stop_token& stop) {
  const GpuScope scope(state);
  if (scope.empty) return *scope.empty;
  const LaunchDelays delays = summarise_work(*state.process, scope.work, stop).delays;
  Table table = scope.table(delays.without_call > 0 ? "The calls that launched this work were not recorded"
                                                    : "No GPU work here");
  if (delays.launched == 0) return table;
  if (delays.without_call > 0)
    table.caption +=
        QStringLiteral(" · %1 without a recorded launch").arg(count_cell(delays.without_call).text);
  std::int64_t from_ns = 0;
  for (const DelayBand& band : delays.bands) {
    const double share = static_cast<double>(band.count) / static_cast<double>(delays.launched);
    const QString label =
        band_label(std::exchange(from_ns, band.limit_ns), band.limit_ns, &band == &delays.bands.back());
    TableRow& row = table.rows.emplace_back(TableRow{label,
                                                     {{.text = label},
                                                      with_bar(count_cell(band.count), share),
                                                      percent_cell(share),
                                                      duration_cell(band.work_ns)}});
    if (band.count > 0) row.subject = {.process = state.process->stream, .span = band.slowest};
  }
  return table;
}

}  // namespace stepscope
