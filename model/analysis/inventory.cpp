#include "model/analysis/inventory.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "model/format/digest.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

// A path goes to what is still in place, and among equals to the newest.
template <typename Id, typename Definition>
void make_paths_unique(std::map<Id, ListedName>& names, const std::map<Id, Definition>& definitions) {
  std::set<std::pair<std::string, std::string>> taken;
  for (const bool removed : {false, true}) {
    for (auto& [id, name] : std::views::reverse(names)) {
      const auto definition = definitions.find(id);
      if (removed != (definition != definitions.end() && definition->second.removed)) continue;
      if (taken.emplace(name.model, name.path).second) continue;
      name.path += name.path.empty() ? "" : " ";
      name.path += (removed ? "(replaced, id " : "(id ") + std::to_string(raw(id)) + ')';
    }
  }
}

ListedName name_of(const Catalog& catalog, ParameterId id) {
  const ParameterDefinition* parameter = catalog.parameter(id);
  const bool held = parameter != nullptr && !parameter->attributes.empty();
  const ModuleDefinition* owner = held ? catalog.module(parameter->attributes.front().module) : nullptr;
  return {owner != nullptr ? owner->model : "", catalog.parameter_path(id)};
}

bool got_gradient(const GradientSample& sample) {
  return sample.state == GradientState::Measured || sample.state == GradientState::Unreadable;
}

StepDetail detail_held(const std::vector<Coverage>& coverage, TimeRange time) {
  std::int64_t ready_ns = 0;
  auto part = std::ranges::upper_bound(coverage, time.begin_ns, {},
                                       [](const Coverage& at) { return at.time.end_ns; });
  for (; part != coverage.end() && part->time.begin_ns < time.end_ns; ++part) {
    if (part->availability == Availability::Ready) ready_ns += intersection(part->time, time).duration_ns();
  }
  if (ready_ns == 0) return StepDetail::Light;
  return ready_ns == time.duration_ns() ? StepDetail::Full : StepDetail::Partial;
}

}  // namespace

Inventory take_inventory(const Process& process) {
  const Catalog& catalog = process.catalog;
  const Structure& structure = *catalog.structure;
  Inventory inventory;
  for (const auto& [id, module] : structure.modules) {
    inventory.modules[id] = {module.model, module.path};
    inventory.has_several_models |= module.model != structure.modules.begin()->second.model;
  }
  for (const auto& [id, parameter] : structure.parameters) {
    if (parameter.removed || parameter.attributes.empty()) continue;
    (parameter.is_buffer ? inventory.buffers : inventory.parameters)[id] = name_of(catalog, id);
  }
  const auto list = [&](ParameterId id) {
    if (!inventory.buffers.contains(id)) inventory.parameters[id] = name_of(catalog, id);
  };
  for (const auto& [id, samples] : process.history.gradients) {
    const auto got_one_in = [&](const CompactedSteps& bucket) {
      const GradientDigest* gradient = bucket.digest->gradient_of(id);
      return gradient != nullptr && !gradient->norm.empty();
    };
    if (std::ranges::any_of(samples, got_gradient) ||
        std::ranges::any_of(process.history.steps.compacted(), got_one_in))
      list(id);
  }
  for (const auto& [id, optimizer] : structure.optimizers) {
    std::ranges::for_each(std::views::join(optimizer.groups), list);
  }
  make_paths_unique(inventory.modules, structure.modules);
  make_paths_unique(inventory.parameters, structure.parameters);
  make_paths_unique(inventory.buffers, structure.parameters);
  return inventory;
}

std::vector<NamedTotal> totals_by_name(const Catalog& catalog, const std::map<StringId, TimeTotal>& totals) {
  std::map<std::string_view, TimeTotal> merged;
  for (const auto& [id, total] : totals) {
    TimeTotal& sum = merged[catalog.text(id)];
    sum.count += total.count;
    add_saturating(sum.total_ns, total.total_ns);
    add_saturating(sum.self_ns, total.self_ns);
  }
  std::vector<NamedTotal> named;
  named.reserve(merged.size());
  for (const auto& [name, total] : merged) named.push_back({name, total});
  std::ranges::sort(named, {},
                    [](const NamedTotal& row) { return std::pair(-row.total.total_ns, row.name); });
  return named;
}

void append_step(StepRanges& ranges, std::int64_t step) {
  if (!ranges.empty() && ranges.back()[1] == step - 1) {
    ranges.back()[1] = step;
  } else {
    ranges.push_back({step, step});
  }
}

StepRanges compacted_steps(const History& history) {
  StepRanges ranges;
  for (const CompactedSteps& bucket : history.steps.compacted()) {
    append_step(ranges, bucket.first_step);
    ranges.back()[1] = bucket.end_step - 1;
  }
  return ranges;
}

std::uint64_t detailed_step_count(const History& history) {
  auto count =
      static_cast<std::uint64_t>(std::ranges::count(history.steps.exact(), StepDetail::Full, &Step::detail));
  for (const CompactedSteps& bucket : history.steps.compacted()) count += bucket.digest->detailed_steps;
  return count;
}

CoveredSteps covered_steps(const Process& process, Holder holder) {
  const bool lacks_some = process.missing_detail || !holds_all_detail(process);
  std::vector<Coverage> coverage = lacks_some ? process.coverage(kAllTime) : std::vector<Coverage>();
  for (Coverage& part : coverage) {
    if (holder == Holder::Capture && part.availability == Availability::PagedOut)
      part.availability = Availability::Ready;
  }
  CoveredSteps covered;
  for (const Step& step : process.history.steps.exact()) {
    const StepDetail detail = lacks_some ? detail_held(coverage, step.time) : step.detail;
    if (detail != StepDetail::Light)
      append_step(detail == StepDetail::Full ? covered.wholly : covered.partly, step.number);
  }
  return covered;
}

bool was_evicted(const Process& process, TimeRange time) {
  if (!process.evicted) return false;
  std::set<Availability> found;
  for (const Coverage& part : process.coverage(time)) found.insert(part.availability);
  found.erase(Availability::NotRecorded);
  return found == std::set{Availability::Evicted};
}

std::optional<std::int64_t> nearest_step_in_capture(const Process& process, std::int64_t step) {
  if (!process.evicted) return process.history.nearest_detailed_step(step);
  std::optional<std::int64_t> nearest;
  const CoveredSteps covered = covered_steps(process, Holder::Capture);
  for (const auto& [first, last] : covered.wholly) {
    const std::int64_t candidate = std::clamp(step, first, last);
    if (!nearest || std::abs(candidate - step) < std::abs(*nearest - step)) nearest = candidate;
  }
  return nearest;
}

std::array<std::int64_t, kStepPartNames.size()> step_parts_ns(const Step& step) {
  std::array<std::int64_t, kStepPartNames.size()> parts{};
  std::ranges::copy(step.phase_ns, parts.begin());
  parts.back() = step.time.duration_ns() - std::reduce(step.phase_ns.begin(), step.phase_ns.end());
  return parts;
}

std::uint64_t dropped_other_records(const History& history) {
  std::uint64_t count = 0;
  for (const Drop& drop : history.drops) add_saturating(count, drop.other_records);
  return count;
}

}  // namespace stepscope
