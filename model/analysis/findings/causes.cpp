#include "model/analysis/findings/causes.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>
#include <string_view>
#include <tuple>

#include "model/analysis/findings/training_facts.h"

namespace stepscope {
namespace {

// Of two that begin in the same step, the one that is listed first can be the other's cause.
constexpr auto kKindsOfWrongResults = std::to_array<std::string_view>(
    {"stale_gradient", "not_optimized", "exploding", "nan_forward", "nan_backward", "rank_divergence",
     "vanishing", "dead_units", "no_gradient", "memory_growth", "out_of_memory"});
constexpr auto kKindsOfSlowness =
    std::to_array<std::string_view>({"straggler", "input_bound", "host_sync", "launch_bound"});

template <std::size_t kCount>
std::size_t place_in(const std::array<std::string_view, kCount>& kinds, const Finding& finding) {
  return std::ranges::find(kinds, finding.kind) - kinds.begin();
}

auto causal_order(const Finding& finding) {
  const std::size_t place = place_in(kKindsOfWrongResults, finding);
  const bool is_slowness = place == kKindsOfWrongResults.size();
  const std::int64_t step = finding.step.value_or(std::numeric_limits<std::int64_t>::max());
  const bool is_from_another_rank = finding.op.starts_with("c10d::");
  return std::tuple(is_slowness, is_slowness ? 0 : step, is_from_another_rank, place,
                    place_in(kKindsOfSlowness, finding), step);
}

bool is_non_finite(const Finding& finding) { return finding.kind.starts_with("nan_"); }

// A gradient of None comes from the graph's shape, which no value can change.
bool is_about_zeros(const Process& process, const Finding& finding) {
  if (finding.kind != "no_gradient" || finding.parameters.empty()) return false;
  const auto log = process.history.gradients.find(finding.parameters.front());
  return log != process.history.gradients.end() && log->second.back().state == GradientState::Measured;
}

bool is_about_orphans(const Process& process, const Finding& finding) {
  return std::ranges::none_of(finding.parameters, [&](ParameterId id) {
    const ParameterDefinition* parameter = process.catalog.parameter(id);
    return parameter != nullptr && is_in_a_module(*parameter);
  });
}

template <typename Value>
bool overlap(const std::vector<Value>& left, const std::vector<Value>& right) {
  const std::set<Value> members(left.begin(), left.end());
  return std::ranges::any_of(right, [&](const Value& value) { return members.contains(value); });
}

// `cause` does not begin after `symptom`.
bool explains(const Process& process, const Finding& cause, const Finding& symptom) {
  const std::string_view kind = symptom.kind;
  if (cause.severity == Severity::Info) return false;
  const bool is_later = cause.step < symptom.step;
  const bool is_fading = kind == "vanishing" || kind == "dead_units" || is_about_zeros(process, symptom);
  if (cause.kind == "stale_gradient") return kind == "exploding" || (is_fading && is_later);
  if (cause.kind == "not_optimized") {
    // The optimizer holds the tensors that these replaced; and it does not clear these, so they add up.
    return (kind == "no_gradient" &&
            (overlap(cause.where, symptom.where) || is_about_orphans(process, symptom))) ||
           (kind == "exploding" && overlap(cause.parameters, symptom.parameters));
  }
  if (cause.kind == "exploding") return is_non_finite(symptom) || is_fading;
  // One that the run recovered from explains nothing later.
  if (is_non_finite(cause))
    return cause.severity == Severity::Error && is_later &&
           (is_non_finite(symptom) || kind == "exploding" || is_fading);
  if (cause.kind == "vanishing") return kind != "vanishing" && is_fading;
  if (cause.kind == "dead_units") return kind != "dead_units" && is_fading;
  if (cause.kind == "memory_growth") return kind == "out_of_memory";
  return (cause.kind == "input_bound" || cause.kind == "host_sync") && kind == "launch_bound";
}

bool leads_to(const Process& process, const Finding& cause, const Finding& symptom) {
  return explains(process, cause, symptom) ||
         std::ranges::any_of(cause.symptoms,
                             [&](const Finding& between) { return leads_to(process, between, symptom); });
}

}  // namespace

void fold_symptoms(const Process& process, std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, causal_order);
  std::vector<Finding> causes;
  for (Finding& finding : findings) {
    const auto cause =
        std::ranges::find_if(causes, [&](const Finding& each) { return leads_to(process, each, finding); });
    if (cause == causes.end()) {
      causes.push_back(std::move(finding));
    } else {
      cause->severity = std::max(cause->severity, finding.severity);
      cause->symptoms.push_back(std::move(finding));
    }
  }
  findings = std::move(causes);
}

void sort_findings(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(-static_cast<int>(finding.severity), causal_order(finding));
  });
}

}  // namespace stepscope
