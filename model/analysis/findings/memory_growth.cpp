// Memory that each step leaves behind, and that is still rising when the run ends.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/memory/allocator.h"
#include "model/analysis/memory/growth.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"
#include "model/format/digest.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "memory_growth";

constexpr std::size_t kFewestReadings = 5;
constexpr std::size_t kFewestRises = 3;
constexpr double kNotableBytesPerStep = 1024;  // A list of losses grows by 4 bytes a step.
constexpr double kKibibyte = 1 << 10;
constexpr double kMebibyte = 1 << 20;
constexpr std::int64_t kPatience = 2;  // Growth has stopped once it pauses so many times longer than ever.

struct Reading {
  std::int64_t step = 0;
  std::uint64_t bytes = 0;  // Alive at its end.
};

struct Climb {
  Reading foot;  // The last reading before it.
  Reading top;
  std::int64_t onset = 0;
  std::size_t rises = 0;

  double bytes() const { return static_cast<double>(top.bytes - foot.bytes); }
  double bytes_per_step() const { return bytes() / static_cast<double>(top.step - foot.step); }
};

// Goes by what is never given back, so that batches of changing size do not count.
std::optional<Climb> find_climb(const std::vector<Reading>& readings) {
  if (readings.size() < kFewestReadings) return std::nullopt;
  std::vector<Reading> floor = readings;
  for (std::size_t i = floor.size() - 1; i-- > 0;)
    floor[i].bytes = std::min(floor[i].bytes, floor[i + 1].bytes);
  const std::uint64_t least_rise = (floor.back().bytes - floor.front().bytes) / (4 * floor.size());
  std::vector<std::size_t> rises;
  for (std::size_t i = 1; i < floor.size(); ++i) {
    if (floor[i].bytes > floor[i - 1].bytes + least_rise) rises.push_back(i);
  }
  if (rises.size() < kFewestRises) return std::nullopt;

  // The climb reaches back for as long as the rises keep their pace.
  const auto pause_before = [&](std::size_t rise) {
    return floor[rises[rise]].step - floor[rises[rise - 1]].step;
  };
  std::size_t first = rises.size() - 1;
  std::int64_t longest_pause = 1;
  for (; first > 0; --first) {
    const bool sets_the_pace = rises.size() - first < kFewestRises;
    if (!sets_the_pace && pause_before(first) > 2 * kPatience * longest_pause) break;
    longest_pause = std::max(longest_pause, pause_before(first));
  }
  if (floor.back().step - floor[rises.back()].step > kPatience * longest_pause) return std::nullopt;
  const Climb climb{floor[rises[first] - 1], floor.back(), floor[rises[first]].step, rises.size() - first};

  // A buffer that has filled does not grow again because something else does, once.
  const std::size_t middle = std::midpoint(rises[first] - 1, floor.size() - 1);
  if (static_cast<double>(climb.top.bytes - floor[middle].bytes) < climb.bytes() / 5) return std::nullopt;

  // A list that is emptied each epoch only climbs back to where it has been.
  const auto earlier = std::span(readings).first(rises[first]);
  const auto high = static_cast<double>(std::ranges::max(earlier, {}, &Reading::bytes).bytes);
  const bool is_new_ground = static_cast<double>(climb.top.bytes) - high >= climb.bytes() / 2;
  return is_new_ground && climb.bytes_per_step() >= kNotableBytesPerStep ? std::optional(climb)
                                                                         : std::nullopt;
}

// The lowest reading in each run of steps as long as the widest bucket, so that they are evenly spaced.
std::vector<Reading> lows_of_whole_run(const StepLog& steps, const AllocatorCounts& counts) {
  std::int64_t width = 1;
  for (const CompactedSteps& bucket : steps.compacted())
    width = std::max(width, bucket.end_step - bucket.first_step);
  std::map<std::int64_t, Reading> lows;
  const auto add = [&](Reading reading) {
    Reading& low = lows.try_emplace(reading.step / width, reading).first->second;
    if (reading.bytes < low.bytes) low = reading;
  };
  for (const CompactedSteps& bucket : steps.compacted()) {
    if (const ValueDigest* live = counts.of_bucket(bucket, &StepBytes::live))
      add({live->minimum_step, static_cast<std::uint64_t>(live->minimum)});
  }
  for (const Step& step : steps.exact()) {
    if (const auto bytes = counts.of_step(step).live) add({step.number, *bytes});
  }
  const auto all = lows | std::views::values;
  return {all.begin(), all.end()};
}

