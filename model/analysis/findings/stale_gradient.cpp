// A gradient that is applied again, because nothing cleared it before the next backward pass.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/span_queries.h"

namespace stepscope {
namespace {

struct Stale {
  std::int64_t first_step = 0;
  std::int64_t last_step = 0;
  std::size_t steps = 0;
};

// Where updates are made by hand, a step ends with any model's update. A gradient that another model's
// backward pass added to may then be cleared before its own model's turn, and never be applied.
bool is_applied_by_hand(const History& history, ParameterId parameter, const GradientLog& log,
                        std::size_t index) {
  const WeightSample* weight = history.weight_at(parameter, log[index].step);
  if (weight != nullptr && weight->update) return weight->update->change_sum_squares != 0;
  return index + 2 < log.size() ? log[index + 1].carried_over && log[index + 2].carried_over
                                : index >= 2 && log[index - 1].carried_over && log[index - 2].carried_over;
}

Stale find_stale(const History& history, ParameterId parameter, const GradientLog& log, bool is_by_hand) {
  Stale stale;
  for (std::size_t i = 0; i < log.size(); ++i) {
    if (!log[i].carried_over || (is_by_hand && !is_applied_by_hand(history, parameter, log, i))) continue;
    if (stale.steps++ == 0) stale.first_step = log[i].step;
    stale.last_step = log[i].step;
  }
  return stale;
}

double norm_at(const History& history, std::span<const ParameterId> parameters, std::int64_t step) {
  double norm = 0;
  for (const ParameterId parameter : parameters) {
    if (const GradientSample* sample = history.gradient_at(parameter, step))
      norm = std::hypot(norm, sample->statistics.norm());
  }
  return norm;
}

Finding describe(const Process& process, const Stale& stale, std::span<const ParameterId> parameters) {
  const History& history = process.history;
  Finding finding{
      .kind = "stale_gradient",
      .severity = stale.steps > 1 ? Severity::Warning : Severity::Info,
      .step = stale.first_step,
      .title = "Gradients are not cleared",
      .message = fmt::format("The gradients of {} are not cleared after they are applied. The next backward "
                             "pass adds to them, so the old gradient is applied again.",
                             parameters_text(process.catalog, parameters)),
      .evidence = {count_evidence(history.steps.compacted().empty()
                                      ? "steps that began with an applied gradient"
                                      : "exact steps that began with an applied gradient",
                                  stale.steps),
                   count_evidence("steps since the first", history.steps.size() - stale.first_step),
                   count_evidence("parameter tensors", parameters.size())},
      .advice =
          "Call zero_grad() on each optimizer once for each of its steps, before backward(). To "
          "accumulate, call step() only as often as zero_grad()."};
  for (const std::int64_t step : {stale.first_step - 1, stale.last_step}) {
    if (const double norm = norm_at(history, parameters, step); norm > 0)
      finding.evidence.push_back(number_evidence(fmt::format("their gradient norm at step {}", step), norm));
  }
  name_parameters(finding, process.catalog, parameters);
  finding.module = owner_of(process.catalog, parameters.front());
  finding.source = forward_line(process, parameters.front(), stale.first_step);
  if (const auto node = accumulation_of(process, parameters.front(), stale.first_step))
    finding.span = node->span.ref();
  return finding;
}

}  // namespace

void check_stale_gradient(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  if (!can_judge_gradients(process, "stale_gradient", diagnosis)) return;
  // The versions that did not note it recorded no weights either.
  if (process.ended && process.history.weights.empty() && process.history.gradient_histograms.empty()) {
    diagnosis.unchecked.push_back(
        {"stale_gradient", "the capture does not say when gradients were cleared; record the script again"});
  }
  const OptimizerUse optimizers(process);
  std::optional<Stale> all;
  std::vector<ParameterId> parameters;
  for (const auto& [id, log] : process.history.gradients) {
    if (stop.stop_requested()) return;
    const Stale stale = find_stale(process.history, id, log, !optimizers.updates(id));
    if (stale.steps == 0) continue;
    // What piles up outside every optimizer is applied only if the weights move.
    const bool is_outside = optimizers.any() && !optimizers.updates(id);
    if (is_outside && !weights_changed(process.history, id, stale.first_step)) continue;
    parameters.push_back(id);
    all = Stale{std::min(all.value_or(stale).first_step, stale.first_step),
                std::max(all.value_or(stale).last_step, stale.last_step),
                std::max(all.value_or(stale).steps, stale.steps)};
  }
  if (all) diagnosis.findings.push_back(describe(process, *all, parameters));
}

}  // namespace stepscope
