// nan_forward and nan_backward: the first NaN or Inf that reached the loss or a gradient.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "model/analysis/findings/non_finite/explain.h"
#include "model/analysis/findings/non_finite/search.h"
#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace non_finite {
namespace {

constexpr std::int64_t kMostExaminedEpisodes = 8;
constexpr std::int64_t kMostSkipsForScaledLoss = 5;
constexpr std::size_t kFewestRepeatsToWarn = 4;

// The loss is recorded as the scaled loss over the scale, and the scaled loss can overflow by itself.
bool may_be_scaled_loss(const Process& process, const Episode& episode, const Damage& damage,
                        const Origin* origin) {
  const std::optional<double> loss = process.history.steps[episode.first].loss;
  if (!loss || !std::isinf(*loss) || (!episode.all_skipped && !damage.gradients.empty())) return false;
  if (origin == nullptr) return episode.all_skipped && episode.length() <= kMostSkipsForScaledLoss;
  return origin->span.module == ModuleId::None && process.catalog.text(origin->span.name) == "aten::mul" &&
         process.catalog.element_count(origin->tensor.spec) == 1;
}

// While a scaler keeps lowering its scale, the latest step shows best what no scale can cure.
std::int64_t clearest_step(const Process& process, const Episode& episode) {
  const std::optional<double> loss = process.history.steps[episode.first].loss;
  if (!episode.all_skipped || (loss && !std::isfinite(*loss))) return episode.first;
  for (const Step& step :
       process.history.steps.exact_in(episode.first + 1, episode.last + 1) | std::views::reverse) {
    if (is_traceable(process, step.number)) return step.number;
  }
  return episode.first;
}

void add_damage(Finding& finding, const Process& process, const Damage& damage) {
  const History& history = process.history;
  const auto at_step = [&](std::string_view what) { return fmt::format("{} at step {}", what, damage.step); };
  for (const std::int64_t step : {damage.step - 1, damage.step}) {
    if (step < 0 || !history.steps[step].loss) continue;
    finding.evidence.push_back(
        number_evidence(fmt::format("loss at step {}", step), *history.steps[step].loss));
  }
  finding.evidence.push_back(count_evidence(at_step("non-finite gradients"), damage.gradients.size()));
  if (!damage.finite_gradients.empty()) {
    finding.evidence.push_back(
        count_evidence(at_step("finite gradients other than zero"), damage.finite_gradients.size()));
  }
  if (!damage.weights.empty())
    finding.evidence.push_back(count_evidence(at_step("non-finite weights"), damage.weights.size()));
  if (!damage.buffers.empty())
    finding.evidence.push_back(count_evidence(at_step("buffers with NaN"), damage.buffers.size()));
  if (finding.parameters.empty()) finding.parameters = damage.gradients;

  const std::string reached = damage.in_loss ? "the loss" : counted(damage.gradients.size(), "gradient");
  finding.message +=
      fmt::format(" It reached {} at step {}{}.", reached, damage.step,
                  damage.in_loss || !history.steps[damage.step].loss ? "" : ", while the loss was finite");
}

// A scaler that skips the odd step keeps it from the weights, but not from running statistics.
Severity severity_of(const Episode& episode, const Damage& damage) {
  const bool is_odd_step = episode.length() <= (episode.lasts ? 1 : 2);
  if (episode.all_skipped && is_odd_step && damage.buffers.empty() && damage.weights.empty())
    return Severity::Info;
  return episode.lasts ? Severity::Error : Severity::Warning;
}

void add_course(Finding& finding, const Process& process, const Episode& episode) {
  if (episode.all_skipped) finding.message += " GradScaler skipped the update.";
  if (!episode.end_is_known) finding.message += " It went on among compacted steps.";
  if (!episode.lasts && episode.end_is_known)
    finding.message += fmt::format(" Step {} was finite again.", episode.last + 1);
  if (episode.length() == 1) return;
  const std::int64_t next = episode.first + 1;
  Finding later{.kind = finding.kind, .severity = finding.severity, .step = next};
  if (episode.all_skipped) {
    later.title = "GradScaler skipped each step";
    later.message = fmt::format("GradScaler skipped all {} from step {} to step {}, so nothing was learned.",
                                counted(episode.length(), "step"), episode.first, episode.last);
  } else {
    const std::optional<double> loss = process.history.steps[next].loss;
    const bool in_loss = loss && !std::isfinite(*loss);
    later.kind = in_loss ? "nan_forward" : "nan_backward";
    later.title = "Later steps are not finite";
    later.message =
        fmt::format("The loss or a gradient was not finite in each of the {} from step {} to step {}.",
                    counted(episode.length(), "step"), episode.first, episode.last);
  }
  later.evidence.push_back(count_evidence("non-finite steps in a row", episode.length()));
  finding.symptoms.push_back(std::move(later));
}

std::optional<Finding> examine(const Process& process, const Episode& episode, const std::stop_token& stop) {
  const Damage damage = damage_in(process, clearest_step(process, episode));
  const OriginPtr origin = find_origin(process, episode, damage, stop);
  if (may_be_scaled_loss(process, episode, damage, origin.get())) return std::nullopt;

  Finding finding;
  if (origin) {
    finding = explain_origin(process, *origin, damage);
  } else if (const OriginPtr again = find_recurrence(process, episode, damage, stop)) {
    finding = explain_origin(process, *again, damage);
    finding.message =
        fmt::format("The operators of step {} were not recorded, but it happened again at step {}. {}",
                    damage.step, process.history.step_holding(again->span.begin_ns), finding.message);
  } else {
    const auto reference = reference_step(process, episode);
    const Suspects suspects = reference ? find_suspects(process, damage, *reference, stop) : Suspects{};
    finding = explain_damage(process, damage, suspects, find_module_output(process, episode, damage));
  }
  finding.step = std::min(finding.step.value_or(episode.first), episode.first);
  add_damage(finding, process, damage);
  finding.severity = severity_of(episode, damage);
  add_course(finding, process, episode);
  return finding;
}

bool has_same_cause(const Finding& left, const Finding& right) {
  return std::tie(left.kind, left.where, left.op, left.source) ==
         std::tie(right.kind, right.where, right.op, right.source);
}

// Of many episodes, the first few and the last stand for the rest.
void report_episodes(const Process& process, const std::vector<Episode>& episodes,
                     std::vector<Finding>& findings, const std::stop_token& stop) {
  for (const Episode& episode : episodes) {
    if (&episode - episodes.data() >= kMostExaminedEpisodes && &episode != &episodes.back()) continue;
    std::optional<Finding> finding = stop.stop_requested() ? std::nullopt : examine(process, episode, stop);
    if (!finding) continue;
    const auto known =
        std::ranges::find_if(findings, [&](const Finding& each) { return has_same_cause(each, *finding); });
    if (known == findings.end()) {
      findings.push_back(std::move(*finding));
      continue;
    }
    known->severity = std::max(known->severity, finding->severity);
    known->symptoms.push_back(std::move(*finding));
    if (known->symptoms.size() >= kFewestRepeatsToWarn)
      known->severity = std::max(known->severity, Severity::Warning);
  }
  if (episodes.size() > 1 && !findings.empty()) {
    findings.front().evidence.push_back(
        count_evidence("times that the run turned non-finite", episodes.size()));
  }
}

Finding explain_halt(const Process& process, const Halt& halt, std::string_view ending) {
  Finding finding = explain_origin(process, *halt.origin, {.step = halt.step, .in_loss = true});
  finding.severity = Severity::Error;
  finding.message +=
      halt.thrower ? fmt::format(" It reached {}, which raised an error.", site_text(process, *halt.thrower))
                   : fmt::format(" It reached the loss at step {}{}.", halt.step, ending);
  return finding;
}

bool has_loss(const Process& process) {
  return std::ranges::any_of(process.history.steps.exact(),
                             [](const Step& step) { return step.loss.has_value(); });
}

// A script that checks its loss stops before backward(), which is where a light step reads it.
bool ends_in_unseen_forward_pass(const Process& process) {
  const auto& phases = process.history.phases;
  return process.ended && !phases.empty() && phases.back().phase == Phase::Forward &&
         process.history.detail_within(phases.back().time).empty();
}

void note_unchecked(const Process& process, Diagnosis& diagnosis) {
  const auto& steps = process.history.steps;

  const bool has_norm =
      std::ranges::any_of(steps.exact(), [](const Step& step) { return step.gradient_norm.has_value(); });
  if (process.info.trace || (!has_loss(process) && process.history.gradients.empty())) {
    const char* reason = process.info.trace
                             ? "a trace holds no tensor values; record the run with `stepscope run`"
                             : "no step called backward(), so no loss or gradient was read";
    diagnosis.unchecked.push_back({"nan_forward", reason});
    diagnosis.unchecked.push_back({"nan_backward", reason});
    return;
  }
  if (!has_loss(process)) {
    diagnosis.unchecked.push_back(
        {"nan_forward", "no loss could be read, so a NaN is noticed only once it reaches a gradient"});
  } else if (ends_in_unseen_forward_pass(process)) {
    diagnosis.unchecked.push_back(
        {"nan_forward",
         "the last forward pass had no backward pass and no operator detail; if the "
         "script stopped at a NaN, --watch-nan finds its cause"});
  }
  if (!has_norm) {
    diagnosis.unchecked.push_back(
        {"nan_backward",
         "not every gradient could be read, so a NaN in one may be noticed only once it reaches the loss"});
  }
}

}  // namespace
}  // namespace non_finite

void check_non_finite(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  using namespace non_finite;
  const std::vector<Episode> episodes = find_episodes(process);
  std::vector<Finding> findings;
  report_episodes(process, episodes, findings, stop);
  if (const auto unrecorded =
          episodes.empty() && !has_loss(process) ? find_unrecorded_loss(process, stop) : std::nullopt) {
    findings.push_back(explain_halt(process, *unrecorded, ""));
  } else if (const auto halt =
                 episodes.empty() || !episodes.back().lasts ? find_halt(process, stop) : std::nullopt) {
    findings.push_back(explain_halt(process, *halt, ", and the run ended without a backward pass"));
  }
  std::ranges::move(findings, std::back_inserter(diagnosis.findings));
  note_unchecked(process, diagnosis);
  if (const auto step = first_unexamined_step(process.history.steps, episodes)) {
    diagnosis.unchecked.push_back(
        {"nan_forward", fmt::format("compacted steps from step {} on had NaN or Inf too, and too little is "
                                    "kept of them to find the cause",
                                    *step)});
  }
}

}  // namespace stepscope
