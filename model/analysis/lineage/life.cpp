#include "model/analysis/lineage/life.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "model/analysis/lineage/calls.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

constexpr int kThreadShift = 40;  // See Span::id.

// Events are read a slice of time at a time, nearest first, and the slices double.
constexpr std::int64_t kFirstSliceNs = 10'000'000;
constexpr std::int64_t kLongestSliceNs = 1'000'000'000;

class AllocationSearch {
 public:
  AllocationSearch(const Process& process, AllocationId id, std::stop_token stop, LifeMemo& memo)
      : process_(process), id_(id), stop_(std::move(stop)), memo_(memo) {
    const std::size_t chunk_count = process.allocations.chunk_count();
    if (memo.stream != process.stream || memo.structure != process.catalog.structure ||
        memo.allocation != id || memo.fingerprint != process.allocations.fingerprint(memo.chunk_count)) {
      memo = {process.stream, process.catalog.structure, id, chunk_count};
    }
    const std::int64_t changed_ns =
        process.allocations.earliest_from(std::exchange(memo.chunk_count, chunk_count));
    memo.fingerprint = process.allocations.fingerprint(chunk_count);
    for (LifeMemo::Search& search : std::views::values(memo.searches)) {
      search.resume_ns = std::min(search.resume_ns, changed_ns);
    }
  }

  std::optional<AllocationEvent> allocated_before(std::int64_t time_ns) const {
    const auto windows = process_.history.detail_within({process_.time.begin_ns, time_ns});
    for (const TimeRange window : std::views::reverse(windows)) {
      if (const auto event = find(window, AllocationKind::Allocated, /*from_end=*/true)) return event;
      if (!was_alive_at_start(window)) break;
    }
    return std::nullopt;
  }

  // Without a free, `last_alive_ns` becomes the end of the last detail in which it was alive.
  std::optional<AllocationEvent> freed_after(std::int64_t time_ns, std::int64_t& last_alive_ns,
                                             bool& vanished) const {
    for (const TimeRange window : process_.history.detail_within({time_ns, process_.time.end_ns})) {
      if (const auto event = find(window, AllocationKind::Freed, /*from_end=*/false)) return event;
      vanished = window.begin_ns > time_ns && !was_alive_at_start(window);
      if (vanished) break;
      last_alive_ns = window.end_ns;
    }
    return std::nullopt;
  }

 private:
  bool was_alive_at_start(TimeRange window) const {
    return find(window, AllocationKind::LiveAtDetailStart, /*from_end=*/false).has_value();
  }

  std::optional<AllocationEvent> find(TimeRange range, AllocationKind kind, bool from_end) const {
    LifeMemo::Search& search =
        memo_.searches.try_emplace({kind, range.begin_ns}, LifeMemo::Search{.resume_ns = range.begin_ns})
            .first->second;
    if (!search.found && search.resume_ns <= range.end_ns) {
      search.found = scan({std::max(range.begin_ns, search.resume_ns), range.end_ns}, kind, from_end);
      if (!stop_.stop_requested()) search.resume_ns = range.end_ns + 1;
    }
    return search.found && search.found->time_ns <= range.end_ns ? search.found : std::nullopt;
  }

  std::optional<AllocationEvent> scan(TimeRange rest, AllocationKind kind, bool from_end) const {
    for (std::int64_t slice_ns = kFirstSliceNs; rest.duration_ns() >= 0 && !stop_.stop_requested();) {
      const TimeRange slice =
          intersection(rest, from_end ? TimeRange{rest.end_ns - slice_ns, rest.end_ns}
                                      : TimeRange{rest.begin_ns, rest.begin_ns + slice_ns});
      const std::vector<AllocationEvent> events = process_.allocations.events_in(slice);
      for (const AllocationEvent& event : events) {
        if (event.id == id_ && event.kind == kind) return event;
      }
      if (slice_ns < kLongestSliceNs || events.empty()) slice_ns = 2 * std::min(slice_ns, rest.duration_ns());
      (from_end ? rest.end_ns : rest.begin_ns) = from_end ? slice.begin_ns - 1 : slice.end_ns + 1;
    }
    return std::nullopt;
  }

  const Process& process_;
  AllocationId id_;
  std::stop_token stop_;
  LifeMemo& memo_;
};

std::vector<Span> operators_around(const Process& process, const AllocationEvent& event) {
  return operators_at(process, ThreadId(raw(event.span) >> kThreadShift), event.time_ns);
}

LifeEvent memory_event(const Process& process, LifeEventKind kind, const AllocationEvent& event) {
  LifeEvent result{.kind = kind, .time_ns = event.time_ns, .step = process.history.step_at(event.time_ns)};
  const std::vector<Span> open = operators_around(process, event);
  if (open.empty()) return result;
  const auto node = std::ranges::find(open.rbegin(), open.rend(), SpanKind::BackwardNode, &Span::kind);
  const Span& span = node == open.rend() ? open.front() : *node;
  result.span = span.ref();
  result.name = span.name;
  result.module = span.module;
  return result;
}

