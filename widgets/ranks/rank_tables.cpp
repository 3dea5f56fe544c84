#include "widgets/ranks/rank_tables.h"

#include <algorithm>
#include <array>
#include <functional>

#include "model/analysis/ranks/activity.h"
#include "model/analysis/ranks/call_text.h"
#include "model/analysis/ranks/rank_totals.h"
#include "widgets/ranks/call_subject.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostAveraged = 256;
constexpr std::size_t kListedArrivals = 16;

Cell time_cell(std::optional<std::int64_t> time_ns, const std::string& why_unknown) {
  return time_ns ? duration_cell(*time_ns) : absent_cell("not known", display_text(why_unknown));
}

Cell share_cell(const MeanTime& time, const MeanTime& whole, const std::string& why_unknown) {
  Cell cell = time_cell(time.mean_ns(), why_unknown);
  if (time.mean_ns() && whole.mean_ns() > 0)
    cell.share = std::min(1.0, static_cast<double>(*time.mean_ns()) / static_cast<double>(*whole.mean_ns()));
  return cell;
}

QString lateness_text(const JobIndex& job, const StepWaits& waits, std::int64_t step) {
  const auto place = waits.latest();
  if (!place) return waits.why_unknown.empty() ? "" : ": " + display_text(waits.why_unknown);
  const std::array late{LateStep::of(waits, step, *place)};
  return QString(": rank %1 was %2 late, ")
             .arg(job.rank_at(*place))
             .arg(duration_cell(late[0].late_ns).text) +
         display_text(activity_text(job[*place], activity_of(job, *place, late)));
}

Cell size_cell(const Collective& call) {
  Cell cell = bytes_cell(std::max(call.input_bytes, call.output_bytes));
  cell.tooltip = count_of(call.input_bytes, "byte") + " in, " + count_of(call.output_bytes, "byte") + " out";
  return cell;
}

TableRow arrival_row(const JobIndex& job, const MatchedCollective& matched, const Arrival& arrival) {
  const auto transfer_ns =
      arrival.waiting_ns ? std::optional(arrival.time->duration_ns() - *arrival.waiting_ns) : std::nullopt;
  Cell name{.text = display_text(job[arrival.place].label())};
  if (arrival.call->state == CollectiveState::Open) name.note = "still in it";
  if (arrival.call->state == CollectiveState::Failed) name.note = "failed";
  if (matched.last && &arrival == &matched.arrivals[*matched.last]) name.note = "last";
  return {.key = QString::number(job.rank_at(arrival.place)),
          .cells = {name, size_cell(*arrival.call), time_cell(arrival.waiting_ns, matched.why_unknown),
                    time_cell(transfer_ns, matched.why_unknown)},
          .subject = subject_of_call(job[arrival.place], *arrival.call)};
}

TableRow collective_row(const JobIndex& job, const MatchedCollective& matched) {
  const GroupDefinition& group = *matched.group;
  const Arrival first = std::ranges::max(matched.arrivals, {}, &Arrival::waiting_ns);
  const Arrival& last = matched.arrivals[matched.last.value_or(0)];
  const QString group_label = display_text(group_text(job[last.place], last.call->group));
  Cell name{.text = display_text(matched.name()), .tooltip = "Group " + group_label};
  if (matched.is_open()) {
    name.tone = Tone::Strong;
    name.note = matched.absent.empty() ? "open" : "open, lacks " + display_text(ranks_text(matched.absent));
  }
  TableRow row{
      .key = display_text(group.name) +
             QString(" %1 %2").arg(job.rank_at(matched.arrivals[0].place)).arg(matched.call().number),
      .cells = {name,
                size_cell(matched.call()),
                time_cell(first.waiting_ns, matched.why_unknown),
                time_cell(matched.transfer_ns, matched.why_unknown),
                matched.last ? count_cell(job.rank_at(last.place))
                             : absent_cell("?", display_text(matched.why_unknown)),
                {.text = group_label}},
      .subject = subject_of_call(job[last.place], *last.call)};

  std::vector<const Arrival*> latest_first;
  latest_first.reserve(matched.arrivals.size());
  for (const Arrival& arrival : matched.arrivals) latest_first.push_back(&arrival);
  std::ranges::stable_sort(latest_first, {}, &Arrival::waiting_ns);
  for (std::size_t i = 0; i < std::min(latest_first.size(), kListedArrivals); ++i)
    row.children.push_back(arrival_row(job, matched, *latest_first[i]));
  if (latest_first.size() > kListedArrivals) {
    row.children.push_back(
        {.key = "more",
         .cells = {{.text = "and " + count_of(latest_first.size() - kListedArrivals, "more rank"),
                    .tone = Tone::Derived}}});
  }
  return row;
}