// A graph that is kept is never meant. Other tensors may be, so they have to weigh something.
Severity severity_of(const Climb& climb, double working_bytes, bool keeps_graph) {
  const double rate = climb.bytes_per_step();
  const double share = climb.bytes() / working_bytes;
  const bool weighs = rate >= kMebibyte || (rate >= 64 * kKibibyte && share >= 0.05) ||
                      ((rate >= 4 * kKibibyte || climb.bytes() >= 64 * kMebibyte) && share >= 0.5);
  return keeps_graph || weighs ? Severity::Warning : Severity::Info;
}

// Unfreezing a layer adds its gradient and the optimizer's two states, once.
bool is_more_than_training_state(const Catalog& catalog, const Climb& climb) {
  constexpr std::size_t kFewestUntracedRises = 8;
  constexpr std::size_t kTellingRises = 32;
  constexpr double kStateBytesPerElement = 3 * sizeof(float);
  double elements = 0;
  for (const auto& [id, parameter] : catalog.structure->parameters)
    elements += static_cast<double>(catalog.element_count(parameter.spec));
  return climb.rises >= kTellingRises ||
         (climb.rises >= kFewestUntracedRises && climb.bytes() > kStateBytesPerElement * elements);
}

Finding describe(const Climb& climb, std::string_view device) {
  const auto rate = static_cast<std::uint64_t>(climb.bytes_per_step());
  const auto alive_at = [](const Reading& reading) {
    return bytes_evidence(fmt::format("alive after step {}", reading.step), reading.bytes);
  };
  return {.kind = std::string(kKind),
          .step = climb.onset,
          .title = "Memory keeps growing",
          .message = fmt::format("Memory on {} grows by {} a step.", device, bytes_text(rate)),
          .evidence = {bytes_evidence("growth a step", rate), alive_at(climb.foot), alive_at(climb.top)},
          .advice =
              "Look for tensors that are appended to a list or summed across steps, and keep .item() or "
              ".detach().cpu() of them instead."};
}

// What a loop does after optimizer.step(), such as validating, lies at the beginning of the next step.
bool ends_an_iteration(const Process& process, const MemoryBlock& block) {
  const auto step = process.history.step_at(block.maker.span.begin_ns);
  if (!step || !block.depends_on_parameters) return false;
  // A node's link leads to the innermost operator that made it.
  const std::optional<SpanView> maker = process.find_span(block.maker.span);
  const std::int64_t made_ns = maker ? maker->span.end_ns : block.maker.span.begin_ns;
  const std::vector<SpanView> nodes = backward_nodes_in(process, process.history.steps[*step].time);
  return !nodes.empty() && std::ranges::none_of(nodes, [&](const SpanView& node) {
    return node.span.forward && node.span.forward.begin_ns <= made_ns;
  });
}

std::string site_text(const Process& process, const OperatorSite& site) {
  return site_text(process, Span{.name = site.name, .source = site.source, .module = site.module});
}

