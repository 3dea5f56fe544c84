#include "model/store/allocation_log.h"

#include <algorithm>
#include <iterator>
#include <tuple>

namespace stepscope {

void AllocationLog::insert(std::vector<AllocationEvent> events) {
  std::erase_if(events,
                [](const AllocationEvent& event) { return event.kind > AllocationKind::LiveAtDetailStart; });
  if (events.empty()) return;
  for (AllocationEvent& event : events) event.time_ns = clamp_time(event.time_ns);
  const auto [first, last] = std::ranges::minmax(events, {}, &AllocationEvent::time_ns);
  chunks_.push_back({{first.time_ns, last.time_ns},
                     std::make_shared<const std::vector<AllocationEvent>>(std::move(events))});
}

std::vector<AllocationEvent> AllocationLog::events_in(TimeRange range) const {
  std::vector<AllocationEvent> events;
  for (const Chunk& chunk : chunks_) {
    if (!chunk.time.touches(range)) continue;
    std::ranges::copy_if(*chunk.events, std::back_inserter(events),
                         [&](const AllocationEvent& event) { return range.contains(event.time_ns); });
  }
  std::ranges::sort(events, {}, [](const AllocationEvent& event) {
    return std::tuple(event.time_ns, event.id, event.kind == AllocationKind::Freed, event.kind);
  });
  return events;
}

}  // namespace stepscope