// The engine sums a node's result to the shape of a broadcast input after the node has ended. Such a result
// is there only when that operator ends.
void add_allocation(const Process& process, const AllocationEvent& allocation, TensorLife& life) {
  const LifeEvent allocated = memory_event(process, LifeEventKind::Allocated, allocation);
  const std::vector<Span> open = operators_around(process, allocation);
  const auto maker = std::ranges::find_if(open, [&](const Span& span) {
    return span.begin_ns > allocated.span.begin_ns && span.end_ns >= allocation.time_ns;
  });
  for (LifeEvent& event : life.events) {
    if (event.span != allocated.span || event.kind == LifeEventKind::Read ||
        event.time_ns > allocation.time_ns)
      continue;
    event.time_ns = maker != open.end() ? maker->end_ns : allocation.time_ns;
  }
  life.events.insert(life.events.begin(), allocated);
}

// What an operator makes is there when it ends, and so after what it reads and allocates; or sooner, if one
// of its hooks reads it.
std::int64_t made_ns(const Process& process, const LineageGraph& graph, NodeIndex version,
                     const SpanRef& maker) {
  const auto view = process.find_span(maker);
  std::int64_t time_ns = view ? view->span.end_ns : maker.begin_ns;
  for (const LineageEdge& edge : graph.edges_out_of(version)) {
    if (edge.kind == EdgeKind::Read) time_ns = std::min(time_ns, graph.node(edge.to).span.begin_ns);
  }
  return time_ns;
}

void add_uses(const Process& process, const LineageGraph& graph, NodeIndex version, TensorLife& life) {
  const auto add = [&](LifeEventKind kind, NodeIndex by) {
    const LineageNode& actor = graph.node(by);
    if (actor.is_tensor()) return;
    const std::int64_t time_ns =
        kind == LifeEventKind::Read ? actor.span.begin_ns : made_ns(process, graph, version, actor.span);
    life.events.push_back(
        {kind, time_ns, graph.step(), actor.span, actor.name, actor.module, graph.node(version).version});
  };
  for (const LineageEdge& edge : graph.edges_into(version)) {
    add(edge.kind == EdgeKind::Produce ? LifeEventKind::Produced
        : edge.kind == EdgeKind::View  ? LifeEventKind::Viewed
                                       : LifeEventKind::Written,
        edge.from);
  }
  for (const LineageEdge& edge : graph.edges_out_of(version)) add(LifeEventKind::Read, edge.to);
}

std::string moment_text(const History& history, std::int64_t time_ns) {
  const auto step = history.step_at(time_ns);
  return step ? fmt::format("in step {}", *step) : "after the last finished step";
}

void add_memory(const Process& process, TimeRange step, const AllocationSearch& search, TensorLife& life) {
  if (const auto event = search.allocated_before(step.end_ns)) {
    add_allocation(process, *event, life);
  } else if (!holds_all_detail(process)) {
    life.allocation_note = "not seen: earlier than the operators that were read";
  } else {
    life.allocation_note = "not seen: earlier, while operators were not recorded";
  }
  std::int64_t last_alive_ns = step.begin_ns;
  bool vanished = false;
  if (const auto event = search.freed_after(step.begin_ns, last_alive_ns, vanished)) {
    // An operator's scratch is gone before the operator ends.
    for (LifeEvent& earlier : life.events) earlier.time_ns = std::min(earlier.time_ns, event->time_ns);
    life.events.push_back(memory_event(process, LifeEventKind::Freed, *event));
  } else if (!holds_all_detail(process)) {
    life.free_note = "not seen among the operators that were read";
  } else if (process.missing_detail || !process.history.drops.empty()) {
    life.free_note = "not seen, but some records are missing";
  } else {
    const std::string moment = moment_text(process.history, last_alive_ns);
    life.free_note = vanished ? "not seen: in the light steps after detail ended " + moment
                              : "not seen: still alive when last recorded, " + moment;
  }
}

}  // namespace

TensorLife tensor_life(const Process& process, const LineageGraph& graph, NodeIndex node,
                       const std::stop_token& stop, LifeMemo* memo) {
  TensorLife life;
  const TensorUse& use = graph.node(node).use;
  if (!graph.node(node).is_tensor() || graph.step() >= std::ssize(process.history.steps)) return life;
  for (const NodeIndex version :
       use.tensor == TensorId::None ? std::vector{node} : graph.versions_of(use.tensor)) {
    add_uses(process, graph, version, life);
  }
  if (use.allocation != AllocationId::None) {
    LifeMemo fresh;
    const AllocationSearch search(process, use.allocation, stop, memo != nullptr ? *memo : fresh);
    add_memory(process, process.history.steps[graph.step()].time, search, life);
  } else {
    life.allocation_note = use.storage == StorageId::None
                               ? "not seen: it has no storage of its own"
                               : "not seen: not from PyTorch's CPU allocator, or older than the recording";
    life.free_note = "not seen";
  }
  std::ranges::stable_sort(life.events, {}, &LifeEvent::time_ns);
  return life;
}

std::string_view life_event_name(LifeEventKind kind) {
  constexpr std::array<std::string_view, 6> kNames{"allocated", "produced", "viewed",
                                                   "written",   "read",     "freed"};
  return kNames[raw(kind)];
}

}  // namespace stepscope
