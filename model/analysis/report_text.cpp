#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "model/analysis/compilations.h"
#include "model/analysis/distributed_facts.h"
#include "model/analysis/findings/diagnose.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/gpu/gpu_report.h"
#include "model/analysis/inventory.h"
#include "model/analysis/memory/growth.h"
#include "model/analysis/printable.h"
#include "model/analysis/ranks/ranks_report.h"
#include "model/analysis/recording_facts.h"
#include "model/analysis/report.h"
#include "model/analysis/report_findings.h"
#include "model/analysis/report_open.h"
#include "model/analysis/text_table.h"
#include "model/analysis/units.h"
#include "model/format/detail_reason.h"
#include "model/store/digests.h"
#include "model/store/paging.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

constexpr std::size_t kListedRanges = 6;

// "steps 0-99, 120, 140 and 12 more"
std::string steps_text(const StepRanges& ranges) {
  const bool single = ranges.size() == 1 && ranges[0][0] == ranges[0][1];
  std::string text = single ? "step " : "steps ";
  std::uint64_t unlisted = 0;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const auto [first, last] = ranges[i];
    if (i >= kListedRanges) {
      unlisted += last - first + 1;
      continue;
    }
    if (i > 0) text += ", ";
    text += first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
  }
  return unlisted > 0 ? fmt::format("{} and {} more", text, count_text(unlisted)) : text;
}

std::string compilations_text(const History& history) {
  const std::vector<Compilation> all = compilations_in(history, kAllTime);
  if (all.empty()) return {};
  std::int64_t total_ns = 0;
  std::uint64_t repeats = 0;
  std::int64_t last_repeat_ns = 0;
  for (const Compilation& each : all) {
    add_saturating(total_ns, each.time.duration_ns());
    if (each.earlier == 0) continue;
    ++repeats;
    last_repeat_ns = each.time.begin_ns;
  }
  std::string text = fmt::format("{} in {}", counted(all.size(), "compilation"), duration_text(total_ns));
  if (!history.steps.compacted().empty()) text = "at least " + text;
  if (repeats == 0) return text;
  return text + fmt::format(", of which {}, the last in step {}", counted(repeats, "recompile"),
                            history.step_holding(last_repeat_ns));
}

class ProcessText {
 public:
  explicit ProcessText(const Process& process)
      : process_(process),
        history_(process.history),
        compacted_(merged(history_.steps.compacted())),
        inventory_(take_inventory(process)),
        memory_(analyse_memory(process)) {
    for (const Allocator allocator : allocators_of(process))
      all_memory_.push_back(allocator.is_cpu() ? memory_ : analyse_memory(process, allocator));
  }

  std::string text(const Snapshot& snapshot) const {
    std::string text = process_.label();
    if (!process_.info.command.empty()) text += ": " + printable(process_.info.command);
    text += '\n' + steps() + pauses() + compacted() + step_time() + loss() + gradient_norm() + logged();
    for (const auto& [label, said] : {std::pair("Compiler", compilations_text(history_)),
                                      {"Clock", alignment_text(snapshot, process_)},
                                      {"Shards", missing_shards_text(process_)}}) {
      if (!said.empty()) text += fact(label, said);
    }
    text += peak_memory() + coverage() + reasons() + overhead() + dropped() + limits();
    text += open_text(process_);
    text += totals("Operators by self time", process_.totals.operators);
    text += totals("Ranges by self time", process_.totals.ranges);
    text += modules();
    for (const RunMemoryPtr& memory : all_memory_) text += memory_by_category(*memory) + growth(*memory);
    return text + gradients();
  }

 private:
  static std::string fact(std::string_view label, std::string_view value) {
    return fmt::format("  {:<13}{}\n", label, value);
  }

  std::string name_text(const ListedName& name) const {
    if (name.path.empty()) return name.model;
    return inventory_.has_several_models && !name.model.empty() ? name.model + ": " + name.path : name.path;
  }

