#include "model/analysis/ranks/activity.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string_view>
#include <tuple>
#include <utility>

#include "model/store/paging.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostCompared = 7;

enum class SiteKind : std::uint8_t { Operator, BeforeOperator, Forward, Backward };

// By name, module path and source line, since IDs differ between ranks.
using SiteKey = std::tuple<SiteKind, std::string_view, std::string_view, std::string_view>;

struct Site {
  std::int64_t total_ns = 0;
  std::int64_t longest_ns = -1;
  Span span;  // Of its longest occurrence.
};

using Profile = std::map<SiteKey, Site>;

bool has_operators(const Process& process, const Step* step) {
  if (!step || step->detail != StepDetail::Full) return false;
  return std::ranges::all_of(process.coverage(step->time), [](const Coverage& part) {
    return part.availability == Availability::Ready || part.availability == Availability::PagedOut;
  });
}

// Time in these is the symptom.
bool is_communication(std::string_view name) {
  return name.find("c10d") != std::string_view::npos || name.starts_with("gloo:") ||
         name.starts_with("nccl:") || name == "record_param_comms";
}

void add_site(const Process& process, SiteKind kind, const Span& span, std::int64_t time_ns,
              Profile& profile) {
  const Catalog& catalog = process.catalog;
  const ModuleDefinition* module = catalog.module(span.module);
  Site& site = profile[{kind, catalog.text(span.name), module ? std::string_view(module->path) : "",
                        catalog.text(span.source)}];
  add_saturating(site.total_ns, time_ns);
  if (time_ns <= site.longest_ns) return;
  site.longest_ns = time_ns;
  site.span = span;
}

Profile profile_of(const Process& process, const Step& step) {
  Profile profile;
  std::vector<Span> operators;
  const auto in_step = with_detail(process, {&step.time, 1});
  for (const auto& [key, lane] : in_step->lanes) {
    if (key.track != Track::Operators && key.track != Track::Modules) continue;
    lane.for_each(step.time, [&](const SpanView& view) {
      const Span& span = view.span;
      if (key.track == Track::Modules) {
        const SiteKind kind = span.kind == SpanKind::ModuleForward ? SiteKind::Forward : SiteKind::Backward;
        add_site(process, kind, span, span.duration_ns(), profile);
      } else if (span.kind != SpanKind::Range) {
        operators.push_back(span);
        if (!is_communication(process.catalog.text(span.name)))
          add_site(process, SiteKind::Operator, span, span.self_ns, profile);
      }
      return true;
    });
  }
  std::ranges::stable_sort(operators, {}, &Span::begin_ns);
  std::int64_t busy_until_ns = step.time.begin_ns;
  for (const Span& span : operators) {
    if (span.begin_ns > busy_until_ns)
      add_site(process, SiteKind::BeforeOperator, span, span.begin_ns - busy_until_ns, profile);
    busy_until_ns = std::max(busy_until_ns, span.end_ns);
  }
  return profile;
}

// One that waited, and whose operators are here.
std::optional<std::size_t> peer_with_operators(const JobIndex& job, std::size_t place, std::int64_t step) {
  std::optional<StepWaits> waits;
  std::optional<std::size_t> peer;
  for (std::size_t other = 0; other < job.size(); ++other) {
    if (other == place || !has_operators(job[other], job.step(other, step))) continue;
    if (!waits) waits = step_waits(job, step);
    if (!peer || waits->ranks[other].waiting_ns > waits->ranks[*peer].waiting_ns) peer = other;
  }
  return peer;
}

// The innermost span of that thread and track at a time.
std::optional<Span> innermost_at(const Process& process, ThreadId thread, Track track, std::int64_t time_ns) {
  std::optional<Span> found;
  const TimeRange instant{time_ns, time_ns};
  const auto then = with_detail(process, {&instant, 1});
  for (const auto& [key, lane] : then->lanes) {
    if (key.thread != thread || key.track != track) continue;
    if (const auto view = lane.span_at(time_ns)) found = view->span;
  }
  return found;
}

bool is_torchs_own_range(std::string_view name) {
  return name.starts_with("DistributedDataParallel") || name.starts_with("enumerate(DataLoader)") ||
         name.starts_with("Optimizer.") || name.starts_with("ProfilerStep");
}

void name_site(const Process& process, SiteKind kind, const Site& site, Activity& activity) {
  activity.span = site.span;
  activity.module = site.span.module;
  activity.is_between_operators = kind == SiteKind::BeforeOperator;
  if (!activity.is_between_operators) return;
  const std::int64_t middle_ns = site.span.begin_ns - (site.longest_ns / 2);
  const auto module = innermost_at(process, site.span.thread, Track::Modules, middle_ns);
  activity.module = module ? module->module : ModuleId::None;
  const auto range = innermost_at(process, site.span.thread, Track::Operators, middle_ns);
  if (range && !is_torchs_own_range(process.catalog.text(range->name))) activity.range = range->name;
}

