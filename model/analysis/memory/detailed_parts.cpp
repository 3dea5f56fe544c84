#include "model/analysis/memory/detailed_parts.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "model/analysis/memory/step_memory.h"
#include "model/store/page_directory.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

void cut_window(const StepLog& steps, TimeRange window, std::vector<DetailedPart>& parts) {
  std::int64_t begin_ns = window.begin_ns;
  const auto add = [&](std::int64_t step, std::int64_t end_ns) {
    end_ns = std::min(end_ns, window.end_ns);
    if (end_ns <= begin_ns) return;
    parts.push_back({step,
                     {begin_ns, end_ns},
                     !parts.empty() && parts.back().time.end_ns == begin_ns && begin_ns != window.begin_ns});
    begin_ns = end_ns;
  };
  if (!steps.empty()) add(StepMemory::kSetUp, steps.front().time.begin_ns);
  for (std::int64_t number = steps.first_ending_after(begin_ns);
       number < std::ssize(steps) && begin_ns < window.end_ns;) {
    if (const CompactedSteps* bucket = steps.bucket_of(number)) {
      begin_ns = bucket->stand_in.time.end_ns;  // Where its steps begin is no longer known.
      number = bucket->end_step;
    } else {
      add(number, steps[number].time.end_ns);
      ++number;
    }
  }
  add(std::ssize(steps), window.end_ns);
}

// In a light step, the capture lists what is alive just before it reports that memory ran out.
void add_listing(const Process& process, const Refusal& refusal, std::vector<DetailedPart>& parts) {
  const History& history = process.history;
  const std::int64_t end_ns = refusal.seen.time_ns;
  const auto next =
      std::ranges::lower_bound(parts, end_ns, {}, [](const DetailedPart& each) { return each.time.end_ns; });
  if (next != parts.end() && next->time.begin_ns <= end_ns) return;
  const std::int64_t step = history.step_holding(end_ns);
  std::int64_t begin_ns = step > 0 ? history.steps[step - 1].time.end_ns : process.time.begin_ns;
  if (next != parts.begin()) begin_ns = std::max(begin_ns, next[-1].time.end_ns);
  const auto events = allocations_of(process, refusal.allocator).events_in({begin_ns + 1, end_ns});
  const auto first = std::ranges::find(events, AllocationKind::LiveAtDetailStart, &AllocationEvent::kind);
  if (first != events.end()) parts.insert(next, {step, {first->time_ns - 1, end_ns}});
}

// At or before `time_ns`, so that no operator is parted from its allocations.
std::int64_t between_operators(const Process& process, std::int64_t time_ns) {
  std::int64_t cut_ns = time_ns;
  for (const auto& [key, lane] : process.lanes) {
    const auto running = key.track == Track::Operators ? lane.span_at(time_ns) : std::nullopt;
    if (running && running->span.kind != SpanKind::Range)
      cut_ns = std::min(cut_ns, running->span.begin_ns - 1);
  }
  return cut_ns;
}

// A large trace without steps would take more memory to analyse in one piece than its file has bytes.
void cut_stepless_trace(const Process& process, const AllocationLog& log, std::vector<DetailedPart>& parts) {
  constexpr std::size_t kChunksPerPart = 4;
  if (!process.info.trace || !process.history.steps.empty() || parts.size() != 1) return;
  const std::int64_t end_ns = parts.back().time.end_ns;
  for (std::size_t chunk = kChunksPerPart; chunk < log.chunk_count(); chunk += kChunksPerPart) {
    const std::int64_t cut_ns = between_operators(process, log.earliest_from(chunk));
    if (cut_ns <= parts.back().time.begin_ns || cut_ns >= end_ns) continue;
    parts.back().time.end_ns = cut_ns;
    parts.push_back({parts.back().step, {cut_ns, end_ns}, true});
  }
}

void flag(std::vector<DetailedPart>& parts, TimeRange time, bool DetailedPart::* loss) {
  auto part = std::ranges::upper_bound(parts, time.begin_ns, {},
                                       [](const DetailedPart& each) { return each.time.end_ns; });
  for (; part != parts.end() && part->time.begin_ns < time.end_ns; ++part) (*part).*loss = true;
}

// The stretches with detail, less what is paged out or was evicted.
std::vector<TimeRange> windows_at_hand(const Process& process) {
  if (holds_all_detail(process)) return process.history.detail_within(process.time);
  std::vector<TimeRange> windows;
  for (const auto& [time, availability] : process.coverage(process.time)) {
    if (availability == Availability::PagedOut || availability == Availability::Evicted) continue;
    for (const TimeRange window : process.history.detail_within(time)) {
      if (!windows.empty() && windows.back().end_ns == window.begin_ns) {
        windows.back().end_ns = window.end_ns;
      } else {
        windows.push_back(window);
      }
    }
  }
  return windows;
}

// Parts that begin amid detail know what is alive only from the next list of it on. Without one they stay,
// as incomplete.
void begin_at_listings(const History& history, const AllocationLog& log, std::vector<DetailedPart>& parts) {
  std::vector<DetailedPart> kept;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto end = std::find_if_not(first + 1, parts.end(), std::mem_fn(&DetailedPart::follows_on));
    const std::int64_t begin_ns = first->time.begin_ns;
    first->lacks_frames = !history.detail_within({begin_ns - 1, begin_ns}).empty();
    for (auto part = first; first->lacks_frames && part != end; ++part) {
      const auto events = log.events_in({part->time.begin_ns + 1, part->time.end_ns});
      const auto listed =
          std::ranges::find(events, AllocationKind::LiveAtDetailStart, &AllocationEvent::kind);
      if (listed == events.end()) continue;
      *part = {part->step, {listed->time_ns - 1, part->time.end_ns}};
      first = part;
    }
    kept.insert(kept.end(), first, end);
    first = end;
  }
  parts = std::move(kept);
}

}  // namespace

std::vector<DetailedPart> detailed_parts(const Process& process, Allocator allocator) {
  std::vector<DetailedPart> parts;
  // A trace without allocations says nothing of memory, not that none was held.
  if (process.info.trace && allocations_of(process, allocator).chunk_count() == 0) return parts;
  for (const TimeRange window : windows_at_hand(process)) cut_window(process.history.steps, window, parts);
  if (!holds_all_detail(process) || !process.history.steps.compacted().empty())
    begin_at_listings(process.history, allocations_of(process, allocator), parts);
  cut_stepless_trace(process, allocations_of(process, allocator), parts);
  for (const Refusal& refusal : refusals_of(process.history)) {
    if (refusal.allocator == allocator) add_listing(process, refusal, parts);
  }
  for (const Drop& drop : process.history.drops) {
    flag(parts, {clamp_time(drop.begin_ns) - 1, drop.end_ns}, &DetailedPart::dropped_records);
  }
  if (process.pages) {
    for (const TimeRange time : process.pages->unreadable) flag(parts, time, &DetailedPart::lacks_frames);
  }
  if (!process.missing_detail) return parts;
  for (const auto& [time, availability] : process.coverage(process.time)) {
    if (availability == process.missing_detail->availability) flag(parts, time, &DetailedPart::lacks_frames);
  }
  return parts;
}

}  // namespace stepscope