  std::string steps() const {
    std::string text =
        fmt::format("{} finished in {} of recording", count_text(history_.steps.size()),
                    duration_text(process_.time.duration_ns() - recording_state(history_).paused_ns));
    const auto skipped =
        compacted_.skipped_steps + std::ranges::count_if(history_.steps.exact(), &Step::skipped);
    if (skipped > 0) {
      text += fmt::format(", {} skipped by GradScaler", count_text(skipped));
    }
    return fact("Steps", text);
  }

  static std::string extremes(std::string_view name, const ValueDigest& values) {
    if (values.empty()) return {};
    std::string text(name);
    if (values.has_value()) {
      text += fmt::format(" from {} (step {}) to {} (step {})", value_text(values.minimum),
                          values.minimum_step, value_text(values.maximum), values.maximum_step);
    }
    if (values.non_finite > 0) {
      text += fmt::format("{} NaN or Inf {}, first at step {}", values.has_value() ? ";" : "",
                          counted(values.non_finite, "time"), values.first_non_finite_step);
    }
    return fact("", text);
  }

  std::string compacted() const {
    std::string text;
    if (compacted_.step_count() > 0) {
      text = fact("Compacted", steps_text(compacted_steps(history_)) + "; only their extremes are kept:") +
             extremes("loss", compacted_.loss) + extremes("gradient norm", compacted_.gradient_norm) +
             extremes("norm before clipping", compacted_.norm_before_clipping);
      for (const auto& [name, values] : compacted_.logged)
        text += extremes(printable(process_.catalog.text(name)), values);
    }
    if (history_.forgotten_records == 0) return text;
    return text + fact("Forgotten",
                       counted(history_.forgotten_records, "old record") + " that no step could sum up");
  }

  std::string step_time() const {
    if (history_.steps.exact().empty()) return {};
    ValueDigest all = compacted_.duration_ns;
    std::vector<std::int64_t> durations_ns;
    auto sums_ns = step_parts_ns({.time = {0, static_cast<std::int64_t>(std::clamp(all.sum, 0.0, 0x1p62))},
                                  .phase_ns = compacted_.phase_ns});
    for (const Step& step : history_.steps.exact()) {
      durations_ns.push_back(step.time.duration_ns());
      all.add(step.number, static_cast<double>(step.time.duration_ns()));
      std::ranges::transform(sums_ns, step_parts_ns(step), sums_ns.begin(), std::plus());
    }
    std::ranges::sort(durations_ns);
    const std::size_t count = durations_ns.size();
    const std::int64_t median_ns = std::midpoint(durations_ns[(count - 1) / 2], durations_ns[count / 2]);
    std::string text = fact(
        "Step time", fmt::format("median {}{}, slowest {} (step {})", duration_text(median_ns),
                                 compacted_.step_count() > 0 ? " of the exact steps" : "",
                                 duration_text(static_cast<std::int64_t>(all.maximum)), all.maximum_step));
    const double all_ns = all.sum;
    if (all_ns == 0) return text;
    std::string shares;
    for (std::size_t i = 0; i < sums_ns.size(); ++i) {
      shares += fmt::format("{}{} {:.0f}%", i > 0 ? ", " : "", kStepPartNames[i],
                            100 * static_cast<double>(sums_ns[i]) / all_ns);
    }
    return text + fact("Phases", shares);
  }

  static std::string course(LoggedValue first, LoggedValue last) {
    const auto point = [](LoggedValue at) {
      return fmt::format("{} at step {}", value_text(at.value), at.step);
    };
    return first.step == last.step ? point(last) : point(first) + ", " + point(last);
  }

  std::string loss() const {
    std::optional<LoggedValue> first;
    LoggedValue last;
    StepRanges non_finite;
    for (const Step& step : history_.steps.exact()) {
      if (!step.loss) continue;
      last = {step.number, *step.loss};
      if (!first) first = last;
      if (!std::isfinite(*step.loss)) append_step(non_finite, step.number);
    }
    if (!first) return {};
    return fact("Loss", course(*first, last) +
                            (non_finite.empty() ? "" : "; NaN or Inf in " + steps_text(non_finite)));
  }

