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
  push_back({{first.time_ns, last.time_ns},
             std::make_shared<const std::vector<AllocationEvent>>(std::move(events))});
}

void AllocationLog::append(const AllocationLog& other) {
  for (const Chunk& chunk : other.chunks_) push_back(chunk);
}

std::uint64_t AllocationLog::fingerprint(std::size_t chunks) const {
  return chunks == 0 || chunks > chunks_.size() ? 0 : chunks_[chunks - 1].fingerprint;
}

void AllocationLog::push_back(Chunk chunk) {
  chunk.fingerprint = (fingerprint(chunks_.size()) * 0x9E3779B97F4A7C15U) +
                      static_cast<std::uint64_t>(chunk.time.begin_ns) + chunk.events->size();
  chunks_.push_back(std::move(chunk));
  if (chunks_.size() % kGroupSize != 0) return;
  TimeRange time = chunks_.back().time;
  for (std::size_t i = chunks_.size() - kGroupSize; i < chunks_.size(); ++i)
    time = hull(time, chunks_[i].time);
  group_times_.push_back(time);
}

std::int64_t AllocationLog::earliest_from(std::size_t first_chunk) const {
  std::int64_t time_ns = kAllTime.end_ns;
  for (std::size_t i = first_chunk; i < chunks_.size(); ++i)
    time_ns = std::min(time_ns, chunks_[i].time.begin_ns);
  return time_ns;
}

std::vector<AllocationEvent> AllocationLog::events_in(TimeRange range) const {
  std::vector<AllocationEvent> events;
  for (std::size_t group = 0; group <= group_times_.size(); ++group) {
    if (group < group_times_.size() && !group_times_[group].touches(range)) continue;
    for (std::size_t i = group * kGroupSize; i < std::min((group + 1) * kGroupSize, chunks_.size()); ++i) {
      if (!chunks_[i].time.touches(range)) continue;
      std::ranges::copy_if(*chunks_[i].events, std::back_inserter(events),
                           [&](const AllocationEvent& event) { return range.contains(event.time_ns); });
    }
  }
  std::ranges::sort(events, {}, [](const AllocationEvent& event) {
    return std::tuple(event.time_ns, event.id, event.kind == AllocationKind::Freed, event.kind);
  });
  return events;
}

}  // namespace stepscope
