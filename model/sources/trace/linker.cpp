#include "model/sources/trace/linker.h"

#include <queue>

#include <algorithm>
#include <memory>

#include "model/sources/trace/allocations.h"
#include "model/sources/trace/host_thread.h"

namespace stepscope::trace {
namespace {

using Threads = std::vector<std::unique_ptr<HostThread>>;  // By row; null for one with no spans on the host.

bool marks_training(const Row& row, const Names& names) {
  return std::ranges::any_of(row.operators, [&](const RawSpan& span) {
    const NameRole role = names.role(span.name);
    return role == NameRole::Step || role == NameRole::OptimizerStep;
  });
}

Threads make_threads(Linking& linking) {
  const Collected& trace = linking.trace;
  const bool has_marks = trace.names.has(NameRole::Step) || trace.names.has(NameRole::OptimizerStep);
  Threads threads(trace.rows.size());
  for (std::uint32_t number = 0; number < threads.size(); ++number) {
    const Row& row = trace.rows[number];
    if (!row.has_host_spans()) continue;
    const bool drives_training = !has_marks || marks_training(row, trace.names);
    threads[number] = std::make_unique<HostThread>(linking, number, drives_training);
  }
  return threads;
}

// All threads together, since a backward node needs its forward operator, which is often another thread's.
void replay(Collected& trace, const Threads& threads, Allocations& allocations) {
  const auto add_memory_before = [&](std::int64_t time_ns) {
    for (; !trace.memory.empty() && trace.memory.front().time_ns < time_ns; trace.memory.pop_front()) {
      const MemoryEvent& event = trace.memory.front();
      const HostThread* thread = threads[event.row].get();
      allocations.add(event, thread != nullptr ? thread->operator_at(event.time_ns) : SpanId::None);
    }
  };
  using Turn = std::pair<std::int64_t, std::size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (std::size_t row = 0; row < threads.size(); ++row) {
    if (threads[row]) turns.emplace(threads[row]->next_ns(), row);
  }
  while (!turns.empty() && turns.top().first < kAllTime.end_ns) {
    const std::size_t row = turns.top().second;
    turns.pop();
    const std::int64_t until_ns =
        std::min(turns.empty() ? kAllTime.end_ns : turns.top().first, kAllTime.end_ns - 1);
    HostThread& thread = *threads[row];
    while (thread.next_ns() <= until_ns) {
      add_memory_before(thread.next_ns());
      thread.take_next();
    }
    turns.emplace(thread.next_ns(), row);
  }
  add_memory_before(kAllTime.end_ns);
  for (const auto& thread : threads) {
    if (thread) thread->finish();
  }
}

}  // namespace

void link(Collected& trace, Definitions definitions, TraceClock clock, const SendRecords& send) {
  const auto [base_ns, is_cut] = clock;
  const TimeRange time = *trace.time;
  const TraceSteps steps = find_steps(trace);
  Modules modules(trace);
  definitions.modules = modules.definitions();
  definitions.specs = trace.shapes.specs();
  definitions.groups = trace.collectives.groups();
  definitions.strings = trace.names.take_definitions();
  Outbox outbox(send, base_ns, trace.shapes);
  outbox.add(std::move(definitions));
  outbox.add(Summary{.until_ns = time.begin_ns, .marks = {{time.begin_ns, MarkKind::DetailOn}}});
  Linking linking{trace, outbox, modules, {std::move(trace.flows), trace.rows.size()}, DeviceSpans(trace)};
  Allocations allocations(trace, steps, outbox);
  replay(trace, make_threads(linking), allocations);
  linking.forward_links = {{}, 0};
  linking.device_spans.send(outbox);

  // Without an orderly end, only the steps that ended before `until_ns` count.
  Summary summary{.until_ns = time.end_ns + (is_cut ? 1 : 0), .ended = !is_cut};
  summary.marks = linking.phases.take_marks(steps);
  summary.marks.push_back({time.end_ns, is_cut ? MarkKind::DetailOff : MarkKind::Stopped});
  allocations.finish(summary);
  std::vector<ThreadId> thread_ids;
  thread_ids.reserve(trace.rows.size());
  for (const Row& row : trace.rows) thread_ids.push_back(row.thread_id);
  summary.collectives = trace.collectives.take(thread_ids);
  outbox.add(std::move(summary));
}

}  // namespace stepscope::trace
