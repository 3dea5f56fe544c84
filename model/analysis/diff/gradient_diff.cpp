#include "model/analysis/diff/gradient_diff.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "model/analysis/span_queries.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

std::optional<double> norm_of(const GradientSample& sample) {
  return sample.state == GradientState::Measured ? std::optional(sample.statistics.norm()) : std::nullopt;
}

CurveDiff diff_norms(const History& a, ParameterId in_a, const History& b, ParameterId in_b) {
  CurveDiff curve;
  const auto samples = a.gradients.find(in_a);
  if (samples == a.gradients.end()) return curve;
  for (const GradientSample& own : samples->second) {
    const GradientSample* other = b.gradient_at(in_b, own.step);
    if (other != nullptr && own.state != GradientState::Unreadable &&
        other->state != GradientState::Unreadable)
      curve.add({own.step, norm_of(own), norm_of(*other)});
  }
  return curve;
}

CurveDiff diff_loss(const StepLog& a, const StepLog& b) {
  CurveDiff curve;
  for (const Step& step : a.exact_in(0, std::ssize(b))) {
    if (const auto other = b[step.number].loss; step.loss && other)
      curve.add({step.number, step.loss, other});
  }
  return curve;
}

bool was_clipped(const Process& process, std::int64_t number) {
  const Step& step = process.history.steps[number];
  return step.norm_before_clipping &&
         CurvePoint{number, step.norm_before_clipping, step.gradient_norm}.distance() > kEqualWithin;
}

// By the nearest detailed step. Without one, in the reverse of the order in which they were found.
std::vector<ParameterId> in_backward_order(const Process& process, const Inventory& inventory,
                                           std::int64_t step) {
  std::vector<ParameterId> order;
  if (const auto detailed = nearest_step_in_capture(process, step)) {
    const auto held = with_step(process, *detailed);
    for (const SpanView& node : backward_nodes_in(*held, process.history.steps[*detailed].time)) {
      if (node.span.parameter != ParameterId::None) order.push_back(node.span.parameter);
    }
  }
  for (const auto& [id, name] : inventory.parameters | std::views::reverse) order.push_back(id);
  return order;
}

}  // namespace

double CurvePoint::distance() const {
  if (a == b || (a && b && std::isnan(*a) && std::isnan(*b))) return 0;
  if (!a || !b || !std::isfinite(*a) || !std::isfinite(*b)) return 1;
  return std::abs(*b - *a) / std::max(std::abs(*a), std::abs(*b));
}

void CurveDiff::add(const CurvePoint& point) {
  const double distance = point.distance() > kEqualWithin ? point.distance() : 0;
  mean_distance += (distance - mean_distance) / static_cast<double>(++compared_steps);
  if (distance == 0) return;
  if (!first) first = point;
  if (!farthest || distance > farthest->distance()) farthest = point;
}

GradientDiff diff_gradients(const Process& a, const Process& b) {
  const Inventory of_a = take_inventory(a);
  const Inventory of_b = take_inventory(b);
  // A lone model may have been renamed.
  const bool by_model = of_a.has_several_models || of_b.has_several_models;
  const auto key = [&](const ListedName& name) { return std::pair(by_model ? name.model : "", name.path); };
  std::map<std::pair<std::string, std::string>, ParameterId> unmatched;
  for (const auto& [id, name] : of_b.parameters) unmatched[key(name)] = id;

  GradientDiff diff{.loss = diff_loss(a.history.steps, b.history.steps)};
  diff.has_several_models = by_model;
  std::map<ParameterId, ParameterId> matches;
  std::map<std::int64_t, std::map<ParameterId, std::size_t>> by_parting_step;
  for (const auto& [id, name] : of_a.parameters) {
    const auto match = unmatched.extract(key(name));
    if (!match) {
      diff.only_in_a.push_back(name);
      continue;
    }
    matches[id] = match.mapped();
    const CurveDiff norms = diff_norms(a.history, id, b.history, match.mapped());
    if (norms.first) by_parting_step[norms.first->step][id] = diff.parameters.size();
    if (norms.compared_steps > 0) diff.parameters.push_back({name, norms});
  }
  for (const auto& [name, id] : unmatched) diff.only_in_b.push_back(of_b.parameters.at(id));

  if (!by_parting_step.empty()) {
    auto& [step, parting] = *by_parting_step.begin();
    auto unclipped = parting;
    std::erase_if(unclipped, [&](const auto& entry) {
      const GradientSample* own = a.history.gradient_before_clipping_at(entry.first, step);
      const GradientSample* other = b.history.gradient_before_clipping_at(matches.at(entry.first), step);
      return !own || !other || CurvePoint{step, norm_of(*own), norm_of(*other)}.distance() <= kEqualWithin;
    });
    diff.may_follow_from_clipping = unclipped.empty() && (was_clipped(a, step) || was_clipped(b, step));
    if (!unclipped.empty()) parting = std::move(unclipped);
    const std::vector<ParameterId> order = in_backward_order(a, of_a, step);
    const auto first = std::ranges::find_if(order, [&](ParameterId id) { return parting.contains(id); });
    diff.first_to_part = diff.parameters[parting.at(*first)];
    diff.parting_together = parting.size();
  }
  std::ranges::stable_sort(diff.parameters, std::greater(),
                           [](const ParameterDiff& each) { return each.norms.mean_distance; });
  return diff;
}

}  // namespace stepscope
