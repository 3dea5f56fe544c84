#include <fmt/format.h>

#include "model/analysis/gpu/attribution.h"
#include "model/analysis/gpu/gpu_report.h"
#include "model/analysis/gpu/idle_gaps.h"
#include "model/analysis/gpu/launches.h"
#include "model/analysis/gpu/recorded_time.h"
#include "model/analysis/printable.h"
#include "model/analysis/recording_facts.h"
#include "model/analysis/text_table.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::size_t kListedGaps = 5;
constexpr std::size_t kLongestNameBytes = 100;

std::string fact(std::string_view label, std::string_view value) {
  return fmt::format("  {:<15}{}\n", label, printable(value));
}

std::string shares_text(const Breakdown& breakdown) {
  std::string text = duration_text(breakdown.total_ns()) + ": ";
  for (const WorkClass work_class : kWorkClasses) {
    if (breakdown.of(work_class) == 0) continue;
    text += fmt::format("{} {}, ", class_name(work_class),
                        percent_text(breakdown.share_of(breakdown.of(work_class))));
  }
  return text + "idle " + percent_text(breakdown.share_of(breakdown.idle_ns));
}

std::string overview(const Process& process, const Breakdown& breakdown, const WorkSummary& summary) {
  const auto devices = devices_with_work(process);
  std::string text = devices.size() > 1 ? fact("Together", shares_text(breakdown)) : "";
  for (const auto& [device, name] : devices) {
    const Breakdown own = devices.size() == 1 ? breakdown : break_down(process, {.device = device});
    text += fact(fmt::format("Device {}", device), (name.empty() ? "" : name + ", ") + shares_text(own));
  }
  if (breakdown.unrecorded_ns > 0)
    text += fact("Left out", duration_text(breakdown.unrecorded_ns) + " in which GPU work was not recorded");
  if (!provisional_time(process).empty())
    text += fact("Provisional", "the newest GPU records may be missing");
  if (const auto share = breakdown.overlap_share()) {
    text += fact("Overlap", fmt::format("{} of {} of communication runs under compute", percent_text(*share),
                                        duration_text(breakdown.communication_ns)));
  }
  if (summary.unrecognised_collectives_ns > 0) {
    text += fact("Collectives", duration_text(summary.unrecognised_collectives_ns) +
                                    " in kernels that are not NCCL's, which count as compute");
  }
  if (const LaunchDelays& delays = summary.delays; delays.launched > 0) {
    const std::int64_t unknown_ns = breakdown.idle_ns - breakdown.starved_ns - breakdown.queued_ns;
    text +=
        fact("Idle", fmt::format("{} waiting for the CPU, {} with work queued{}",
                                 duration_text(breakdown.starved_ns), duration_text(breakdown.queued_ns),
                                 unknown_ns > 0 ? ", " + duration_text(unknown_ns) + " unexplained" : ""));
    text += fact("Launch delay",
                 fmt::format("median {}, 95% within {}, longest {}", duration_text(delays.median_ns),
                             duration_text(delays.percentile_95_ns), duration_text(delays.longest_ns)));
  }
  return text;
}

// From the name proper on, with as much of its template arguments as fits.
std::string work_name(std::string_view name) {
  const std::string_view brief = short_work_name(name);
  name.remove_prefix(static_cast<std::size_t>(brief.data() - name.data()));
  if (name.substr(brief.size()).starts_with('>')) name = brief;  // It is itself a template's argument.
  if (name.size() <= kLongestNameBytes) return std::string(name);
  return std::string(name.substr(0, kLongestNameBytes)) + "...";
}

std::string work_table(const Process& process, const WorkSummary& summary) {
  const Catalog& catalog = process.catalog;
  TextTable table("Kernels and copies by GPU time" + sampled_remark(process),
                  {"total", "longest", "count", "name"});
  for (const WorkTotal& total : summary.totals) {
    table.add(static_cast<double>(total.total_ns),
              {duration_text(total.total_ns), duration_text(total.longest_ns), count_text(total.count),
               work_name(catalog.text(total.name))});
  }
  return table.text();
}

std::string operator_table(const Process& process) {
  TextTable table("Operators by the GPU time that they launch" + sampled_remark(process),
                  {"GPU self", "GPU total", "name"});
  for (const auto& [name, is_range, time] : gpu_time_by_operator(process)) {
    if (is_range && time.self_ns == 0) continue;  // A collective is launched in a range of its own.
    table.add(static_cast<double>(time.self_ns), {duration_text(time.self_ns), duration_text(time.total_ns),
                                                  std::string(process.catalog.text(name))});
  }
  return table.text();
}

std::string module_table(const Process& process) {
  TextTable table("Modules by GPU time, with their submodules" + sampled_remark(process),
                  {"forward", "backward", "path"});
  for (const auto& [id, time] : gpu_time_by_module(process, {&kAllTime, 1}).modules) {
    table.add(
        static_cast<double>(time.forward_ns) + static_cast<double>(time.backward_ns),
        {duration_text(time.forward_ns), duration_text(time.backward_ns), process.catalog.module_label(id)});
  }
  return table.text();
}

std::string gap_table(const Process& process, const LongestGaps& gaps) {
  TextTable table("Longest idle gaps of the GPU" + sampled_remark(process),
                  {"idle", "at", "meanwhile on the CPU"});
  for (const auto& [gap, cpu] : gaps.explain(process)) {
    table.add(static_cast<double>(gap.time.duration_ns()),
              {duration_text(gap.time.duration_ns()),
               duration_text(gap.time.begin_ns - process.time.begin_ns), activity_text(process, cpu)});
  }
  return table.text();
}

}  // namespace

std::string gpu_text(const Process& process) {
  const std::string notice = gpu_notice(process);
  if (notice.empty() && !has_device_work(process)) return {};
  std::string text = "\nGPU\n" + (notice.empty() ? "" : fact("Notice", notice));
  if (!has_device_work(process)) return text;

  LongestGaps gaps(kListedGaps);
  const Breakdown breakdown = break_down(process, {.on_gap = [&](const IdleGap& gap) { gaps.add(gap); }});
  const WorkSummary summary = summarise_work(process);
  return text + overview(process, breakdown, summary) + work_table(process, summary) +
         operator_table(process) + module_table(process) + gap_table(process, gaps);
}

}  // namespace stepscope
