#include "model/analysis/findings/non_finite/search.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/analysis/findings/non_finite/trace.h"
#include "model/format/observation_kind.h"

namespace stepscope::non_finite {
namespace {

constexpr std::int64_t kMostStepsToReference = 8192;  // Twice the longest distance between detailed steps.
constexpr std::int64_t kMostStepsToRecurrence = 4;
constexpr std::uint64_t kMostTracedSpans = 400'000;

bool is_ready(const Process& process, TimeRange range) {
  return std::ranges::all_of(process.coverage(range),
                             [](const Coverage& part) { return part.availability == Availability::Ready; });
}

Signatures usual_origins(const Process& process, const Episode& episode, const std::stop_token& stop) {
  const auto reference = reference_step(process, episode);
  if (!reference || *reference >= episode.first) return {};
  return Trace(process, process.history.steps[*reference].time, {}, stop).signatures();
}

OriginPtr origin_of_damage(const Process& process, const Damage& damage, const Signatures& usual,
                           const std::stop_token& stop) {
  const Trace trace(process, process.history.steps[damage.step].time, usual, stop);
  const OriginPtr into_loss = damage.in_loss ? trace.into_loss() : nullptr;
  return into_loss ? into_loss : trace.into_gradients(damage.gradients);
}

// How far back from a step the operators are all here and not too many. Set-up counts too.
std::int64_t earliest_traceable_ns(const Process& process, std::int64_t step) {
  const auto& steps = process.history.steps;
  const auto detailed =
      std::max<std::int64_t>(1, std::ranges::count(steps.exact(), StepDetail::Full, &Step::detail));
  const auto most_steps =
      static_cast<std::int64_t>(kMostTracedSpans / ((process.totals.spans / detailed) + 1)) + 1;
  std::int64_t first = step;
  while (first > 0 && step - first < most_steps && is_traceable(process, first - 1)) --first;
  if (first == 0) return process.time.begin_ns;
  return steps[first - 1].time.end_ns;
}

OriginPtr followed_back(const Process& process, const OriginPtr& origin, const std::stop_token& stop) {
  if (!origin || !origin->predates_trace()) return origin;
  const std::int64_t read_ns = origin->span.begin_ns;
  const TimeRange before{earliest_traceable_ns(process, process.history.step_holding(read_ns)), read_ns};
  OriginPtr older = Trace(process, before, {}, stop).into_tensor(origin->tensor);
  // What merely copied the data is of less use than where the model met it.
  if (!older || older->kind == Origin::Kind::Outside || older->kind == Origin::Kind::Weight) {
    return older && older->kind == Origin::Kind::Weight ? older : origin;
  }
  if (origin->kind == Origin::Kind::Weight) older->parameter = origin->parameter;
  if (older->values == 0) older->values = origin->values;
  older->first_module_reader = origin->first_module_reader;
  if (!older->turned_to_nan_by) older->turned_to_nan_by = origin->turned_to_nan_by;
  return older;
}

bool has_non_finite_result(const Process& process, TimeRange range) {
  std::vector<LaneCell> cells;
  for (const auto& [key, lane] : process.lanes) {
    if (key.track == Track::Operators) lane.query(range, range.duration_ns() + 1, cells);
  }
  return std::ranges::any_of(
      cells, [](const LaneCell& cell) { return (cell.flags & SpanFlags::kNonFiniteOutput) != 0; });
}

}  // namespace

bool is_traceable(const Process& process, std::int64_t step) {
  const auto& steps = process.history.steps;
  return step >= 0 && step < std::ssize(steps) && steps[step].detail == StepDetail::Full &&
         is_ready(process, steps[step].time);
}

std::optional<std::int64_t> reference_step(const Process& process, const Episode& episode) {
  for (std::int64_t distance = 1; distance <= std::min(episode.first, kMostStepsToReference); ++distance) {
    if (is_traceable(process, episode.first - distance)) return episode.first - distance;
  }
  for (std::int64_t step = episode.first; step <= episode.first + kMostStepsToRecurrence; ++step) {
    if (is_traceable(process, step)) return step;
  }
  return std::nullopt;
}

OriginPtr find_origin(const Process& process, const Episode& episode, const Damage& damage,
                      const std::stop_token& stop) {
  if (!is_traceable(process, damage.step)) return nullptr;
  return followed_back(process,
                       origin_of_damage(process, damage, usual_origins(process, episode, stop), stop), stop);
}

OriginPtr find_recurrence(const Process& process, const Episode& episode, const Damage& damage,
                          const std::stop_token& stop) {
  if (!damage.weights.empty()) return nullptr;
  const Signatures usual = usual_origins(process, episode, stop);
  for (std::int64_t step = damage.step + 1;
       step <= std::min(episode.last, damage.step + kMostStepsToRecurrence); ++step) {
    if (!is_traceable(process, step)) continue;
    const Damage later = damage_in(process, step);
    OriginPtr origin =
        later.in_loss == damage.in_loss ? origin_of_damage(process, later, usual, stop) : nullptr;
    if (!origin || origin->is_usual || origin->kind == Origin::Kind::Weight) continue;
    if (origin->earlier && origin->earlier->kind == Origin::Kind::Weight && !is_mask(*origin->earlier))
      continue;
    if (origin->kind != Origin::Kind::Outside) return origin;
    // It may be a state that the model carries from step to step.
    if (!is_traceable(process, step - 1)) continue;
    const TimeRange before{process.history.steps[step - 1].time.begin_ns, origin->span.begin_ns};
    if (!Trace(process, before, {}, stop).into_tensor(origin->tensor)) return origin;
  }
  return nullptr;
}

std::optional<Halt> find_halt(const Process& process, const std::stop_token& stop) {
  const auto& steps = process.history.steps;
  std::int64_t step = std::ssize(steps);
  if (step > 0 && !steps.back().loss && !steps.back().gradient_norm) --step;
  const TimeRange tail{step > 0 ? steps[step - 1].time.end_ns : process.time.begin_ns, process.time.end_ns};
  const bool trains = step > 0 || !process.catalog.structure->optimizers.empty();
  if (!process.ended || !trains || process.info.trace || !has_non_finite_result(process, tail))
    return std::nullopt;

  const bool has_reference = is_traceable(process, step - 1);
  const Trace reference(process, has_reference ? steps[step - 1].time : TimeRange{}, {}, stop);
  const Trace trace(process, tail, reference.signatures(), stop);
  Halt halt{trace.into_last_operator_if_it_threw(), step, trace.last_operator()};
  if (!halt.origin || is_mask(*halt.origin) || halt.origin->is_usual) {
    const bool is_loss = trace.last_scalar() &&
                         (step == 0 || reference.lines_of_scalars().contains(trace.last_scalar()->source));
    halt = {is_loss ? trace.into_last_scalar() : nullptr, step};
  }
  if (!halt.origin || halt.origin->is_usual) return std::nullopt;
  halt.origin = followed_back(process, halt.origin, stop);
  return halt;
}

std::optional<Halt> find_unrecorded_loss(const Process& process, const std::stop_token& stop) {
  const auto& steps = process.history.steps;
  const auto into_loss = [&](std::int64_t step, const Signatures& usual) {
    return has_non_finite_result(process, steps[step].time)
               ? Trace(process, steps[step].time, usual, stop).into_loss()
               : nullptr;
  };
  const auto last = reference_step(process, {.first = std::ssize(steps)});
  if (!last || process.info.trace || !into_loss(*last, {})) return std::nullopt;
  std::vector<std::int64_t> traceable;
  for (const Step& step : steps.exact_in(0, *last)) {
    if (is_traceable(process, step.number)) traceable.push_back(step.number);
  }
  const auto found =
      std::ranges::partition_point(traceable, [&](std::int64_t step) { return !into_loss(step, {}); });
  const std::int64_t step = found == traceable.end() ? *last : *found;
  const OriginPtr origin =
      followed_back(process, into_loss(step, usual_origins(process, {.first = step}, stop)), stop);
  return origin ? std::optional(Halt{origin, step}) : std::nullopt;
}

const Observation* find_module_output(const Process& process, const Episode& episode, const Damage& damage) {
  const auto& steps = process.history.steps;
  const TimeRange time{steps[damage.step].time.begin_ns,
                       steps[episode.all_skipped ? episode.last : damage.step].time.end_ns};
  std::set<ModuleId> usual;
  std::vector<const Observation*> in_step;
  for (const Observation& seen : process.history.observations) {
    if (seen.kind != ObservationKind::NonFiniteModuleOutput || seen.time_ns > time.end_ns) continue;
    if (seen.time_ns > time.begin_ns) {
      in_step.push_back(&seen);
    } else if (!std::isnan(seen.value)) {
      usual.insert(seen.module);
    }
  }
  std::erase_if(in_step, [&](const Observation* seen) {
    return !std::isnan(seen->value) && usual.contains(seen->module);
  });
  const auto first = std::ranges::min_element(in_step, {}, &Observation::time_ns);
  return damage.in_loss && first != in_step.end() ? *first : nullptr;
}

}  // namespace stepscope::non_finite
