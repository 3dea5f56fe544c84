// A parameter that gets gradients which nothing applies.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "model/analysis/findings/parameter_fate.h"
#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/tails.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/span_queries.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "not_optimized";

enum class Neglect : std::uint8_t { InNoOptimizer, OptimizerNeverSteps, OptimizerGone, LeftOutByHand };

struct Neglected {
  std::int64_t onset = 0;
  std::size_t steps = 0;
  std::vector<ParameterId> parameters;
};

// A .grad that nobody clears stays when its parameter is frozen or left out, though nothing adds to it. Light
// and detailed steps round their sums differently.
bool is_left_over(const GradientSample& first, const GradientSample& last) {
  constexpr double kRounding = 1e-5;
  const double squares = first.statistics.sum_squares;
  return last.state == GradientState::Measured &&
         std::abs(last.statistics.sum_squares - squares) <= kRounding * squares;
}

// The step since which an optimizer holds a tensor that is in no module and gets no gradient.
std::optional<std::int64_t> replacement_step(const Process& process, const OptimizerUse& optimizers,
                                             std::int64_t onset) {
  for (const auto& [id, log] : process.history.gradients) {
    const ParameterDefinition* parameter = process.catalog.parameter(id);
    if (parameter == nullptr || !optimizers.holds(id) || is_in_a_module(*parameter)) continue;
    const std::size_t begin = tail_of(process.history, id, is_idle, was_always_idle).begin;
    // In a light step, a new parameter is first read a step late.
    if (begin < log.size() && (log[begin].step == onset || log[begin].step + 1 == onset))
      return log[begin].step;
  }
  return std::nullopt;
}

// Without an optimizer, only a model that is being trained tells a parameter from an input or a fixed
// network.
class UpdatesByHand {
 public:
  explicit UpdatesByHand(const Process& process) : process_(process) {
    for (const ParameterId id : process.history.gradients | std::views::keys) {
      const ModuleId layer = owner_of(process.catalog, id);
      if (layer == ModuleId::None || !weights_changed(process.history, id, 0)) continue;
      layers_.insert(layer);
      models_.insert(model_of(process.catalog, id));
    }
  }

  bool any() const { return !layers_.empty(); }

  // An update from a tiny gradient is lost in rounding, and looks like none.
  bool leave_out(ParameterId parameter, const GradientSample& latest) const {
    constexpr double kTellingShareOfNorm = 1e-2;
    const History& history = process_.history;
    return models_.contains(model_of(process_.catalog, parameter)) &&
           !layers_.contains(owner_of(process_.catalog, parameter)) && history.weights.contains(parameter) &&
           latest.statistics.norm() >
               kTellingShareOfNorm * history.steps[latest.step].gradient_norm.value_or(0);
  }

 private:
  const Process& process_;
  std::set<ModuleId> layers_;
  std::set<std::string_view> models_;
};

// As in style transfer or an adversarial attack, where a fixed network guides an image.
bool optimizes_only_inputs(const Process& process, const OptimizerUse& optimizers) {
  bool any = false;
  for (const auto& [id, log] : process.history.gradients) {
    const ParameterDefinition* parameter = process.catalog.parameter(id);
    if (parameter == nullptr || !optimizers.holds(id)) continue;
    if (is_in_a_module(*parameter) || !has_gradient(log.back())) return false;
    any = true;
  }
  return any;
}

Finding describe(const Process& process, const OptimizerUse& optimizers, Neglect neglect,
                 const Neglected& neglected) {
  const std::int64_t onset = neglected.onset;
  const Catalog& catalog = process.catalog;
  const ParameterId first = neglected.parameters.front();
  Finding finding{.kind = std::string(kKind), .step = onset, .title = "Parameters that are never updated"};
  name_parameters(finding, catalog, neglected.parameters);
  finding.module = owner_of(catalog, first);
  finding.source = forward_line(process, first, onset);
  if (const auto node = accumulation_of(process, first, onset)) finding.span = node->span.ref();

  std::string_view cause = "no optimizer holds them";
  finding.advice = "Give them to an optimizer.";
  if (neglect == Neglect::OptimizerNeverSteps) {
    cause = "their optimizer never steps";
    finding.advice = "Call that optimizer's step().";
  } else if (neglect == Neglect::OptimizerGone) {
    cause = "their optimizer is no longer in use, and no other holds them";
  } else if (neglect == Neglect::LeftOutByHand) {
    cause = "the script updates other parameters by hand, and leaves these out";
    finding.advice = "Add them to the update.";
  } else if (const auto step = replacement_step(process, optimizers, onset)) {
    finding.step = step;
    cause = "they replaced others after the optimizer was built, and it still holds the old tensors";
    finding.advice = "Build the optimizer after the last change to the model, or use add_param_group().";
  }
  finding.message = fmt::format("The gradients of {} are computed but never applied: {}.",
                                parameters_text(catalog, neglected.parameters), cause);
  finding.advice += " If they are meant to stay fixed, requires_grad_(False) saves computing the gradients.";

  std::uint64_t elements = 0;
  double sum_squares = 0;
  for (const ParameterId id : neglected.parameters) {
    if (const ParameterDefinition* parameter = catalog.parameter(id))
      add_saturating(elements, catalog.element_count(parameter->spec));
    if (const GradientSample* sample = process.history.gradient_at(id, onset))
      sum_squares += sample->statistics.norm() * sample->statistics.norm();
  }
  finding.evidence = {count_evidence("steps with a gradient and no update", neglected.steps),
                      count_evidence("parameter tensors", neglected.parameters.size()),
                      count_evidence("elements", elements)};
  if (sum_squares > 0) {
    finding.evidence.push_back(
        number_evidence(fmt::format("their gradient norm at step {}", onset), std::sqrt(sum_squares)));
  }
  return finding;
}

