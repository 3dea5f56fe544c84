#include "model/index/page.h"

#include <algorithm>
#include <bit>

#include "model/index/summing.h"

namespace stepscope {
namespace {

constexpr std::uint64_t kSpanBytes = 88;    // In a chunk, with its share of the summaries.
constexpr std::uint64_t kFrameBytes = 512;  // So that a page of empty frames ends too.
constexpr TimeRange kNoTime{kAllTime.end_ns, kAllTime.begin_ns};

TimeRange clamped(TimeRange time) { return {clamp_time(time.begin_ns), clamp_time(time.end_ns)}; }

std::int64_t end_of(const CoarseCell& cell) { return cell.time.end_ns; }

void rejoin(CoarseCells& cells, int shift) {
  // A device's work is reported in any order.
  if (!std::ranges::is_sorted(cells, {}, end_of)) std::ranges::sort(cells, {}, end_of);
  CoarseCells joined;
  for (const CoarseCell& cell : cells) append_cell(joined, cell, shift);
  cells = std::move(joined);
}

}  // namespace

PageFacts PageFacts::of(const Detail& detail, std::uint64_t sequence) {
  PageFacts facts{sequence, sequence + 1, kNoTime, kNoTime, detail.spans.size()};
  for (const Span& span : detail.spans) {
    facts.time = hull(facts.time, {span.begin_ns, span.end_ns});
    facts.ends = hull(facts.ends, {span.end_ns, span.end_ns});
    facts.flags |= span.flags;
  }
  for (const AllocationEvent& event : detail.allocations) {
    facts.time = hull(facts.time, {event.time_ns, event.time_ns});
    if (event.kind >= AllocationKind::DeviceAllocated) facts.devices.insert(event.device);
  }
  facts.memory_bytes =
      kFrameBytes + (facts.spans * kSpanBytes) + (detail.tensors.size() * sizeof(TensorUse)) +
      (detail.allocations.size() * sizeof(AllocationEvent)) + (detail.launches.size() * sizeof(Launch));
  // A frame without records has a time that ends before it begins, which touches no other.
  facts.time = clamped(facts.time);
  facts.ends = detail.spans.empty() ? facts.time : clamped(facts.ends);
  return facts;
}

void PageFacts::extend(const PageFacts& next) {
  end_sequence = next.end_sequence;
  time = hull(time, next.time);
  ends = hull(ends, next.ends);
  spans += next.spans;
  memory_bytes += next.memory_bytes;
  flags |= next.flags;
  devices.insert(next.devices.begin(), next.devices.end());
}

void append_cell(CoarseCells& cells, const CoarseCell& cell, int shift) {
  if (cells.empty() || cells.back().time.end_ns >> shift != cell.time.end_ns >> shift)
    return cells.push_back(cell);
  CoarseCell& last = cells.back();
  const TimeRange time = hull(last.time, cell.time);
  const std::uint8_t flags = last.flags | cell.flags;
  if (cell.longest_ns > last.longest_ns) last = cell;
  last.time = time;
  last.flags = flags;
}

int overview_shift(TimeRange ends) {
  constexpr int kCellBits = 5;
  const auto duration_ns = static_cast<std::uint64_t>(std::max<std::int64_t>(0, ends.duration_ns()));
  return std::max(0, static_cast<int>(std::bit_width(duration_ns)) - kCellBits);
}

IndexedPage IndexedPage::of(const Detail& detail, std::uint64_t sequence) {
  IndexedPage page{PageFacts::of(detail, sequence)};
  const int shift = overview_shift(page.facts.ends);
  TotalsAdder totals(page.totals);
  ByLane<CoarseCells> lanes;
  for (Span span : detail.spans) {
    clamp_times(span);
    totals.add(span);
    append_cell(
        lanes.of(span),
        {{span.begin_ns, span.end_ns}, span.duration_ns(), span.name, span.module, span.kind, span.flags},
        shift);
  }
  page.overview = std::move(lanes.all);
  for (auto& [key, cells] : page.overview) rejoin(cells, shift);
  return page;
}

void IndexedPage::extend(const IndexedPage& next) {
  facts.extend(next.facts);
  extent.end_bytes = next.extent.end_bytes;
  last_frame_at_bytes = next.last_frame_at_bytes;
  add_totals(totals, next.totals);
  for (const auto& [key, cells] : next.overview) {
    CoarseCells& own = overview[key];
    own.insert(own.end(), cells.begin(), cells.end());
  }
  for (auto& [key, cells] : overview) rejoin(cells, overview_shift(facts.ends));
}

}  // namespace stepscope