  std::string gradient_norm() const {
    std::optional<LoggedValue> first;
    LoggedValue last;
    std::optional<LoggedValue> unclipped_peak;
    if (const ValueDigest& norms = compacted_.norm_before_clipping; norms.has_value())
      unclipped_peak = {norms.maximum_step, norms.maximum};
    for (const Step& step : history_.steps.exact()) {
      if (!step.gradient_norm || step.skipped) continue;
      last = {step.number, *step.gradient_norm};
      if (!first) first = last;
      if (step.norm_before_clipping > (unclipped_peak ? unclipped_peak->value : 0))
        unclipped_peak = {step.number, *step.norm_before_clipping};
    }
    if (!first) return {};
    const std::string clipping =
        unclipped_peak ? "; before clipping, up to " + course(*unclipped_peak, *unclipped_peak) : "";
    return fact("Gradients", "norm " + course(*first, last) + clipping);
  }

  std::string logged() const {
    std::string text;
    for (const auto& [name, values] : history_.logged) {
      text += fact(text.empty() ? "Logged" : "",
                   printable(process_.catalog.text(name)) + ": " + course(values.front(), values.back()));
    }
    return text;
  }

  std::string coverage() const {
    if (process_.totals.spans == 0)
      return process_.evicted ? evictions() : fact("Detail", "no operators were recorded");
    const auto [full, partial] = covered_steps(process_, Holder::Capture);
    std::string text = counted(process_.totals.spans, "span") + "; the times below cover ";
    if (!full.empty()) text += steps_text(full) + ", ";
    if (!partial.empty()) text += "part of " + steps_text(partial) + ", ";
    if (compacted_.detailed_steps > 0)
      text += "what is left of " + counted(compacted_.detailed_steps, "compacted step") + ", ";
    if (!full.empty() || !partial.empty()) text += "and ";
    text = fact("Detail", text + "what was recorded outside steps") + evictions();
    if (!is_paged_out(process_, kAllTime)) return text;
    const StepRanges analysed = covered_steps(process_).wholly;
    return text + fact("Analysed", "memory by category and GPU work come from " +
                                       (analysed.empty() ? "a part of the capture" : steps_text(analysed)));
  }

  std::string evictions() const {
    if (!process_.evicted) return {};
    std::int64_t evicted_ns = 0;
    for (const TimeRange time : *process_.evicted)
      add_saturating(evicted_ns, intersection(time, process_.time).duration_ns());
    return fact("Evicted",
                "the operators of " + duration_text(evicted_ns) + " of the run, to stay under --max-size");
  }

  std::string pauses() const {
    const std::string text = pauses_text(history_);
    return text.empty() ? "" : fact("Paused", text);
  }

  std::string reasons() const {
    std::map<DetailReason, StepRanges> steps;
    for (const Step& step : history_.steps.exact()) {
      if (!reason_text(step.reason).empty()) append_step(steps[step.reason], step.number);
    }
    std::string text;
    for (const auto& [reason, ranges] : steps)
      text += fact("", fmt::format("{}: {}", reason_text(reason), steps_text(ranges)));
    return steps.size() > 1 ? text : "";
  }

  std::string overhead() const {
    const auto measured = overhead_of(history_);
    if (!measured) return {};
    std::string text = fact("Overhead", cost_text(measured->percent()) + " of step time, of which");
    for (const std::string& sentence : overhead_sentences(*measured)) text += fact("", sentence);
    return text;
  }

  std::string limits() const {
    std::string text;
    for (const std::string& limit : recording_state(history_).limits)
      text += fact(text.empty() ? "Limits" : "", printable(limit));
    return text;
  }

  std::string dropped() const {
    const std::uint64_t others = dropped_other_records(history_);
    if (history_.dropped_spans == 0 && others == 0) return fact("Dropped", "nothing");
    return fact("Dropped",
                fmt::format("{} and {}, lost to full buffers", counted(history_.dropped_spans, "span"),
                            counted(others, "other record")));
  }

  std::string totals(const std::string& title, const std::map<StringId, TimeTotal>& by_id) const {
    TextTable table(title + sampled_remark(process_), {"self", "total", "calls", "name"});
    for (const auto& [name, total] : totals_by_name(process_.catalog, by_id)) {
      table.add(static_cast<double>(total.self_ns),
                {duration_text(total.self_ns), duration_text(total.total_ns), count_text(total.count),
                 std::string(name)});
    }
    return table.text();
  }

