#include "widgets/tables/scope.h"

#include <set>

#include "model/analysis/inventory.h"
#include "model/analysis/recording_facts.h"
#include "model/analysis/units.h"
#include "model/store/paging.h"
#include "model/store/recording_state.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/text.h"

namespace stepscope {
namespace {

constexpr const char* kLostCaveat = ", some records lost";
constexpr const char* kPagedOutCaveat = ", only the part in memory";

Scope scope_of_time(const Process& process, TimeRange time, const QString& name) {
  std::set<Availability> found;
  for (const Coverage& part : process.coverage(time)) {
    if (part.time.duration_ns() > 0) found.insert(part.availability);
  }
  Scope scope{.time = time, .name = name};
  const Pause* pause = recording_state(process.history).last_pause_before(time.begin_ns + 1);
  scope.paused = pause != nullptr && pause->time.end_ns >= time.end_ns;
  scope.recorded = found.size() > found.count(Availability::NotRecorded) + found.count(Availability::Evicted);
  scope.evicted = !scope.recorded && found.contains(Availability::Evicted);
  if (found.contains(Availability::NotRecorded)) scope.caveat += ", detailed parts only";
  if (found.contains(Availability::Dropped)) scope.caveat += kLostCaveat;
  if (found.contains(Availability::Loading)) scope.caveat += ", not all read yet";
  if (found.contains(Availability::Evicted)) scope.caveat += ", some removed by --max-size";
  if (found.contains(Availability::PagedOut)) scope.caveat += kPagedOutCaveat;
  return scope;
}

std::optional<Offer> offer_near(const Process& process, std::int64_t step) {
  const auto nearest = nearest_step_in_capture(process, step);
  if (!nearest || *nearest == step) return std::nullopt;
  return Offer{QString("Go to step %1").arg(*nearest), {.step = nearest}};
}

}  // namespace

Scope scope_of_step(const Process& process, std::int64_t step) {
  const Step& found = process.history.steps[step];
  Scope scope = scope_of_time(process, found.time, QString("Step %1").arg(step));
  if (found.detail == StepDetail::Light) scope.recorded = false;
  if (found.compacted) scope.compacted = why_compacted(*process.history.steps.bucket_of(step));
  if (found.detail == StepDetail::Full) scope.caveat.remove(", detailed parts only");
  if (!scope.recorded) scope.offer = offer_near(process, step);
  return scope;
}

Scope scope_of(const ViewState& state) {
  const Process& process = *state.process;
  if (const auto& range = state.selection.range) {
    Scope scope =
        scope_of_time(process, *range, "Selected " + display_text(duration_text(range->duration_ns())));
    const auto step = process.history.step_at(range->begin_ns);
    if (!scope.recorded && step) scope.offer = offer_near(process, *step);
    return scope;
  }
  if (state.selected_step()) return scope_of_step(process, *state.selection.step);
  Scope scope = scope_of_time(process, process.time, "Whole run");
  scope.time.reset();
  scope.caveat.remove(", detailed parts only");
  if (is_sampled(process)) scope.caveat.prepend(" (sampled)");
  scope.recorded = true;
  return scope;
}

Scope paged_in_scope_of(const ViewState& state) {
  Scope scope = scope_of(state);
  scope.caveat.remove(kPagedOutCaveat);
  if (!scope.caveat.contains(kLostCaveat) &&
      unreadable_pages(*state.process, scope.time.value_or(kAllTime)) > 0)
    scope.caveat += kLostCaveat;
  return scope;
}

Table unrecorded_table(const Scope& scope) {
  if (scope.paused)
    return {.empty_title = scope.name + " was not recorded", .empty_hint = "The recording was paused."};
  if (!scope.compacted.isEmpty()) {
    return {.offer = scope.offer,
            .empty_title = scope.name + " is compacted",
            .empty_hint = scope.compacted.front().toUpper() + scope.compacted.mid(1) + "."};
  }
  if (scope.evicted) {
    return {.offer = scope.offer,
            .empty_title = scope.name + " no longer has its operators",
            .empty_hint = "The oldest were removed to keep the capture within --max-size."};
  }
  return {.offer = scope.offer,
          .empty_title = scope.name + " was recorded without operators",
          .empty_hint = QString("Light steps keep phases, loss and gradient norms. ") + kDetailHint};
}

}  // namespace stepscope
