#include "widgets/modules/module_outline.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/analysis/gpu/recorded_time.h"
#include "model/analysis/recording_facts.h"
#include "model/analysis/span_queries.h"
#include "model/index/summing.h"
#include "model/store/paging.h"
#include "widgets/tables/absence.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

template <typename T>
const std::vector<T>& list_at(const std::map<ModuleId, std::vector<T>>& lists, ModuleId module) {
  static const std::vector<T> none;
  const auto found = lists.find(module);
  return found == lists.end() ? none : found->second;
}

// The steps that are detailed from end to end, with nothing lost or still to come.
std::vector<TimeRange> whole_steps(const Process& process) {
  std::vector<TimeRange> lacking;
  for (const Coverage& part : process.coverage(process.time)) {
    if (part.availability != Availability::Ready && part.availability != Availability::NotRecorded) {
      lacking.push_back(part.time);
    }
  }
  std::vector<TimeRange> steps;
  auto next = lacking.begin();
  for (const Step& step : process.history.steps.exact()) {
    if (step.detail != StepDetail::Full) continue;
    while (next != lacking.end() && next->end_ns <= step.time.begin_ns) ++next;
    if (next == lacking.end() || next->begin_ns >= step.time.end_ns) steps.push_back(step.time);
  }
  return steps;
}

}  // namespace

ModuleOutline::ModuleOutline(const Catalog& catalog) : catalog_(catalog) {
  const auto known = [&](ModuleId id) { return catalog.module(id) ? id : ModuleId::None; };
  for (const auto& [id, module] : catalog.structure->modules) children_[known(module.parent)].push_back(id);
  for (const bool buffers : {false, true}) {
    for (const auto& [id, parameter] : catalog.structure->parameters) {
      if (parameter.is_buffer != buffers) continue;
      if (parameter.attributes.empty()) members_[ModuleId::None].push_back({id, catalog.parameter_path(id)});
      for (const Attribute& attribute : parameter.attributes) {
        members_[known(attribute.module)].push_back({id, attribute.name});
      }
    }
  }
}

const std::vector<ModuleId>& ModuleOutline::children(ModuleId module) const {
  return list_at(children_, module);
}

const std::vector<ModuleOutline::Member>& ModuleOutline::members(ModuleId module) const {
  return list_at(members_, module);
}

std::set<ParameterId> ModuleOutline::parameters_beneath(ModuleId module) const {
  std::set<ParameterId> found;
  for (const Member& member : members(module)) {
    if (!catalog_.parameter(member.parameter)->is_buffer) found.insert(member.parameter);
  }
  for (const ModuleId child : children(module)) found.merge(parameters_beneath(child));
  return found;
}

std::uint64_t ModuleOutline::element_count(const std::set<ParameterId>& parameters) const {
  std::uint64_t held = 0;
  std::uint64_t removed = 0;
  for (const ParameterId id : parameters) {
    const ParameterDefinition& parameter = *catalog_.parameter(id);
    (parameter.removed ? removed : held) += catalog_.element_count(parameter.spec);
  }
  return held > 0 ? held : removed;
}

ModuleTimes::ModuleTimes(const ViewState& state, const ModuleOutline& outline, const std::stop_token& stop)
    : process_(*state.process), outline_(outline), scope_(paged_in_scope_of(state)) {
  if (!scope_.time) {
    average_detailed_steps(stop);
  } else if (scope_.recorded) {
    totals_ = totals_in(process_, *scope_.time, stop).modules;
  }
  if (has_device_work(process_)) add_up_gpu_time(stop);
}

// The mean leaves out the steps whose GPU records are missing or may still come.
void ModuleTimes::add_up_gpu_time(const std::stop_token& stop) {
  std::vector<TimeRange> ranges;
  if (!scope_.time) {
    for (const std::int64_t step : settled_steps(process_))
      ranges.push_back(process_.history.steps[step].time);
  }
  const bool is_mean = !ranges.empty();
  if (!is_mean) ranges = {scope_.time.value_or(kAllTime)};
  ModuleGpuTimes times = gpu_time_by_module(process_, ranges, stop);
  gpu_ = std::move(times.modules);
  const auto divisor = static_cast<std::int64_t>(std::max<std::size_t>(1, times.ranges_with_work));
  for (auto& [module, time] : gpu_) time = {time.forward_ns / divisor, time.backward_ns / divisor};
  gpu_scope_ = is_mean ? "Mean of " + count_of(times.ranges_with_work, "step") + " with GPU work"
                       : (scope_.time ? scope_.name : "Total") + scope_.caveat +
                             (is_paged_out(process_, ranges.front()) ? ", only the part in memory" : "") +
                             provisional_caveat(process_, scope_);
}