void find_site(const JobIndex& job, std::size_t place, std::span<const LateStep> steps, Activity& activity) {
  const Process& process = job[place];
  std::map<SiteKey, std::pair<Site, std::vector<std::int64_t>>> excesses;
  std::vector<std::int64_t> lateness_ns;
  for (const LateStep& late : steps) {
    if (lateness_ns.size() == kMostCompared) break;
    if (!has_operators(process, job.step(place, late.number))) continue;
    const auto peer = peer_with_operators(job, place, late.number);
    if (!peer) continue;
    lateness_ns.push_back(late.late_ns);
    Profile usual = profile_of(job[*peer], *job.step(*peer, late.number));
    for (const auto& [key, site] : profile_of(process, *job.step(place, late.number))) {
      auto& [example, excess_ns] = excesses.try_emplace(key, site, std::vector<std::int64_t>()).first->second;
      excess_ns.push_back(site.total_ns - usual[key].total_ns);
    }
  }
  activity.has_detail = !lateness_ns.empty();
  const std::int64_t least_ns = std::max<std::int64_t>(median_of(lateness_ns) / 2, 1);
  int deepest = -1;
  for (auto& [key, entry] : excesses) {  // Operators come before modules.
    auto& [site, each_ns] = entry;
    each_ns.resize(lateness_ns.size());
    const std::int64_t excess_ns = median_of(each_ns);
    const SiteKind kind = std::get<SiteKind>(key);
    if (excess_ns < least_ns) continue;
    if (kind <= SiteKind::BeforeOperator && excess_ns > activity.site_excess_ns) {
      name_site(process, kind, site, activity);
      activity.site_excess_ns = excess_ns;
    } else if (kind >= SiteKind::Forward && !activity.span && site.span.depth > deepest) {
      deepest = site.span.depth;
      activity.module = site.span.module;
      activity.site_excess_ns = excess_ns;
    }
  }
}

}  // namespace

std::int64_t median_of(std::vector<std::int64_t> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + ((std::ssize(values) - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

LateStep LateStep::of(const StepWaits& waits, std::int64_t step, std::size_t place) {
  const RankStep& rank = waits.ranks[place];
  LateStep late{step, rank.step->time.duration_ns(), *rank.late_ns};
  for (std::size_t part = 0; part < late.excess_ns.size(); ++part)
    late.excess_ns[part] = rank.work_ns[part] - waits.ranks[rank.typical].work_ns[part];
  return late;
}

Activity part_of_lateness(std::span<const LateStep> steps) {
  const auto median_by = [&](const auto& value_of) {
    const auto values = steps | std::views::transform(value_of);
    return median_of({values.begin(), values.end()});
  };
  Activity activity;
  const std::int64_t late_ns = median_by(&LateStep::late_ns);
  for (std::size_t part = 0; part < kStepPartNames.size(); ++part) {
    const std::int64_t excess_ns = median_by([&](const LateStep& step) { return step.excess_ns[part]; });
    if (excess_ns < late_ns / 2 || excess_ns <= activity.part_excess_ns) continue;
    activity.part = part;
    activity.part_excess_ns = excess_ns;
  }
  return activity;
}

Activity activity_of(const JobIndex& job, std::size_t place, std::span<const LateStep> steps) {
  Activity activity = part_of_lateness(steps);
  find_site(job, place, steps, activity);
  return activity;
}

std::string activity_text(const Process& process, const Activity& activity) {
  constexpr std::array kParts{"loading data", "in the forward pass", "in the backward pass",
                              "in the optimizer", "outside the loader, the model and the optimizer"};
  const Catalog& catalog = process.catalog;
  std::string text;
  const auto add = [&](const std::string& clause) { text += (text.empty() ? "" : ", ") + clause; };
  if (activity.part) add(kParts.at(*activity.part));
  if (activity.module != ModuleId::None) add("in " + catalog.module_label(activity.module));
  if (activity.range != StringId::None) add("in " + std::string(catalog.text(activity.range)));
  if (activity.span) {
    add((activity.is_between_operators ? "in Python code before " : "in ") +
        process.span_name(*activity.span));
    const std::string_view source = catalog.text(activity.span->source);
    if (!source.empty()) text += " at " + std::string(source.substr(source.rfind('/') + 1));
  }
  return text.empty() ? "in no one part of the step" : text;
}

}  // namespace stepscope
