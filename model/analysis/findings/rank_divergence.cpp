// Gradients that the ranks should share, and do not.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/ranks/replicas.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "rank_divergence";

constexpr std::size_t kMostReadings = 1'000'000;
constexpr std::size_t kFewestCompared = 16;

struct Divergence {
  std::int64_t onset = 0;
  std::int64_t last_step = 0;
  std::size_t steps = 0;  // Of those compared.
  Disagreement first;
  std::set<std::size_t> odd;
  std::set<std::size_t> parameters;
};

// By expectation, and by whether it is a fault for certain.
using Divergences = std::map<std::pair<Expectation, bool>, Divergence>;

bool is_fault(const Replicas& replicas, const Disagreement& each) {
  return each.expectation != Expectation::ByCompany ||
         replicas.began_alike(each.parameter, each.odd.front(), each.usual);
}

// Between a step that was compared and the next, which shows it.
void search_onset(Replicas& replicas, std::span<const std::int64_t> skipped, Divergence& divergence) {
  while (!skipped.empty()) {
    const std::size_t middle = skipped.size() / 2;
    const std::vector<Disagreement> found = replicas.compare(skipped[middle]);
    const auto same = std::ranges::find_if(found, [&](const Disagreement& each) {
      return each.parameter == divergence.first.parameter && each.expectation == divergence.first.expectation;
    });
    if (same != found.end()) {
      divergence.onset = skipped[middle];
      divergence.first = *same;
    }
    skipped = same != found.end() ? skipped.first(middle) : skipped.subspan(middle + 1);
  }
}

Divergences find_divergences(const JobIndex& job, Replicas& replicas, const std::stop_token& stop) {
  const std::vector<std::int64_t> steps = replicas.telling_steps();
  const std::size_t limit = std::max(
      kFewestCompared, kMostReadings / std::max<std::size_t>(job.size() * replicas.parameter_count(), 1));
  const std::size_t stride = (steps.size() / limit) + 1;
  const auto has_other_norms = [&](std::int64_t step) {
    const std::optional<double>& norm = job.pacemaker().history.steps[step].gradient_norm;
    return norm && std::ranges::any_of(std::views::iota(std::size_t{0}, job.size()), [&](std::size_t place) {
             return job.step(place, step) && job.step(place, step)->gradient_norm != norm;
           });
  };
  Divergences divergences;
  std::size_t next_skipped = 0;
  std::size_t spare = limit;  // So that a difference in a single step is not stepped over.
  for (std::size_t i = 0; i < steps.size() && !stop.stop_requested(); ++i) {
    if (i % stride != 0 && i + 1 < steps.size()) {
      if (spare == 0 || !has_other_norms(steps[i])) continue;
      --spare;
    }
    const auto skipped = std::span(steps).subspan(next_skipped, i - next_skipped);
    next_skipped = i + 1;
    for (const Disagreement& each : replicas.compare(steps[i])) {
      const auto [entry, is_new] = divergences.try_emplace({each.expectation, is_fault(replicas, each)},
                                                           Divergence{steps[i], -1, 0, each});
      Divergence& divergence = entry->second;
      if (is_new) search_onset(replicas, skipped, divergence);
      divergence.steps += std::exchange(divergence.last_step, steps[i]) != steps[i] ? 1 : 0;
      divergence.parameters.insert(each.parameter);
      if (each.has_majority == divergence.first.has_majority)
        divergence.odd.insert(each.odd.begin(), each.odd.end());
    }
  }
  return divergences;
}

Evidence norm_evidence(const JobIndex& job, std::size_t place, const GradientSample& sample,
                       const std::string& path) {
  std::string name =
      fmt::format("gradient norm of {} on {} at step {}", path, job[place].label(), sample.step);
  if (sample.state != GradientState::Measured) return {std::move(name), 0, "None"};
  return {std::move(name), sample.statistics.norm(), fmt::format("{:.7g}", sample.statistics.norm())};
}

