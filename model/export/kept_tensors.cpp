#include "model/export/kept_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "model/analysis/printable.h"
#include "model/format/error.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostListedRuns = 8;

std::vector<TensorCopyPtr> copies_of(const Process& process, const BindingKey& key) {
  return process.tensors ? process.tensors->copies_of(key) : std::vector<TensorCopyPtr>{};
}

std::optional<std::int64_t> step_of(const Process& process, const TensorCopyPtr& copy) {
  if (process.history.steps.bucket_at(copy->head->time_ns) != nullptr) return std::nullopt;
  return process.history.step_holding(copy->head->time_ns);
}

// "steps 0, 8 and 10-12"; of a long list, the runs nearest to `near`.
std::string steps_text(const std::set<std::int64_t>& steps, std::int64_t near) {
  std::vector<std::pair<std::int64_t, std::int64_t>> runs;
  for (const std::int64_t step : steps) {
    if (runs.empty() || runs.back().second + 1 != step) runs.emplace_back(step, step);
    runs.back().second = step;
  }
  const auto before = static_cast<std::size_t>(
      std::ranges::count_if(runs, [&](const auto& run) { return run.second < near; }));
  const std::size_t shown = std::min(runs.size(), kMostListedRuns);
  const std::size_t first = std::min(before - std::min(before, shown / 2), runs.size() - shown);
  std::vector<std::string> parts;
  for (const auto& [from, to] : std::span(runs).subspan(first, shown))
    parts.push_back(from == to ? std::to_string(from) : fmt::format("{}-{}", from, to));
  return fmt::format("step{} {}{}{}", steps.size() == 1 ? "" : "s", first > 0 ? "..., " : "",
                     fmt::join(parts, ", "), first + shown < runs.size() ? ", ..." : "");
}

std::string snapshot_pattern(const Catalog& catalog, const BindingKey& key) {
  const std::string path = catalog.parameter_path(key.parameter);
  return key.role == BindingRole::OptimizerState ? path + '.' + std::string(catalog.text(key.name)) : path;
}

// Empty if the tensor had values in that step, and keeping them is all that was lacking.
std::string why_no_values(const Process& process, const BindingKey& key, std::int64_t step) {
  const std::string title = tensor_title(process.catalog, key);
  const std::int64_t steps = std::ssize(process.history.steps);
  if (const CompactedSteps* bucket = process.history.steps.bucket_of(step)) {
    return fmt::format("step {} is compacted: only the extremes of steps {}-{} are kept", step,
                       bucket->first_step, bucket->end_step - 1);
  }
  const GradientSample* sample =
      key.role == BindingRole::Gradient ? process.history.gradient_at(key.parameter, step) : nullptr;
  if (sample && sample->state == GradientState::Frozen)
    return fmt::format("{} is None in step {}, since it does not require one", title, step);
  bool is_none = sample && sample->state == GradientState::None;
  for (const TensorCopyPtr& copy : copies_of(process, key)) {
    if (step_of(process, copy) != step) continue;
    if (copy->head->outcome == CopyOutcome::Refused)
      return fmt::format("{} was not copied in step {}: {}", title, step, copy->head->refusal);
    is_none = is_none || copy->head->outcome == CopyOutcome::IsNone;
  }
  if (is_none) return fmt::format("{} is None in step {}", title, step);
  if (step >= 0 && step < steps) return {};
  return steps == 0 ? "no step has finished"
                    : fmt::format("there is no step {} (the last is {})", step, steps - 1);
}

}  // namespace

BindingKey tensor_of(const Process& process, ParameterId parameter, std::string_view of) {
  if (of == "gradient" || of == "grad") return {parameter, BindingRole::Gradient};
  if (of == "weight") return {parameter, BindingRole::Value};
  std::vector<BindingKey> keys = process.tensors ? process.tensors->tensors() : std::vector<BindingKey>{};
  std::ranges::copy(std::views::keys(process.history.bindings), std::back_inserter(keys));
  std::set<std::string_view> names{"gradient", "weight"};
  for (const BindingKey& key : keys) {
    if (key.parameter != parameter || key.role != BindingRole::OptimizerState) continue;
    if (process.catalog.text(key.name) == of) return key;
    names.insert(process.catalog.text(key.name));
  }
  throw Error(printable(fmt::format("{} has no {}; --of can be {}", process.catalog.parameter_path(parameter),
                                    of, fmt::join(names, ", "))));
}

std::string tensor_title(const Catalog& catalog, const BindingKey& key) {
  std::string path = catalog.parameter_path(key.parameter);
  if (key.role == BindingRole::Value) return path;
  return fmt::format("the {} of {}", key.role == BindingRole::Gradient ? "gradient" : catalog.text(key.name),
                     path);
}

bool is_before_clipping(const Process& process, const CopyHead& head) {
  if (head.reason != CopyReason::Anomaly || head.tensor.role != BindingRole::Gradient) return false;
  const GradientSample* sample =
      process.history.gradient_at(head.tensor.parameter, process.history.step_holding(head.time_ns));
  return sample && sample->point == ReadPoint::OptimizerEntry && head.point == ReadPoint::BackwardEnd;
}

// The last of a step, as with its readings.
TensorCopyPtr whole_copy(const Process& process, const BindingKey& key, std::optional<std::int64_t> step) {
  const std::vector<TensorCopyPtr> copies = copies_of(process, key);
  for (const TensorCopyPtr& copy : std::views::reverse(copies)) {
    if (const auto its_step = step_of(process, copy);
        copy->is_whole() && its_step && (!step || its_step == step))
      return copy;
  }
  return nullptr;
}

std::string why_not_kept(const Process& process, const BindingKey& key, std::optional<std::int64_t> step) {
  const std::int64_t last = std::max<std::int64_t>(std::ssize(process.history.steps) - 1, 0);
  std::set<std::int64_t> kept;
  bool has_part = false;
  for (const TensorCopyPtr& copy : copies_of(process, key)) {
    const std::optional<std::int64_t> its_step = step_of(process, copy);
    if (copy->is_whole() && its_step) kept.insert(*its_step);
    has_part = has_part || (step && its_step == step);
  }
  const std::string others = kept.empty()
                                 ? "the capture has its values for no step"
                                 : "the capture has its values for " + steps_text(kept, step.value_or(last));
  const std::string cause = why_no_values(process, key, step.value_or(last));
  if (!cause.empty()) return printable(cause + "; " + others);

  const std::string title = tensor_title(process.catalog, key);
  const std::string what = step ? fmt::format("{} in step {}", title, *step) : title;
  return printable(fmt::format("{} was {}; {}; to keep more, record with --snapshot '{}' --snapshot-every N",
                               what, has_part ? "kept only in part" : "not kept", others,
                               snapshot_pattern(process.catalog, key)));
}

}  // namespace stepscope
