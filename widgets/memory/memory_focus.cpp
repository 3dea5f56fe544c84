#include "widgets/memory/memory_focus.h"

#include <QScopedValueRollback>

#include <algorithm>

#include "model/format/trace_gaps.h"
#include "model/store/paging.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/step_text.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/scope.h"

namespace stepscope {
namespace {

Table without_detail(const ViewState& state) {
  const History& history = state.process->history;
  const Step* step = state.selected_step();
  if (!step && state.selection.range && is_paged_out(*state.memory->process, *state.selection.range)) {
    return {.empty_title = "This range is not all in memory",
            .empty_hint = "It is being read, or is too long: select a shorter one, or a step."};
  }
  if (!step && (state.selection.range || state.selection.moment_ns)) {
    return {.offer = scope_of(state).offer,
            .empty_title = "Memory was not recorded in full here",
            .empty_hint = "Select a detailed step, or press M for the peak."};
  }
  if (!step) {
    return empty_table(state, "No allocations were recorded",
                       QString("Only detailed steps have them. ") + kDetailHint);
  }
  const std::int64_t number = *state.selection.step;
  if (step->compacted) return unrecorded_table(scope_of_step(*state.process, number));
  if (step->detail == StepDetail::Full && number >= std::ssize(state.memory->process->history.steps))
    return {.empty_title = "Adding up…"};
  if (const Scope scope = scope_of_step(*state.process, number); scope.evicted)
    return unrecorded_table(scope);
  if (step->detail != StepDetail::Light && is_paged_out(*state.memory->process, step->time))
    return {.empty_title = "Reading…"};
  Table table{.empty_title = QString("Step %1 was recorded without allocations").arg(number),
              .empty_hint = QString("Light steps keep only their peak and their total. ") + kDetailHint};
  if (step->detail == StepDetail::Partial)
    table.empty_title = QString("This part of step %1 was recorded without allocations").arg(number);
  if (const auto nearest = history.nearest_detailed_step(number); nearest && nearest != number)
    table.offer = Offer{QString("Go to step %1").arg(*nearest), {.step = nearest}};
  return table;
}

std::optional<std::int64_t> chosen_time_ns(const ViewState& state) {
  if (state.selection.moment_ns || !state.selection.range) return state.selection.moment_ns;
  const MemoryColumn whole = memory_columns(*state.memory->run, *state.selection.range, 1).front();
  return whole.state == MemoryColumn::State::Known ? whole.highest.time_ns : state.selection.range->begin_ns;
}

StepMemoryPtr chosen_step(const ViewState& state) {
  const RunMemory& run = *state.memory->run;
  if (state.selection.step) return run.of_step(*state.selection.step);
  const StepMemoryPtr usual = state.live ? state.memory->newest_complete_step() : run.peak_step;
  return usual || run.steps.empty() ? usual : run.steps.back();
}

}  // namespace

ShownMoment shown_moment(const ViewState& state) {
  if (!state.process) {
    return {.why_not = empty_table(state, "Nothing is recorded here",
                                   "Open a capture, or record one with: stepscope run train.py")};
  }
  if (const std::string_view why = why_trace_lacks(state.process->info, TracePart::Memory); !why.empty())
    return {.why_not = {.empty_title = "No memory to show", .empty_hint = display_text(why)}};
  if (!state.memory) return {.why_not = {.empty_title = "Adding up…"}};
  const auto time_ns = chosen_time_ns(state);
  const StepMemoryPtr step = time_ns ? state.memory->run->at(*time_ns) : chosen_step(state);
  if (!step) return {.why_not = without_detail(state)};
  const QString name = stretch_name(*state.memory->process, *step);
  if (!step->complete) {
    return {
        .why_not = {.empty_title = name + ": memory is incomplete",
                    .empty_hint =
                        "Some of its records were lost, or are still to come, so its sums would be wrong. "
                        "Select another step, or press M for the peak."}};
  }
  ShownMoment shown{.step = step, .time_ns = time_ns.value_or(step->peak.time_ns)};
  shown.name = shown.time_ns == step->peak.time_ns
                   ? name + (step == state.memory->run->peak_step &&
                                     state.memory->run->peak_bytes <= step->peak.bytes.total()
                                 ? ", the run's peak"
                                 : ", at its peak")
                   : QString("%1, %2 in").arg(name, duration_label(shown.time_ns - step->time.begin_ns));
  const auto is_shown = [&](const Refusal& refusal) {
    return refusal.allocator == step->allocator && refusal.seen.time_ns == shown.time_ns;
  };
  // In a light step that moment is all that is known, and need not be the step's peak.
  const bool is_listing =
      step->changes.empty() && std::ranges::any_of(state.memory->refusals, [&](const Refusal& refusal) {
        return refusal.seen.time_ns == step->time.end_ns;
      });
  if (is_listing || std::ranges::any_of(state.memory->refusals, is_shown))
    shown.name = name + ", as memory ran out";
  return shown;
}

MemoryFocus::MemoryFocus(Session& session, QObject* parent)
    : QObject(parent), session_(session), feed_(MemoryFeed::of(session)) {
  connect(&session, &Session::selection_changed, this, [this] {
    if (!selecting_) held_ns_.reset();
    Q_EMIT changed();
  });
  connect(&session, &Session::snapshot_changed, this, &MemoryFocus::changed);
  connect(&session, &Session::live_state_changed, this, &MemoryFocus::changed);
  connect(&feed_, &MemoryFeed::changed, this, &MemoryFocus::changed);
}

ViewState MemoryFocus::state() const {
  ViewState state = ViewState::of(session_);
  state.memory = feed_.shown();
  amend(state);
  return state;
}

void MemoryFocus::amend(ViewState& state) const {
  if (held_ns_) state.selection.moment_ns = held_ns_;
}

void MemoryFocus::select(const Selection& subject) {
  const QScopedValueRollback guard(selecting_, true);
  held_ns_ = subject.moment_ns;
  select_subject(session_, subject);
}

}  // namespace stepscope