// Without optimizer.step() no step ends before the run does, so there are no gradients to go by.
bool check_missing_step(const Process& process, const OptimizerUse& optimizers, Diagnosis& diagnosis) {
  constexpr std::int64_t kFewestPasses = 8;
  const History& history = process.history;
  if (!process.ended || process.info.trace || history.steps.size() > 1) return false;
  if (std::ranges::count(history.phases, Phase::Optimizer, &PhaseInterval::phase) > 0) return false;
  const auto passes = std::ranges::count(history.phases, Phase::Backward, &PhaseInterval::phase);
  std::vector<ParameterId> held;
  for (const ParameterId id : process.catalog.structure->parameters | std::views::keys) {
    if (optimizers.holds(id)) held.push_back(id);
  }
  if (passes < kFewestPasses || held.empty()) return false;
  Finding& finding = diagnosis.findings.emplace_back(Finding{
      .kind = std::string(kKind),
      .step = 0,
      .title = "The optimizer never steps",
      .message = fmt::format("The run ended after {} backward passes without one step of the optimizer that "
                             "holds {}.",
                             passes, parameters_text(process.catalog, held)),
      .evidence = {count_evidence("backward passes", passes), count_evidence("optimizer steps", 0)},
      .advice = "Call optimizer.step() after backward(), and check any condition around that call."});
  name_parameters(finding, process.catalog, held);
  return true;
}

}  // namespace

void check_not_optimized(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  const History& history = process.history;
  const OptimizerUse optimizers(process);
  if (check_missing_step(process, optimizers, diagnosis) || !can_judge_gradients(process, kKind, diagnosis))
    return;
  const auto by_hand = optimizers.any() ? std::nullopt : std::optional(UpdatesByHand(process));
  if (by_hand && !by_hand->any()) {
    diagnosis.unchecked.push_back(
        {std::string(kKind),
         "the script has no optimizer object, and no module was seen to be updated by hand"});
    return;
  }

  const bool any_learns = std::ranges::any_of(history.gradients, [&](const auto& entry) {
    return optimizers.updates(entry.first) && has_gradient(entry.second.back());
  });
  std::optional<StepRanges> detailed;
  std::optional<StepFlow> last_flow;
  const auto is_written = [&](ParameterId parameter, std::int64_t onset) {
    if (!detailed) detailed = covered_steps(process).wholly;
    const std::optional<std::int64_t> step = last_step_from(*detailed, onset);
    if (step && !last_flow) last_flow.emplace(process, *step, stop);
    return step && last_flow->is_written(parameter);
  };

  std::map<Neglect, Neglected> groups;
  for (const auto& [id, log] : history.gradients) {
    if (stop.stop_requested()) return;
    if (optimizers.updates(id) || !has_gradient(log.back())) continue;
    if (by_hand && !by_hand->leave_out(id, log.back())) continue;
    const GradientTail unclaimed = tail_of(history, id, is_unclaimed, [](const GradientDigest& gradient) {
      return !gradient.has(GradientDigest::kClaimed);
    });
    const auto tail =
        std::ranges::subrange(log.begin() + static_cast<std::ptrdiff_t>(unclaimed.begin), log.end());
    const auto steps = static_cast<std::size_t>(std::ranges::count_if(tail, has_gradient));
    if (steps < kFewestSteps) continue;
    const GradientSample& first = *std::ranges::find_if(tail, has_gradient);
    // Where nothing learns, the same batch gives the same gradient each time.
    if ((any_learns || by_hand) && is_left_over(first, log.back())) continue;
    const std::int64_t onset = first.step;
    if (weights_changed(history, id, onset) || is_written(id, onset)) continue;
    const Neglect if_held =
        tail.begin() == log.begin() ? Neglect::OptimizerNeverSteps : Neglect::OptimizerGone;
    const Neglect if_not_held = by_hand ? Neglect::LeftOutByHand : Neglect::InNoOptimizer;
    Neglected& group = groups[optimizers.holds(id) ? if_held : if_not_held];
    group.onset = group.parameters.empty() ? onset : std::min(group.onset, onset);
    group.steps = std::max(group.steps, steps + compacted_gradient_count(history, id, onset));
    group.parameters.push_back(id);
  }
  for (const auto& [neglect, group] : groups) {
    Finding& finding = diagnosis.findings.emplace_back(describe(process, optimizers, neglect, group));
    if (optimizes_only_inputs(process, optimizers)) finding.severity = Severity::Info;
  }
}

}  // namespace stepscope
