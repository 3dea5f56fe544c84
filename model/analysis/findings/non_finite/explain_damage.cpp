#include <fmt/format.h>

#include <algorithm>

#include "model/analysis/findings/non_finite/explain.h"
#include "model/analysis/findings/non_finite/search.h"
#include "model/analysis/findings/wording.h"
#include "model/store/paging.h"

namespace stepscope::non_finite {
namespace {

constexpr std::size_t kMostNamedModules = 8;

// The innermost module that holds them all; with several models, that for each.
std::vector<ModuleId> enclosing(const Catalog& catalog, const std::vector<ModuleId>& modules) {
  std::vector<ModuleId> outer;
  for (const ModuleId module : modules) {
    bool is_held = catalog.module(module) == nullptr;
    for (ModuleId& kept : outer) {
      for (const ModuleDefinition* wider = catalog.module(kept); wider != nullptr && !is_held;
           wider = catalog.module(wider->parent)) {
        is_held = catalog.module_contains(wider->id, module);
        if (is_held) kept = wider->id;
      }
    }
    if (!is_held) outer.push_back(module);
  }
  return outer;
}

void name_modules(Finding& finding, const Catalog& catalog, const std::vector<ModuleId>& modules) {
  std::vector<ModuleId> distinct;
  for (const ModuleId module : modules) {
    if (distinct.size() > kMostNamedModules) break;
    if (module != ModuleId::None && std::ranges::count(distinct, module) == 0) distinct.push_back(module);
  }
  if (distinct.size() > kMostNamedModules) distinct = enclosing(catalog, modules);
  for (const ModuleId module : distinct) finding.where.push_back(catalog.module_label(module));
  if (!distinct.empty()) finding.module = distinct.front();
}

std::vector<ModuleId> owners_of(const Catalog& catalog, const std::vector<ParameterId>& parameters) {
  std::vector<ModuleId> owners;
  owners.reserve(parameters.size());
  for (const ParameterId parameter : parameters) owners.push_back(owner_of(catalog, parameter));
  return owners;
}

void blame_weights(Finding& finding, const Process& process, const Damage& damage) {
  name_parameters(finding, process.catalog, damage.weights);
  finding.module = owner_of(process.catalog, damage.weights.front());
  finding.title = "NaN or Inf in a weight";
  finding.message = fmt::format(
      "{} already held NaN or Inf as the step began, though no earlier gradient did: an update or "
      "another write put it there.",
      names_text(finding.where));
  finding.advice = "Check the learning rate and the optimizer's eps, and what else writes these weights. ";
}

void blame_suspects(Finding& finding, const Process& process, const Damage& damage,
                    const Suspects& suspects) {
  const Catalog& catalog = process.catalog;
  std::vector<ModuleId> modules;
  std::vector<std::string> sites;
  for (const Span& hazard : suspects.hazards) {
    modules.push_back(hazard.module);
    sites.push_back(site_text(process, hazard));
  }
  if (sites.empty())
    modules = suspects.includes_batch && damage.buffers.empty() ? enclosing(catalog, suspects.modules)
                                                                : suspects.modules;
  if (modules.empty()) modules = enclosing(catalog, owners_of(catalog, damage.gradients));
  name_modules(finding, catalog, modules);

  finding.message = damage.in_loss ? "It began in the forward pass" : "It began in the backward pass";
  if (sites.empty()) {
    if (!finding.where.empty()) finding.message += fmt::format(", within {}", names_text(finding.where));
    finding.message += damage.in_loss && suspects.includes_batch ? ", or came with the batch." : ".";
    return;
  }
  finding.message += fmt::format(
      ", most likely at {}: of the operators from which it could have spread as it did, no other is known to "
      "fail on "
      "ordinary values{}.",
      names_text(sites), suspects.includes_batch ? ". It may also have come with the batch" : "");
}

}  // namespace

Finding explain_damage(const Process& process, const Damage& damage, const Suspects& suspects,
                       const Observation* module_output) {
  Finding finding{.kind = damage.in_loss || !damage.weights.empty() ? "nan_forward" : "nan_backward",
                  .step = damage.step};
  finding.title = fmt::format("NaN or Inf in the {} pass", damage.in_loss ? "forward" : "backward");
  if (!damage.weights.empty()) {
    blame_weights(finding, process, damage);
  } else if (module_output != nullptr) {
    name_modules(finding, process.catalog, {module_output->module});
    finding.span = module_output->span;
    finding.message =
        fmt::format("{} is the first module that returned NaN or Inf: it made them, or was given them.",
                    process.catalog.module_label(module_output->module));
  } else {
    blame_suspects(finding, process, damage, suspects);
  }
  if (is_traceable(process, damage.step)) {
    finding.message += " The operator that made it was not seen.";
    finding.advice +=
        "Operators are scanned only in host memory: to name the one, run this step's batch on the CPU.";
  } else if (process.history.steps[damage.step].detail == StepDetail::Full && !holds_all_detail(process)) {
    finding.message += " This step's operators were not read, or are no longer in the capture.";
    finding.advice += "Select the step: if they are there, the timeline marks those with such a result.";
  } else if (process.history.steps[damage.step].detail == StepDetail::Full) {
    finding.message += " Some of this step's operators were dropped, or have not arrived.";
    finding.advice +=
        "If the run is live, they may yet come. Otherwise run again on a machine with a core to spare.";
  } else {
    finding.message += " This step's operators were not recorded.";
    finding.advice +=
        "Run again with --watch-nan, which checks every operator of every step on the CPU, and every module "
        "on a GPU.";
  }
  return finding;
}

}  // namespace stepscope::non_finite
