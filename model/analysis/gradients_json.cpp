#include "model/analysis/gradients_json.h"

#include <array>
#include <cmath>
#include <map>
#include <string>

#include "model/analysis/compacted_json.h"
#include "model/analysis/inventory.h"

namespace stepscope {
namespace {

template <typename Log>
const Log& log_of(const std::map<ParameterId, Log>& logs, ParameterId parameter) {
  static const Log none;
  const auto found = logs.find(parameter);
  return found != logs.end() ? found->second : none;
}

// Steps are distinct, and operator[] would search the whole object for each.
void append(Json::object_t& by_step, std::int64_t step, double value) {
  by_step.emplace_back(std::to_string(step), number(value));
}

void add_statistics(const Statistics& statistics, Json& entry) {
  const auto if_known = [&](double value) {
    return statistics.full && statistics.finite_count() > 0 ? number(value) : Json();
  };
  entry["count"] = statistics.count;
  entry["norm"] = number(statistics.norm());
  entry["mean"] = if_known(statistics.mean());
  entry["deviation"] = if_known(statistics.deviation());
  entry["minimum"] = if_known(statistics.minimum);
  entry["maximum"] = if_known(statistics.maximum);
  entry["zeros"] = statistics.full ? Json(statistics.zeros) : Json();
  // A light reading on a device shows only that there are some.
  const bool are_counted = !std::isnan(statistics.sum_squares);
  entry["nans"] = are_counted ? Json(statistics.nans) : Json();
  entry["infinities"] = are_counted ? Json(statistics.infinities) : Json();
}

Json gradient_json(const GradientSample* sample) {
  constexpr std::array kReadPoints{"optimizer_entry", "backward_end", "skipped_step", "before_clipping"};
  if (sample == nullptr || sample->state != GradientState::Measured) return {};
  Json entry{{"step", sample->step},
             {"read_point", kReadPoints.at(raw(sample->point))},
             {"loss_scale", number(sample->loss_scale)}};
  add_statistics(sample->statistics, entry);
  return entry;
}

}  // namespace

void add_gradients_json(const History& history, ParameterId parameter,
                        std::optional<std::int64_t> last_detailed_step, Json& entry) {
  Json::object_t norms;
  std::map<GradientState, StepRanges> unmeasured;
  StepRanges carried_over;
  for (const GradientSample& sample : log_of(history.gradients, parameter)) {
    if (sample.carried_over) append_step(carried_over, sample.step);
    if (sample.state == GradientState::Measured) {
      append(norms, sample.step, sample.statistics.norm());
    } else {
      append_step(unmeasured[sample.state], sample.step);
    }
  }
  Json::object_t unclipped;
  for (const GradientSample& sample : log_of(history.gradients_before_clipping, parameter)) {
    if (sample.state == GradientState::Measured) append(unclipped, sample.step, sample.statistics.norm());
  }
  entry["gradient"] =
      gradient_json(last_detailed_step ? history.gradient_at(parameter, *last_detailed_step) : nullptr);
  entry["gradient_none_steps"] = unmeasured[GradientState::None];
  entry["gradient_frozen_steps"] = unmeasured[GradientState::Frozen];
  entry["gradient_unreadable_steps"] = unmeasured[GradientState::Unreadable];
  entry["gradient_carried_over_steps"] = carried_over;
  entry["gradient_norms"] = std::move(norms);
  entry["gradient_norms_before_clipping"] = std::move(unclipped);
  entry["gradient_norms_compacted"] = compacted_gradients_json(history, parameter);
}

void add_weights_json(const History& history, ParameterId parameter, Json& entry) {
  const auto& samples = log_of(history.weights, parameter);
  Json::object_t norms;
  Json::object_t ratios;
  for (const WeightSample& sample : samples) {
    append(norms, sample.step, sample.statistics.norm());
    // A weight of zero has no ratio.
    if (sample.update && sample.update->before_sum_squares != 0)
      append(ratios, sample.step, sample.update->ratio());
  }
  Json latest;
  if (!samples.empty()) {
    latest["step"] = samples.back().step;
    add_statistics(samples.back().statistics, latest);
  }
  entry["weight"] = std::move(latest);
  entry["weight_norms"] = std::move(norms);
  entry["update_ratios"] = std::move(ratios);
}

}  // namespace stepscope