ModuleGpuTime ModuleTimes::gpu_of(ModuleId module) const {
  const auto found = gpu_.find(module);
  return found == gpu_.end() ? ModuleGpuTime{} : found->second;
}

// Takes what lies outside those steps away from the running totals: that is far less to read.
void ModuleTimes::average_detailed_steps(const std::stop_token& stop) {
  totals_ = process_.totals.modules;
  const std::vector<TimeRange> steps = whole_steps(process_);
  if (steps.empty()) {
    scope_.name = process_.info.trace ? "Whole trace" : "Total of all that was detailed";
    return;
  }
  if (!holds_all_detail(process_)) {
    Totals in_memory;
    for (const TimeRange step : steps) add_totals(in_memory, totals_in(process_, step, stop));
    totals_ = std::move(in_memory.modules);
    divisor_ = std::ssize(steps);
    scope_.name = "Mean of " + count_of(steps.size(), "detailed step");
    scope_.caveat = process_.pages ? " in memory" : "";
    return;
  }
  const auto leave_out = [&](std::int64_t begin_ns, std::int64_t end_ns) {
    if (begin_ns >= end_ns) return;
    for (const auto& [module, part] : totals_in(process_, {begin_ns, end_ns}, stop).modules) {
      totals_[module].calls -= part.calls;
      totals_[module].forward_ns -= part.forward_ns;
      totals_[module].backward_ns -= part.backward_ns;
    }
  };
  std::int64_t from_ns = std::numeric_limits<std::int64_t>::min() / 2;
  for (const TimeRange& step : steps) {
    leave_out(from_ns, step.begin_ns);
    from_ns = step.end_ns;
  }
  leave_out(from_ns, std::numeric_limits<std::int64_t>::max() / 2);
  divisor_ = static_cast<std::int64_t>(steps.size());
  scope_.name = "Mean of " + count_of(steps.size(), process_.info.trace ? "step" : "detailed step");
  scope_.caveat = is_sampled(process_) ? " (sampled)" : "";
}

ModuleTimes::Entry ModuleTimes::of(ModuleId module) const {
  Entry entry;
  const auto ever = process_.totals.modules.find(module);
  if (ever == process_.totals.modules.end() || ever->second.calls == 0) {
    for (const ModuleId child : outline_.children(module)) {
      const Entry part = of(child);
      entry.forward_ns += part.forward_ns;
      entry.backward_ns += part.backward_ns;
      entry.measured = entry.measured || part.measured;
    }
    entry.from_children = entry.measured;
    if (entry.measured) return entry;
  }
  const auto found = totals_.find(module);
  if (found == totals_.end()) return entry;
  const ModuleTotal& total = found->second;
  return {.calls = static_cast<double>(total.calls) / static_cast<double>(divisor_),
          .forward_ns = total.forward_ns / divisor_,
          .backward_ns = total.backward_ns / divisor_,
          .measured = total.calls > 0 || total.backward_ns > 0};
}

void GradientSum::add(const GradientSample& sample) {
  states |= 1U << raw(sample.state);
  if (sample.state != GradientState::Measured) return;
  const double norm = sample.statistics.norm();
  sum_squares += norm * norm;
}

GradientSum gradient_sum(const History& history, const std::set<ParameterId>& parameters, std::int64_t step) {
  GradientSum sum;
  for (const ParameterId parameter : parameters) {
    if (const GradientSample* sample = history.gradient_at(parameter, step)) sum.add(*sample);
  }
  return sum;
}

Cell gradient_cell(const GradientSum& sum) {
  if (sum.has(GradientState::Measured)) {
    Cell cell = value_cell(std::sqrt(sum.sum_squares));
    if (sum.has(GradientState::Unreadable) && std::isfinite(sum.sum_squares)) {
      cell.text.prepend(QStringLiteral("≥ "));
      cell.tooltip = "Some of these gradients could not be read.";
    }
    return cell;
  }
  if (sum.has(GradientState::Unreadable)) {
    return absent_cell("not read",
                       "The gradient is on a device, of a tensor subclass, or not of real numbers.");
  }
  if (sum.has(GradientState::None)) return absent_cell("None", "A gradient is required, but .grad was None.");
  if (sum.has(GradientState::Frozen)) return absent_cell("frozen", "requires_grad is False.");
  return absent_cell(QStringLiteral("–"), "No gradient was read in this step.");
}

}  // namespace stepscope