void explain(Expectation expectation, bool is_certain, Finding& finding) {
  if (expectation == Expectation::Declared) {
    finding.message +=
        " The ranks had averaged it, so it was changed afterwards, and the replicas drift apart.";
    finding.advice =
        "Between backward() and step(), do the same to the gradients on every rank: the same clipping, "
        "scaling "
        "and noise, with no branch on the rank or on its own loss.";
  } else if (expectation == Expectation::Established) {
    finding.message += " The ranks shared it before, and now the replicas drift apart.";
    finding.advice =
        "Make the last backward pass of each step one that synchronises: outside no_sync(), and through the "
        "DistributedDataParallel wrapper rather than its .module. Afterwards, treat it alike on every rank.";
  } else {
    finding.message += is_certain
                           ? " Nothing averages it, unlike the rest, so the replicas drift apart."
                           : " Nothing averages it, and the ranks began with different values, as they do "
                             "for a shard or an expert.";
    finding.advice =
        "If it is meant to be the same on every rank, put it into the model before DistributedDataParallel "
        "or "
        "fully_shard wraps that, or all-reduce its gradient yourself.";
  }
}

Finding describe(const JobIndex& job, const Replicas& replicas, const Divergence& divergence,
                 bool is_certain) {
  const Disagreement& first = divergence.first;
  const std::size_t place = first.odd.front();
  const Process& process = job[place];
  const ParameterId leading = replicas.id_on(place, first.parameter);
  std::vector<ParameterId> parameters{leading};
  for (const std::size_t parameter : divergence.parameters) {
    const ParameterId id = replicas.id_on(place, parameter);
    if (id != ParameterId::None && id != leading) parameters.push_back(id);
  }
  std::set<std::int32_t> ranks{job.rank_at(place)};
  for (const std::size_t odd : divergence.odd) ranks.insert(job.rank_at(odd));
  if (!first.has_majority) ranks.insert(job.rank_at(first.usual));

  Finding finding{
      .kind = std::string(kKind),
      .severity = is_certain ? Severity::Warning : Severity::Info,
      .process = process.stream,
      .rank = process.info.rank,
      .ranks = {ranks.begin(), ranks.end()},
      .step = divergence.onset,
      .source = forward_line(process, leading, divergence.onset),
      .title = is_certain ? "Gradients differ between ranks" : "Each rank has gradients of its own"};
  finding.message = fmt::format("The gradient of {} {} {}{}{}.", parameters_text(process.catalog, parameters),
                                first.has_majority ? "on" : "differs between", ranks_text(finding.ranks),
                                first.has_majority ? " differs from that on the other ranks" : "",
                                divergence.onset == divergence.last_step ? " in one step" : "");
  if (finding.ranks.size() == 1) finding.ranks.clear();
  name_parameters(finding, process.catalog, parameters);
  const std::string& path = finding.where.front();
  finding.evidence = {norm_evidence(job, place, *first.odd_sample, path),
                      norm_evidence(job, first.usual, *first.usual_sample, path),
                      count_evidence("steps in which a difference was seen", divergence.steps)};
  explain(first.expectation, is_certain, finding);
  return finding;
}

}  // namespace

void check_rank_divergence(const JobIndex& job, Diagnosis& diagnosis, std::stop_token stop) {
  const auto leave_unchecked = [&](std::string reason) {
    diagnosis.unchecked.push_back({std::string(kKind), std::move(reason)});
  };
  Replicas replicas(job);
  for (const auto& [key, divergence] : find_divergences(job, replicas, stop))
    diagnosis.findings.push_back(describe(job, replicas, divergence, key.second));
  if (const auto missing = job.missing_ranks(); !missing.empty()) {
    leave_unchecked("there is no recording of " + ranks_text(missing));
  } else if (replicas.has_met_other_numbering()) {
    leave_unchecked("in some steps the ranks' collectives do not line up, so those were not compared");
  } else if (!replicas.has_compared()) {
    leave_unchecked("no gradient is known to be shared between the ranks");
  }
}

}  // namespace stepscope
