#include "model/analysis/lineage/life.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "model/analysis/lineage/calls.h"

namespace stepscope {
namespace {

constexpr int kThreadShift = 40;  // See Span::id.

// Events are read a slice of time at a time, nearest first, and the slices double.
constexpr std::int64_t kFirstSliceNs = 10'000'000;
constexpr std::int64_t kLongestSliceNs = 1'000'000'000;

class AllocationSearch {
 public:
  AllocationSearch(const Process& process, AllocationId id, std::stop_token stop)
      : process_(process), id_(id), stop_(std::move(stop)) {}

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

  std::optional<AllocationEvent> find(TimeRange rest, AllocationKind kind, bool from_end) const {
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
};

LifeEvent memory_event(const Process& process, LifeEventKind kind, const AllocationEvent& event) {
  LifeEvent result{.kind = kind, .time_ns = event.time_ns, .step = process.history.step_at(event.time_ns)};
  const std::vector<Span> open =
      operators_at(process, ThreadId(raw(event.span) >> kThreadShift), event.time_ns);
  if (open.empty()) return result;
  const auto node = std::ranges::find(open.rbegin(), open.rend(), SpanKind::BackwardNode, &Span::kind);
  const Span& span = node == open.rend() ? open.front() : *node;
  result.span = span.ref();
  result.name = span.name;
  result.module = span.module;
  return result;
}

void add_uses(const Process& process, const LineageGraph& graph, NodeIndex version, TensorLife& life) {
  const auto add = [&](LifeEventKind kind, NodeIndex by) {
    const LineageNode& actor = graph.node(by);
    if (actor.is_tensor()) return;
    // What an operator makes is there when it ends, and so after what it reads and allocates.
    const auto view = kind == LifeEventKind::Read ? std::nullopt : process.find_span(actor.span);
    life.events.push_back({kind, view ? view->span.end_ns : actor.span.begin_ns, graph.step(), actor.span,
                           actor.name, actor.module, graph.node(version).version});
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

void add_memory(const Process& process, TimeRange step, AllocationId allocation, const std::stop_token& stop,
                TensorLife& life) {
  const AllocationSearch search(process, allocation, stop);
  if (const auto event = search.allocated_before(step.end_ns)) {
    life.events.push_back(memory_event(process, LifeEventKind::Allocated, *event));
  } else {
    life.allocation_note = "not seen: earlier, while operators were not recorded";
  }
  std::int64_t last_alive_ns = step.begin_ns;
  bool vanished = false;
  if (const auto event = search.freed_after(step.begin_ns, last_alive_ns, vanished)) {
    life.events.push_back(memory_event(process, LifeEventKind::Freed, *event));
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
                       const std::stop_token& stop) {
  TensorLife life;
  const TensorUse& use = graph.node(node).use;
  if (!graph.node(node).is_tensor() || graph.step() >= std::ssize(process.history.steps)) return life;
  for (const NodeIndex version :
       use.tensor == TensorId::None ? std::vector{node} : graph.versions_of(use.tensor)) {
    add_uses(process, graph, version, life);
  }
  if (use.allocation != AllocationId::None) {
    add_memory(process, process.history.steps[graph.step()].time, use.allocation, stop, life);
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