  std::string modules() const {
    TextTable table("Modules by time, with their submodules" + sampled_remark(process_),
                    {"forward", "backward", "calls", "path"});
    for (const auto& [id, total] : process_.totals.modules) {
      const ModuleDefinition* module = process_.catalog.module(id);
      std::string name =
          module != nullptr ? name_text(inventory_.modules.at(id)) : process_.catalog.module_label(id);
      if (module != nullptr && name != module->class_name) name += " (" + module->class_name + ')';
      table.add(
          static_cast<double>(total.forward_ns) + static_cast<double>(total.backward_ns),
          {duration_text(total.forward_ns), duration_text(total.backward_ns), count_text(total.calls), name});
    }
    return table.text();
  }

  std::string peak_memory() const {
    std::string text;
    for (const RunMemoryPtr& memory : all_memory_) {
      if (!memory->peak_bytes) continue;
      std::string value = fmt::format("{} ({})", bytes_text(*memory->peak_bytes), memory->allocator.name());
      if (memory->peak_reserved_bytes)
        value += fmt::format(", {} reserved", bytes_text(*memory->peak_reserved_bytes));
      text += fact("Peak memory", value);
    }
    for (const auto& [device, bytes] : memory_->unseen_by_device) {
      text +=
          fact("Unseen", fmt::format("{} of parameters, gradients and optimizer state on {}, by storage size",
                                     bytes_text(bytes.total()), printable(device)));
    }
    if (std::ranges::any_of(all_memory_, [](const RunMemoryPtr& memory) { return !memory->complete; }))
      text += fact("Memory", "incomplete: steps with lost or missing records are left out");
    return text;
  }

  std::string memory_by_category(const RunMemory& memory) const {
    if (!memory.peak_step) return {};
    TextTable table(memory.allocator.name() + " memory in detailed steps",
                    {"own peak", "at the peak", "category"});
    for (const MemoryCategory category : kMemoryCategories) {
      const std::uint64_t bytes = memory.peak_by_category[category];
      if (bytes == 0) continue;
      table.add(static_cast<double>(bytes),
                {bytes_text(bytes), bytes_text(memory.peak_step->peak.bytes[category]),
                 std::string(category_name(category))});
    }
    return process_.info.trace ? fmt::format("{}  {}\n", table.text(), kTraceCategories) : table.text();
  }

  // "aten::linear in decoder at train.py:18"
  std::string site_text(const OperatorSite& site) const {
    if (!site) return "no operator";
    const Catalog& catalog = process_.catalog;
    std::string text(catalog.text(site.name));
    if (site.module != ModuleId::None) text += " in " + catalog.module_label(site.module);
    const std::string source = source_text(catalog, site.source);
    return source.empty() ? text : text + " at " + source;
  }

  std::string growth(const RunMemory& memory) const {
    const std::string place = memory.allocator.is_cpu() ? "" : " on " + memory.allocator.name();
    TextTable table("Tensors that pile up" + place, {"bytes", "a step", "count", "made by"});
    const MemoryGrowth growth = find_growth(process_, memory);
    if (growth.untraced_bytes_per_step > 0) {
      table.add(
          std::numeric_limits<double>::max(),
          {bytes_text(growth.untraced_bytes),
           bytes_text(static_cast<std::uint64_t>(growth.untraced_bytes_per_step)),
           count_text(growth.untraced_count),
           holds_all_detail(process_) ? "unknown: made in light steps" : "unknown: made in other steps"});
    }
    for (const GrowthGroup& group : growth.groups) {
      std::string text = site_text(group.example.maker);
      if (group.example.holder) text += ", probably saved for backward by " + site_text(group.example.holder);
      table.add(static_cast<double>(group.bytes),
                {bytes_text(group.bytes), bytes_text(static_cast<std::uint64_t>(group.bytes_per_step)),
                 count_text(group.count), text});
    }
    if (!growth.later_peak_bytes) return table.text();
    return table.text() +
           fmt::format("\nMemory rose to {} after the last step, where growth is not traced.\n",
                       bytes_text(*growth.later_peak_bytes));
  }

