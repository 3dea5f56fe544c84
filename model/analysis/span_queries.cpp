#include "model/analysis/span_queries.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/analysis/lane_merge.h"
#include "model/analysis/shape_texts.h"
#include "model/store/clocks.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

using Lanes = std::map<LaneKey, Lane>;

// Lane by lane, so not in time order.
template <typename Visit>
void for_each_span(const Lanes& lanes, std::optional<Track> track, TimeRange range,
                   const std::stop_token& stop, Visit visit) {
  for (const auto& [key, lane] : lanes) {
    if (track && key.track != *track) continue;
    lane.for_each(range, [&](const SpanView& view) {
      if (stop.stop_requested()) return false;
      visit(view);
      return true;
    });
  }
}

// Reads the pages that are not in memory too, so a view lasts only for its visit.
template <typename Visit>
void stream_spans(const Process& process, std::optional<Track> track, TimeRange range,
                  const std::stop_token& stop, Visit visit) {
  if (!is_paged_out(process, range)) return for_each_span(process.lanes, track, range, stop, visit);
  for_each_page(
      process, [&](TimeRange page) { return page.touches(range); }, /*reversed=*/false, stop,
      [&](const Lanes& lanes) { for_each_span(lanes, track, range, stop, visit); });
}

auto time_order(const SpanView& view) {
  const Span& span = view.span;
  return std::tuple(span.begin_ns, span.thread, track_of(span.kind), span.depth, span.end_ns, span.id);
}

template <typename Predicate>
std::vector<SpanView> backward_nodes_where(const Process& process, TimeRange range, Predicate wanted) {
  std::vector<SpanView> nodes;
  for_each_span(process.lanes, Track::Operators, range, {}, [&](const SpanView& view) {
    if (view.span.kind == SpanKind::BackwardNode && wanted(view.span)) nodes.push_back(view);
  });
  std::ranges::sort(nodes, {}, time_order);
  return nodes;
}

std::set<ModuleId> modules_within(const Catalog& catalog, ModuleId outer) {
  std::set<ModuleId> inside{outer};
  for (const auto& [id, module] : catalog.structure->modules) {
    if (catalog.module_contains(outer, id)) inside.insert(id);
  }
  return inside;
}

bool continues_list(const TensorUse& earlier, const TensorUse& later) {
  return (earlier.flags & later.flags & TensorUse::kInList) != 0 && earlier.position == later.position;
}

bool contains_ignoring_case(std::string_view text, std::string_view part) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; };
  return !std::ranges::search(text, part, {}, lower, lower).empty();
}

std::optional<SpanView> first_match(const Process& process, const SpanMatcher& matcher, TimeRange range,
                                    SearchDirection direction, const std::stop_token& stop) {
  const bool forward = direction == SearchDirection::Forward;
  std::optional<SpanView> best;
  const auto consider = [&](const SpanView& view) {
    if (!matcher.matches(view.span.kind, view.span.name, view.span.module)) return !stop.stop_requested();
    best = process.pages ? SpanView{view.span} : view;
    (forward ? range.end_ns : range.begin_ns) = view.span.begin_ns + (forward ? 0 : 1);
    return false;
  };
  for_each_page(
      process, [&](TimeRange page) { return page.touches(range); }, !forward, stop,
      [&](const Lanes& lanes) {
        for (const auto& [key, lane] : lanes)
          forward ? lane.for_each(range, consider) : lane.for_each_reversed(range, consider);
      });
  return best;
}

// Where the paging windows of each clock's processes end, in shared time.
std::set<std::int64_t> shared_window_ends(const Snapshot& snapshot) {
  std::map<const Clock*, std::vector<const Process*>> by_clock;
  for (const auto& process : snapshot.processes)
    by_clock[&clock_of(snapshot, *process)].push_back(process.get());
  std::set<std::int64_t> ends_ns{kAllTime.end_ns};
  for (const auto& [clock, processes] : by_clock) {
    for (const TimeRange window : paging_windows(processes)) {
      if (window.end_ns < kAllTime.end_ns)
        ends_ns.insert(to_shared(snapshot, *processes.front(), window.end_ns));
    }
  }
  return ends_ns;
}

}  // namespace

Totals totals_in(const Process& process, TimeRange range, std::stop_token stop) {
  Totals totals;
  stream_spans(process, std::nullopt, range, stop, [&](const SpanView& view) { totals.add(view.span); });
  return totals;
}

std::vector<ShapeTotal> totals_by_shape(const Process& process, TimeRange range, ModuleId within,
                                        std::stop_token stop) {
  struct Group {
    TimeTotal total;
    std::set<const std::string*> outputs;
  };
  const std::set<ModuleId> inside = modules_within(process.catalog, within);
  ShapeTexts texts(process.catalog);
  std::map<std::tuple<StringId, bool, const std::string*>, Group> groups;
  stream_spans(process, Track::Operators, range, stop, [&](const SpanView& view) {
    const Span& span = view.span;
    if (within != ModuleId::None && !inside.contains(span.module)) return;
    Group& group = groups[{span.name, span.kind == SpanKind::Range, texts.intern(view.inputs)}];
    group.total.add(span);
    group.outputs.insert(texts.intern(view.outputs));
  });

  std::vector<ShapeTotal> totals;
  for (const auto& [key, group] : groups) {
    const auto& [name, is_range, inputs] = key;
    ShapeTotal& total = totals.emplace_back(ShapeTotal{name, is_range, *inputs, group.total, {}});
    for (const std::string* outputs : group.outputs) total.outputs.push_back(*outputs);
    std::ranges::sort(total.outputs);
  }
  std::ranges::sort(
      totals, {}, [](const ShapeTotal& total) { return std::tie(total.name, total.is_range, total.inputs); });
  return totals;
}

