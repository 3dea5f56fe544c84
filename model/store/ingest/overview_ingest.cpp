#include "model/store/ingest/overview_ingest.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace stepscope {
namespace {

constexpr int kLargestShift = 62;
constexpr std::size_t kCellsInBatch = 4096;

SpanView stand_in(const LaneKey& key, const CoarseCell& cell) {
  return {{.begin_ns = cell.time.begin_ns,
           .end_ns = cell.time.end_ns,
           .self_ns = cell.longest_ns,
           .thread = key.thread,
           .depth = key.depth,
           .kind = cell.kind,
           .flags = cell.flags,
           .name = cell.name,
           .module = cell.module}};
}

CoarseCell cell_of(const Span& span) {
  return {{span.begin_ns, span.end_ns}, span.self_ns, span.name, span.module, span.kind, span.flags};
}

}  // namespace

void OverviewIngest::add(const LaneKey& key, const CoarseCells& cells) {
  CoarseCells& waiting = waiting_[key];
  cells_ -= waiting.size();
  for (const CoarseCell& cell : cells) append_cell(waiting, cell, shift_);
  cells_ += waiting.size();
}

void OverviewIngest::add(const std::map<LaneKey, Lane>& lanes, TimeRange ends) {
  const int shift = overview_shift(ends);
  for (const auto& [key, lane] : lanes) {
    std::vector<LaneCell> found;
    lane.query(kAllTime, std::int64_t{1} << shift, found);
    CoarseCells cells;
    for (const LaneCell& cell : found)
      append_cell(cells, {cell.time, cell.busy_ns, cell.name, cell.module, cell.kind, cell.flags}, shift);
    add(key, cells);
  }
}

bool OverviewIngest::is_evicted(TimeRange time) const {
  const auto after = std::ranges::upper_bound(evicted_, time.begin_ns, {}, &TimeRange::begin_ns);
  return after != evicted_.begin() && time.end_ns <= after[-1].end_ns;
}

// Leaves every cell waiting, and returns how many there are.
std::size_t OverviewIngest::join_cells() {
  std::size_t count = 0;
  for (auto& [key, waiting] : waiting_) {
    CoarseCells joined;
    const auto keep = [&](const CoarseCell& cell) {
      if (!is_evicted(cell.time)) append_cell(joined, cell, shift_);
    };
    std::exchange(lanes_[key], {}).for_each(kAllTime, [&](const SpanView& view) {
      keep(cell_of(view.span));
      return true;
    });
    std::ranges::for_each(waiting, keep);
    count += joined.size();
    waiting = std::move(joined);
  }
  return count;
}

void OverviewIngest::keep_within(std::size_t most_cells) {
  most_cells = std::max(most_cells, 64 * waiting_.size());
  if (cells_ <= most_cells) return;
  while ((cells_ = join_cells()) > most_cells / 2 && shift_ < kLargestShift) {
    // Shifts that would join next to nothing are skipped.
    std::vector<std::int64_t> distances_ns;
    for (const CoarseCells& cells : waiting_ | std::views::values) {
      for (std::size_t i = 1; i < cells.size(); i += 16)
        distances_ns.push_back(cells[i].time.end_ns - cells[i - 1].time.end_ns);
    }
    const auto short_one = distances_ns.begin() + (std::ssize(distances_ns) / 4);
    std::ranges::nth_element(distances_ns, short_one);
    ++shift_;
    while (!distances_ns.empty() && shift_ < kLargestShift && (*short_one >> shift_) > 0) ++shift_;
  }
}

const std::map<LaneKey, Lane>& OverviewIngest::lanes() {
  for (auto& [key, waiting] : waiting_) {
    const CoarseCells cells = std::exchange(waiting, {});
    for (std::size_t first = 0; first < cells.size(); first += kCellsInBatch) {
      std::vector<SpanView> spans;
      spans.reserve(std::min(kCellsInBatch, cells.size() - first));
      for (std::size_t i = first; i < std::min(cells.size(), first + kCellsInBatch); ++i)
        spans.push_back(stand_in(key, cells[i]));
      lanes_[key].insert(std::move(spans));
    }
  }
  return lanes_;
}

}  // namespace stepscope