  std::string gradients() const {
    TextTable largest("Largest finite gradient norms", {"largest", "at step", "latest", "parameter"});
    TextTable non_finite("Gradients with NaN or Inf", {"first step", "steps", "skipped", "parameter"});
    std::uint64_t unreadable = 0;
    for (const auto& [id, name] : inventory_.parameters) {
      const auto found = history_.gradients.find(id);
      if (found == history_.gradients.end()) continue;
      add_gradient_rows(name_text(name), found->second, compacted_.gradient_of(id), largest, non_finite);
      if (std::ranges::count(found->second, GradientState::Unreadable, &GradientSample::state) > 0)
        ++unreadable;
    }
    std::string text = largest.text() + non_finite.text();
    if (unreadable > 0)
      text += fmt::format("\nThe gradients of {} could not be read.\n", counted(unreadable, "parameter"));
    return text;
  }

  void add_gradient_rows(const std::string& name, const AppendLog<GradientSample, 64>& samples,
                         const GradientDigest* compacted, TextTable& largest, TextTable& non_finite) const {
    std::optional<LoggedValue> peak;
    double latest = 0;
    std::int64_t first_bad_step = 0;
    std::uint64_t bad_steps = 0;
    std::uint64_t skipped_steps = 0;  // GradScaler overflows on purpose, and then leaves the weights alone.
    for (const GradientSample& sample : samples) {
      if (sample.state != GradientState::Measured) continue;
      latest = sample.statistics.norm();
      if (!std::isfinite(latest)) {
        if (bad_steps++ == 0) first_bad_step = sample.step;
        if (history_.steps[sample.step].skipped) ++skipped_steps;
      } else if (!peak || latest > peak->value) {
        peak = {sample.step, latest};
      }
    }
    if (compacted != nullptr) {
      const ValueDigest& norms = compacted->norm;
      if (norms.has_value() && (!peak || norms.maximum > peak->value))
        peak = {norms.maximum_step, norms.maximum};
      if (norms.non_finite > 0 && (bad_steps == 0 || norms.first_non_finite_step < first_bad_step))
        first_bad_step = norms.first_non_finite_step;
      bad_steps += norms.non_finite;
    }
    if (peak)
      largest.add(peak->value,
                  {value_text(peak->value), std::to_string(peak->step), value_text(latest), name});
    if (bad_steps > 0) {
      non_finite.add(
          -static_cast<double>(first_bad_step),
          {std::to_string(first_bad_step), count_text(bad_steps), count_text(skipped_steps), name});
    }
  }

  const Process& process_;
  const History& history_;
  Digest compacted_;
  Inventory inventory_;
  RunMemoryPtr memory_;  // The CPU's.
  std::vector<RunMemoryPtr> all_memory_;
};

}  // namespace

std::string report_text(const Snapshot& snapshot) { return report_text(snapshot, diagnose(snapshot)); }

std::string report_text(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  // First, since damage in a page shows only when it is read.
  std::string processes;
  for (const auto& process : snapshot.processes) {
    const auto sample = with_sample(*process);
    processes += '\n' + ProcessText(*sample).text(snapshot) + gpu_text(*sample);
  }
  const std::optional<Repair> loss = paging_loss(snapshot);
  std::vector<Repair> repairs = snapshot.repairs;
  if (loss) repairs.push_back(*loss);

  std::string text =
      snapshot.complete && !loss
          ? "The capture is complete.\n"
          : "The capture is incomplete: the run is still going, was cut short, or lost data.\n";
  text += ending_text(snapshot);
  for (const Repair& repair : repairs) {
    text += fmt::format("Repaired: {} ({})\n", printable(repair.kind), counted(repair.count, "time"));
  }
  if (snapshot.processes.empty()) return text + "It holds no operators, steps or logged values.\n";
  return text + findings_text(snapshot, diagnosis) + jobs_text(snapshot) + processes;
}

}  // namespace stepscope
