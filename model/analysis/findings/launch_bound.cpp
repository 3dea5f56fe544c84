// The GPU finishes its kernels faster than the CPU launches them.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/gpu/breakdown.h"
#include "model/analysis/gpu/recorded_time.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

// An operator costs the CPU tens of microseconds. A longer gap has another cause, such as loading data.
constexpr std::int64_t kLongestLaunchGapNs = 1'000'000;
constexpr std::uint64_t kFewestGapsInAStep = 10;
constexpr double kNotableShare = 0.2;  // Of the step time.
constexpr double kCostlyShare = 0.4;

struct Starvation {
  std::uint64_t gaps = 0;
  std::int64_t starved_ns = 0;
  std::int64_t next_work_ns = 0;
  std::vector<std::int64_t> by_part_ns;
};

// The launches of one kernel from one source line in one module.
struct Site {
  std::int64_t starved_ns = 0;
  SpanRef first;
};

Starvation find_starvation(const Process& process, const SteadyTime& time, Site& worst,
                           const std::stop_token& stop) {
  Starvation found{.by_part_ns = std::vector<std::int64_t>(time.parts.size())};
  std::map<std::tuple<StringId, StringId, ModuleId>, Site> sites;
  const auto add = [&](const IdleGap& gap) {
    const std::int64_t starved_ns = gap.starved_ns().value_or(0);
    const auto part = range_holding(time.parts, gap.time.begin_ns);
    if (starved_ns == 0 || gap.time.duration_ns() > kLongestLaunchGapNs || !part) return;
    const Span& next = gap.next.span;
    ++found.gaps;
    found.starved_ns += starved_ns;
    found.by_part_ns[*part] += starved_ns;
    add_saturating(found.next_work_ns, next.duration_ns());
    Site& site = sites[{next.name, next.source, next.module}];
    site.starved_ns += starved_ns;
    if (!site.first) site.first = gap.next.launch->op ? gap.next.launch->op : next.ref();
    if (site.starved_ns > worst.starved_ns) worst = site;
  };
  break_down(process, {.time = hull(time.parts.front(), time.parts.back()), .on_gap = add, .stop = stop});
  return found;
}

std::int64_t median(std::vector<std::int64_t> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Recording slows the launches. Light steps show by how much; without any, this is none.
std::optional<std::int64_t> cost_of_detail_ns(const Process& process, const SteadyTime& time) {
  std::vector<std::int64_t> light_ns;
  for (const Step& step : process.history.steps.exact()) {
    if (step.detail == StepDetail::Light) light_ns.push_back(step.time.duration_ns());
  }
  if (light_ns.empty() || time.steps.empty() || process.info.trace) return std::nullopt;
  std::vector<std::int64_t> detailed_ns;
  detailed_ns.reserve(time.parts.size());
  for (const TimeRange part : time.parts) detailed_ns.push_back(part.duration_ns());
  return std::max<std::int64_t>(0, median(detailed_ns) - median(light_ns));
}

std::optional<std::int64_t> onset(const SteadyTime& time, const Starvation& starvation) {
  for (std::size_t part = 0; part < time.steps.size(); ++part) {
    const auto duration_ns = static_cast<double>(time.parts[part].duration_ns());
    if (static_cast<double>(starvation.by_part_ns[part]) >= kNotableShare * duration_ns)
      return time.steps[part];
  }
  return std::nullopt;
}

}  // namespace

void check_launch_bound(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  const SteadyTime time(process);
  if (!time.obstacle.empty()) diagnosis.unchecked.push_back({"launch_bound", time.obstacle});
  if (time.parts.empty()) return;
  Site worst;
  const Starvation starvation = find_starvation(process, time, worst, stop);
  const std::optional<std::int64_t> detail_ns = cost_of_detail_ns(process, time);
  const double recording_ns =
      static_cast<double>(detail_ns.value_or(0)) * static_cast<double>(time.parts.size());
  const double starved_ns = static_cast<double>(starvation.starved_ns) - recording_ns;
  if (starved_ns <= 0 || starvation.gaps < kFewestGapsInAStep * time.parts.size()) return;
  const double share = starved_ns / (static_cast<double>(time.total_ns) - recording_ns);
  if (share < kNotableShare) return;

  Finding finding{.kind = "launch_bound",
                  .severity = share >= kCostlyShare ? Severity::Warning : Severity::Info};
  if (const auto site = process.find_span(worst.first)) point_at(finding, process, site->span);
  if (finding.module != ModuleId::None) finding.where = {process.catalog.module_label(finding.module)};
  finding.step = onset(time, starvation);
  const auto gaps = static_cast<std::int64_t>(starvation.gaps);
  finding.title = "The GPU waits for launches";
  finding.message = fmt::format(
      "For {} of {}, the GPU is waiting for the CPU to launch the next kernel: {} in {}, of {} on average, "
      "before kernels of {}. {}",
      share_text(share), time.steps.empty() ? "the time" : "the step time",
      counted(starvation.gaps, "short gap"),
      time.steps.empty() ? "the recording" : counted(time.steps.size(), "step"),
      duration_text(starvation.starved_ns / gaps), duration_text(starvation.next_work_ns / gaps),
      detail_ns ? "What recording adds to a step is left out of that share."
                : "Recording slows launches, so the share is smaller without it.");
  finding.evidence = {share_evidence("share of the time", share),
                      count_evidence("short gaps", starvation.gaps),
                      duration_evidence("GPU idle in them, before the launch", starvation.starved_ns),
                      duration_evidence("mean kernel after one", starvation.next_work_ns / gaps)};
  if (detail_ns) finding.evidence.push_back(duration_evidence("what detail adds to a step", *detail_ns));
  finding.advice =
      "Launch fewer and larger kernels: a larger batch, a fused optimizer (fused=True), torch.compile, or "
      "CUDA "
      "graphs (torch.compile(mode=\"reduce-overhead\")).";
  diagnosis.findings.push_back(std::move(finding));
}

}  // namespace stepscope