void for_each_in_time_order(const Snapshot& snapshot,
                            const std::function<void(const Process&, const SpanView&)>& visit) {
  std::map<const Process*, std::int64_t> read_until_ns;
  for (const std::int64_t shared_ns : shared_window_ends(snapshot)) {
    LaneMerge merge;
    std::vector<std::shared_ptr<const Process>> owners;
    for (const auto& process : snapshot.processes) {
      std::int64_t& until_ns = read_until_ns.try_emplace(process.get(), kAllTime.begin_ns).first->second;
      const std::int64_t end_ns =
          shared_ns == kAllTime.end_ns ? shared_ns : to_own(snapshot, *process, shared_ns);
      const TimeRange window{until_ns, std::max(until_ns, end_ns)};
      until_ns = window.end_ns;
      const auto in_window = with_window(*process, window);
      for (const auto& [key, lane] : in_window->lanes) {
        merge.add(lane, window, clock_of(snapshot, *process));
        owners.push_back(in_window);
      }
    }
    merge.run([&](std::size_t lane, const SpanView& view) {
      visit(*owners[lane], view);
      return true;
    });
  }
}

std::string tensor_list_text(const Catalog& catalog, std::span<const TensorUse> tensors) {
  std::string text;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorUse& use = tensors[i];
    const bool in_list = (use.flags & TensorUse::kInList) != 0;
    if (i > 0) text += ", ";
    if (in_list && (i == 0 || !continues_list(tensors[i - 1], use))) text += '[';
    text += catalog.spec_text(use.spec);
    if (in_list && (i + 1 == tensors.size() || !continues_list(use, tensors[i + 1]))) text += ']';
  }
  return text;
}

std::vector<SpanView> backward_nodes_in(const Process& process, TimeRange range) {
  return backward_nodes_where(process, range, [](const Span&) { return true; });
}

std::string autograd_line(const Catalog& catalog, const SpanView& node) {
  std::string line = "Executing: " + std::string(catalog.text(node.span.name));
  if (catalog.specs.empty()) return line;  // A trace without shapes: an empty list would be untrue.
  line += " with grad_outputs: [";
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (i > 0) line += ',';
    line += catalog.spec_text(node.inputs[i].spec);
  }
  return line + ']';
}

std::vector<SpanView> backward_nodes_of(const Process& process, const Span& forward) {
  const History& history = process.history;
  TimeRange range{forward.begin_ns, kAllTime.end_ns};
  if (!history.steps.empty()) {
    const auto step = history.step_at(std::max(forward.end_ns, history.steps.front().time.begin_ns));
    if (step && *step + 1 < std::ssize(history.steps)) range.end_ns = history.steps[*step + 1].time.end_ns;
  }
  return backward_nodes_where(process, range, [&](const Span& node) {
    const SpanRef& creator = node.forward;
    if (!creator || creator.thread != forward.thread) return false;
    return creator.id == forward.id ||
           (forward.begin_ns <= creator.begin_ns && creator.begin_ns < forward.end_ns);
  });
}

std::optional<SpanView> accumulation_of(const Process& process, ParameterId parameter, std::int64_t step) {
  const StepLog& steps = process.history.steps;
  if (parameter == ParameterId::None || step < 0 || step >= std::ssize(steps) || steps[step].compacted)
    return std::nullopt;
  const std::vector<SpanView> nodes = backward_nodes_where(
      process, steps[step].time, [&](const Span& node) { return node.parameter == parameter; });
  return nodes.empty() ? std::nullopt : std::optional(nodes.back());
}

SpanMatcher::SpanMatcher(const Catalog& catalog, std::string_view text) : names_(catalog.strings.size() + 1) {
  for (std::uint32_t id = 1; id < names_.size(); ++id) {
    names_[id] = contains_ignoring_case(catalog.text(StringId{id}), text);
  }
  for (const auto& [id, module] : catalog.structure->modules) {
    if (contains_ignoring_case(catalog.module_label(id), text)) modules_.push_back(id);
  }
}

bool SpanMatcher::matches_nothing() const {
  return modules_.empty() && std::ranges::count(names_, true) == 0;
}

bool SpanMatcher::matches(SpanKind kind, StringId name, ModuleId module) const {
  if (track_of(kind) == Track::Modules) return std::ranges::binary_search(modules_, module);
  return raw(name) < names_.size() && names_[raw(name)];
}

std::optional<SpanView> find_next(const Process& process, const SpanMatcher& matcher, std::int64_t from_ns,
                                  SearchDirection direction, std::stop_token stop) {
  if (matcher.matches_nothing()) return std::nullopt;
  const bool forward = direction == SearchDirection::Forward;
  const std::int64_t split_ns = std::clamp(from_ns, kAllTime.begin_ns, kAllTime.end_ns) + (forward ? 1 : 0);
  const TimeRange earlier{kAllTime.begin_ns, split_ns};
  const TimeRange later{split_ns, kAllTime.end_ns};
  const auto found = first_match(process, matcher, forward ? later : earlier, direction, stop);
  return found ? found : first_match(process, matcher, forward ? earlier : later, direction, stop);
}

}  // namespace stepscope