void name_the_pile(const Process& process, const MemoryGrowth& growth, Finding& finding) {
  const GrowthGroup& group = growth.groups.front();
  const MemoryBlock& block = group.example;
  const OperatorSite& site = block.holder ? block.holder : block.maker;
  const StepDetail detail_at_onset = process.history.steps[*finding.step].detail;
  if (detail_at_onset == StepDetail::Full && group.first_step < *finding.step)
    finding.step = group.first_step;
  if (*finding.step > 0 && ends_an_iteration(process, block)) --*finding.step;
  finding.evidence.push_back(count_evidence("tensors in the largest pile", group.count));
  finding.evidence.push_back(bytes_evidence("their size", group.bytes));
  if (!site) return;
  if (const auto span = process.find_span(site.span)) point_at(finding, process, span->span);
  if (site.module != ModuleId::None) finding.where = {process.catalog.module_label(site.module)};
  if (block.holder) {
    finding.message += fmt::format(
        " Something keeps a graph alive that is never backpropagated, and with it "
        "the tensors saved for backward, above all by {}.",
        site_text(process, site));
    finding.advice =
        "Keep loss.item() or tensor.detach() rather than the tensor, and validate under "
        "torch.no_grad().";
  } else {
    finding.message += fmt::format(" The results of {} pile up.", site_text(process, site));
    finding.advice =
        "Keep only what you need of them, such as .item(), or bound the list that holds them. A tensor that "
        "is not detached holds its graph, and after retain_graph=True all that the graph saved.";
  }
}

void check_allocator(const Process& process, Allocator allocator, const std::vector<Reading>& readings,
                     Diagnosis& diagnosis, const std::stop_token& stop) {
  const std::optional<Climb> climb = find_climb(readings);
  if (!climb) return;
  // Costly, so only once there is something to explain.
  const RunMemoryPtr memory = MemoryAnalysis(allocator).update(process, stop);
  if (!memory) return;
  const MemoryGrowth growth = find_growth(process, *memory);
  const bool is_traced =
      !growth.groups.empty() && growth.groups.front().bytes_per_step >= kNotableBytesPerStep / 4;
  // If every block is accounted for and none piles up, it is the batches that grow.
  const bool is_accounted_for =
      growth.step == climb->top.step && static_cast<double>(growth.untraced_bytes) < climb->bytes() / 2;
  if (!is_traced && is_accounted_for) return;
  if (!is_traced && !is_more_than_training_state(process.catalog, *climb)) return;

  Finding finding = describe(*climb, allocator.in_words());
  const AllocatorCounts counts(process.history, allocator);
  std::uint64_t working_bytes = counts.of_step(process.history.steps[climb->foot.step]).peak.value_or(0);
  const CompactedSteps* bucket = process.history.steps.bucket_of(climb->foot.step);
  if (const ValueDigest* peaks = bucket != nullptr ? counts.of_bucket(*bucket, &StepBytes::peak) : nullptr)
    working_bytes = static_cast<std::uint64_t>(peaks->minimum);
  finding.severity = severity_of(*climb, static_cast<double>(working_bytes),
                                 is_traced && static_cast<bool>(growth.groups.front().example.holder));
  if (is_traced) {
    name_the_pile(process, growth, finding);
  } else {
    finding.advice += " --detail all names the operator.";
  }
  diagnosis.findings.push_back(std::move(finding));
}

}  // namespace

void check_memory_growth(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  const History& history = process.history;
  if (history.steps.size() < kFewestReadings) {
    diagnosis.unchecked.push_back(
        {std::string(kKind), fmt::format("fewer than {} steps have finished", kFewestReadings)});
    return;
  }
  bool any_recorded = false;
  for (const Allocator allocator : allocators_of(process)) {
    const AllocatorCounts counts(history, allocator);
    std::vector<Reading> readings;
    for (const Step& step : history.steps.exact_from(history.steps.latest_stretch_begin())) {
      if (const auto bytes = counts.of_step(step).live) readings.push_back({step.number, *bytes});
    }
    // A climb that is older than the latest stretch, or too slow to show in it, shows in the whole run.
    if (!history.steps.compacted().empty()) {
      const std::optional<Climb> recent = find_climb(readings);
      std::vector<Reading> lows = lows_of_whole_run(history.steps, counts);
      const std::optional<Climb> whole = find_climb(lows);
      if (whole && (!recent || whole->onset < history.steps.latest_stretch_begin()))
        readings = std::move(lows);
    }
    any_recorded = any_recorded || !readings.empty();
    check_allocator(process, allocator, readings, diagnosis, stop);
  }
  if (!any_recorded) diagnosis.unchecked.push_back({std::string(kKind), "memory was not recorded"});
}

}  // namespace stepscope
