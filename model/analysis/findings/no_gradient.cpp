// A parameter that is meant to learn, and whose gradient is None or zero from some step to the end.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/analysis/findings/no_gradient_causes.h"
#include "model/analysis/findings/parameter_fate.h"
#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/tails.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"

namespace stepscope {
namespace {

// A head or an expert may well sit out fewer steps, and so may the layers before a zero-initialised one.
constexpr std::size_t kLongIdleSteps = 10;
// An absence tells once it is this many times as long as any that the parameter came back from.
constexpr std::size_t kPatience = 3;
constexpr std::size_t kRecentSamples = 256;

struct Idle {
  ParameterId parameter{};
  std::int64_t onset = 0;
  std::size_t steps = 0;
  bool is_zero = false;
  bool had_gradients = false;
};

bool is_learning(const GradientSample& sample) { return has_gradient(sample) && !is_all_zero(sample); }

// A bucket in which it was idle at times may hold a pause as long as itself.
bool paused_in_buckets(const History& history, Idle& idle) {
  std::size_t pause = 0;
  for (const CompactedSteps& bucket : history.steps.compacted_in(0, idle.onset)) {
    const GradientDigest* gradient = bucket.digest->gradient_of(idle.parameter);
    if (gradient == nullptr) continue;
    idle.had_gradients |= !gradient->norm.empty();
    if (!was_always_idle(*gradient)) pause = 0;
    if (gradient->has(GradientDigest::kNone | GradientDigest::kZero)) pause += bucket.digest->step_count();
    if (kPatience * pause > idle.steps) return true;
  }
  return false;
}

std::optional<Idle> idle_to_the_end(const History& history, ParameterId parameter, const GradientLog& log) {
  const auto [begin, onset, compacted_steps] = tail_of(history, parameter, is_idle, was_always_idle);
  if (log.size() - begin < kFewestSteps) return std::nullopt;
  Idle idle{parameter, onset, log.size() - begin + compacted_steps, is_all_zero(log.back())};
  std::size_t pause = 0;
  for (std::size_t i = 0; i < begin; ++i) {
    idle.had_gradients |= is_learning(log[i]);
    pause = is_idle(log[i]) ? pause + 1 : 0;
    if (kPatience * pause > idle.steps) return std::nullopt;
  }
  return paused_in_buckets(history, idle) ? std::nullopt : std::optional(idle);
}

bool comes_and_goes(const GradientLog& log) {
  int changes = 0;
  for (std::size_t i = log.size() - std::min(log.size(), kRecentSamples) + 1; i < log.size(); ++i)
    changes += is_idle(log[i]) != is_idle(log[i - 1]) ? 1 : 0;
  return changes >= 2;
}

class NoGradientRule {
 public:
  explicit NoGradientRule(const Process& process)
      : process_(process), catalog_(process.catalog), history_(process.history), optimizers_(process) {}

  void check(Diagnosis& diagnosis, const std::stop_token& stop) {
    const std::vector<Idle> idle = candidates(stop);
    if (idle.empty()) return;
    read_steps(idle, stop);
    find_routed_modules();
    // Parameters with one cause, on one line, make one finding.
    std::map<std::tuple<GradientLoss, StringId, Severity, bool>, MissingGradients> groups;
    for (const Idle& each : idle) {
      if (stop.stop_requested()) return;
      if (is_updated_otherwise(each)) continue;
      const auto [cause, op] = cause_of(each);
      // A loss made of the model's derivatives does not depend on its last bias.
      if (cause == GradientLoss::Stripped && is_only_a_bias(each) && has_double_backward_) continue;
      const std::optional<Severity> severity = severity_of(each, cause);
      if (!severity) continue;
      // Where a whole part of the model runs in vain, each of its layers has a line of its own.
      const bool is_one_place = cause != GradientLoss::Dropped && cause != GradientLoss::NoGraph;
      const std::optional<SpanView> site = process_.find_span(is_one_place ? op : SpanRef());
      const MissingGradients fresh{cause, op, *severity, each.onset, each.steps, each.is_zero, {}};
      MissingGradients& group =
          groups
              .try_emplace({cause, site ? site->span.source : StringId::None, *severity, each.is_zero}, fresh)
              .first->second;
      group.onset = std::min(group.onset, each.onset);
      group.steps = std::min(group.steps, each.steps);
      group.parameters.push_back(each.parameter);
    }
    for (const auto& [key, group] : groups) diagnosis.findings.push_back(describe(process_, group));
  }

 private:
  std::vector<Idle> candidates(const std::stop_token& stop) {
    std::set<std::string_view> learning_models;
    std::vector<Idle> idle;
    for (const auto& [id, log] : history_.gradients) {
      if (stop.stop_requested()) return {};
      if (is_learning(log.back())) learning_models.insert(model_of(catalog_, id));
      if (const auto found = idle_to_the_end(history_, id, log)) idle.push_back(*found);
    }
    for (const Idle& each : idle) {
      if (is_matrix(catalog_, each.parameter)) idle_layers_.insert(owner_of(catalog_, each.parameter));
    }
    std::erase_if(idle, [&](const Idle& each) {
      // A bias before a normalisation has no effect, so its gradient is zero but for rounding.
      if (each.is_zero && is_only_a_bias(each)) return true;
      if (!optimizers_.any()) return !learning_models.contains(model_of(catalog_, each.parameter));
      return !optimizers_.updates(each.parameter);
    });
    return idle;
  }

  bool is_only_a_bias(const Idle& idle) const {
    return !idle_layers_.contains(owner_of(catalog_, idle.parameter));
  }