Table no_collectives(const JobIndex& job, const Process& process, std::int64_t step) {
  if (process.info.trace && !process.distributed)
    return {.empty_title = "This trace does not describe its collectives",
            .empty_hint = "The GPU view lists their kernels. Record with stepscope run to match them."};
  if (std::ranges::none_of(job.processes(), [](const Process* each) { return each->distributed != nullptr; }))
    return {.empty_title = "No collective was recorded", .empty_hint = "These ranks have not communicated."};
  if (has_all_calls(process, step)) return {.empty_title = "No collective in this step"};
  return {.empty_title = "This step's collectives are not here",
          .empty_hint = "Only the newest are kept, and full buffers drop some. Select a later step."};
}

}  // namespace

std::vector<TableColumn> rank_columns() {
  return {{"Rank", "Click a row to show that rank in every view.", "rank 888"},
          {"Step", "The step's time.", "888.8 ms", true},
          {"Waiting", "In collectives, before the last rank had come. The transfer is not part of it.",
           "not known", true},
          {"Late by", "How much longer the typical other rank waited.", "not known", true},
          {"Clock",
           "What is added to its times to put them beside the first rank's, and how far that may be off.",
           "+8.88 ms ± 888 µs"},
          {"In collectives", "With any in flight: waiting and transfer, overlapped with work or not.",
           "not known", true, false, true},
          {"Host", "", "node-8888.cluster", false, false, true}};
}

Table rank_table(const ViewState& state, const std::stop_token& stop) {
  const auto job = state.process ? JobIndex::holding(*state.snapshot, *state.process) : std::nullopt;
  if (!job) return {};
  Table table;
  const std::optional<std::int64_t>& selected = state.selection.step;
  const std::vector<std::int64_t> steps =
      selected ? std::vector{*selected} : steps_with_waits(*job, kMostAveraged);
  std::vector<RankTotal> totals(job->size());
  std::string why_unknown = steps.empty() ? "no step has a timed collective" : "";
  table.caption =
      steps.empty() ? "No step has a timed collective" : "Mean of " + count_of(steps.size(), "step");
  for (const std::int64_t step : steps) {
    if (stop.stop_requested()) return table;
    const StepWaits waits = step_waits(*job, step);
    add_to_totals(waits, totals);
    if (!waits.why_unknown.empty()) why_unknown = waits.why_unknown;
    if (selected) table.caption = QString("Step %1").arg(step) + lateness_text(*job, waits, step);
  }
  if (const auto missing = job->missing_ranks(); !missing.empty() && !selected)
    table.caption += QStringLiteral(" · no recording of ") + display_text(ranks_text(missing));

  for (std::size_t place = 0; place < job->size(); ++place) {
    const Process& process = (*job)[place];
    const RankTotal& total = totals[place];
    const QString clock = display_text(clock_offset_text(*state.snapshot, process));
    table.rows.push_back({.key = QString::number(job->rank_at(place)),
                          .cells = {{.text = display_text(process.label()), .rank = job->rank_at(place)},
                                    time_cell(total.duration.mean_ns(), "it has no such step"),
                                    share_cell(total.waiting, total.duration, why_unknown),
                                    share_cell(total.late, total.duration, why_unknown),
                                    {.text = clock, .tone = Tone::Derived, .tooltip = clock},
                                    time_cell(total.in_collectives.mean_ns(), why_unknown),
                                    {.text = display_text(process.info.host)}},
                          .subject = {.process = process.stream}});
  }
  return table;
}

std::vector<TableColumn> collective_columns() {
  return {{"Collective", "With its number in its group. Click a row to go to the rank that came last.",
           "reduce_scatter 888"},
          {"Size", "Its input or its output on one rank, whichever is larger.", "888.8 MiB", true},
          {"Waiting", "Of the rank that came first, for the one that came last.", "not known", true},
          {"Transfer", "From when the last rank came.", "not known", true},
          {"Last", "The rank that came last.", "888", true},
          {"Group", "", "0 (default_pg): 888 ranks, gloo", false, false, true}};
}

Table collective_table(const ViewState& state, const std::stop_token& stop) {
  const auto job = state.process ? JobIndex::holding(*state.snapshot, *state.process) : std::nullopt;
  if (!job) return {};
  std::int64_t finished_by_all = job->step_count();
  for (const Process* process : job->processes())
    finished_by_all = std::min<std::int64_t>(finished_by_all, std::ssize(process->history.steps));
  const std::int64_t step = state.selection.step.value_or(std::max<std::int64_t>(finished_by_all - 1, 0));

  std::vector<MatchedCollective> all = match_collectives(*job, step);
  Table table = no_collectives(*job, *state.process, step);
  table.caption = QString("Step %1 · ").arg(step) + count_of(all.size(), "collective");
  if (all.empty()) table.caption = QString("Step %1").arg(step);
  if (!state.selection.step) {
    std::vector<MatchedCollective> open = open_collectives(*job);
    if (!open.empty()) table.caption += QString(" · %1 open").arg(open.size());
    std::erase_if(all, std::mem_fn(&MatchedCollective::is_open));
    all.insert(all.begin(), open.begin(), open.end());
  }
  for (const MatchedCollective& matched : all) {
    if (!stop.stop_requested()) table.rows.push_back(collective_row(*job, matched));
  }
  return table;
}

}  // namespace stepscope