  // Two steps serve all parameters: an early one for the cause, and the last for updates by hand.
  void read_steps(const std::vector<Idle>& idle, const std::stop_token& stop) {
    const StepRanges detailed = covered_steps(process_).wholly;
    for (const Idle& each : idle) {
      if (const auto step = first_step_from(detailed, each.onset)) flow_step_ = std::max(flow_step_, *step);
    }
    if (flow_step_ < 0) return;
    flow_.emplace(process_, flow_step_, stop);
    last_flow_.emplace(process_, detailed.back()[1], stop);
    has_double_backward_ = flow_->has_double_backward();
  }

  template <typename Visit>
  void for_each_level(ParameterId parameter, Visit visit) const {
    for (const ModuleDefinition* module = catalog_.module(owner_of(catalog_, parameter));
         module != nullptr && module->parent != ModuleId::None; module = catalog_.module(module->parent)) {
      visit(std::pair<ModuleId, std::string_view>(module->parent, module->class_name));
    }
  }

  void find_routed_modules() {
    for (const auto& [id, log] : history_.gradients) {
      if (is_matrix(catalog_, id) && comes_and_goes(log))
        for_each_level(id, [&](const auto& siblings) { routed_.insert(siblings); });
    }
  }

  // Like an expert that has not been chosen yet, among others that are chosen now and then.
  bool is_routed(ParameterId parameter) const {
    bool routed = false;
    for_each_level(parameter, [&](const auto& siblings) { routed |= routed_.contains(siblings); });
    return routed;
  }

  // As when one task's head follows another's.
  bool others_take_over(std::int64_t step) {
    const auto [known, is_new] = takeovers_.try_emplace(step);
    if (!is_new) return known->second;
    return known->second = std::ranges::any_of(history_.gradients, [&](const auto& entry) {
             const GradientSample* before = history_.gradient_at(entry.first, step - 1);
             const GradientSample* now = history_.gradient_at(entry.first, step);
             return now != nullptr && is_learning(*now) && (before == nullptr || !is_learning(*before));
           });
  }

  bool is_traced(const Idle& idle) const { return flow_ && idle.onset <= flow_step_; }

  // A moving average, or an optimizer that needs no gradient. Weight decay moves one whose gradient is zero.
  bool is_updated_otherwise(const Idle& idle) const {
    if (idle.is_zero) return false;
    return weights_changed(history_, idle.parameter, idle.onset) ||
           (is_traced(idle) && last_flow_->is_written(idle.parameter));
  }

  // What a compiled region or a custom Function does with its inputs cannot be seen.
  bool is_built_in(const SpanRef& op) const {
    const std::optional<SpanView> view = process_.find_span(op);
    return view && catalog_.text(view->span.name).starts_with("aten::");
  }

  std::pair<GradientLoss, SpanRef> cause_of(const Idle& idle) const {
    const ParameterDefinition* definition = catalog_.parameter(idle.parameter);
    if (definition != nullptr && definition->removed) return {GradientLoss::Replaced, {}};
    if (!is_traced(idle)) return {GradientLoss::Untraced, {}};
    if (!flow_->has_backward()) return {GradientLoss::NoBackward, {}};
    const auto [fate, op] = flow_->fate_of(idle.parameter);
    if (flow_->is_accumulated(idle.parameter)) {
      if (const auto clearing = flow_->clearing_of(idle.parameter))
        return {GradientLoss::Cleared, clearing->ref()};
      if (!idle.is_zero) return {GradientLoss::Cleared, {}};
      if (fate == Fate::Differentiated && op) return {GradientLoss::Flat, op};
      return {GradientLoss::Zero, {}};
    }
    switch (fate) {
      case Fate::Unread:
        return {GradientLoss::Unused, {}};
      case Fate::Dropped:
        return {GradientLoss::Dropped, op};
      case Fate::Extracted:
        return {GradientLoss::Extracted, op};
      case Fate::UsedWithoutGraph:
        return {GradientLoss::NoGraph, op};
      case Fate::StrippedUnseen:
        if (!is_built_in(op)) return {GradientLoss::Unknown, op};
        return {GradientLoss::Stripped, op};
      case Fate::Cut:
        return {GradientLoss::Cut, op};
      default:
        return {GradientLoss::Unknown, {}};
    }
  }

  std::optional<Severity> severity_of(const Idle& idle, GradientLoss cause) {
    if (is_certain(cause)) return Severity::Warning;
    if (cause == GradientLoss::Replaced) return Severity::Info;
    const bool was_never_used = !idle.had_gradients && !idle.is_zero;
    if (idle.steps < kLongIdleSteps && !(process_.ended && was_never_used)) return std::nullopt;
    if (is_routed(idle.parameter)) return Severity::Info;
    if (!idle.had_gradients) return Severity::Warning;
    // A loss that is met exactly, as a hinge is, leaves every gradient at zero.
    if (idle.is_zero) return Severity::Info;
    const bool may_be_cut = cause != GradientLoss::Unused && cause != GradientLoss::Dropped;
    return may_be_cut && !others_take_over(idle.onset) ? Severity::Warning : Severity::Info;
  }

  const Process& process_;
  const Catalog& catalog_;
  const History& history_;
  OptimizerUse optimizers_;
  std::set<ModuleId> idle_layers_;  // Their weight is idle.
  bool has_double_backward_ = false;
  std::int64_t flow_step_ = -1;
  std::optional<StepFlow> flow_;
  std::optional<StepFlow> last_flow_;
  std::set<std::pair<ModuleId, std::string_view>> routed_;  // A parent, and a class of its children.
  std::map<std::int64_t, bool> takeovers_;
};

}  // namespace

void check_no_gradient(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  if (can_judge_gradients(process, "no_gradient", diagnosis)) NoGradientRule(process).check(diagnosis, stop);
}

}  // namespace stepscope
