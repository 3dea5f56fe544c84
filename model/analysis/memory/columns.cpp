// Reduces the bytes over time to the columns of a chart.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "model/analysis/memory/run_memory.h"

namespace stepscope {
namespace {

class ColumnGrid {
 public:
  ColumnGrid(TimeRange range, std::vector<MemoryColumn>& columns) : range_(range), columns_(columns) {}

  void add(const StepMemory& step) {
    const TimeRange shown = intersection(step.time, range_);
    if (!step.complete) {
      for (MemoryColumn& column : columns_of(shown)) column = {MemoryColumn::State::Incomplete};
    } else if (shown == step.time && columns_of(shown).size() == 1) {
      hold({step.peak.time_ns, step.peak.time_ns + 1}, step.peak.bytes, shown);
    } else {
      add_changes(step, shown);
    }
  }

 private:
  void add_changes(const StepMemory& step, TimeRange shown) {
    CategoryBytes bytes = step.at_begin;
    std::int64_t since_ns = shown.begin_ns;
    for (const MemoryChange& change : step.changes) {
      if (change.time_ns > shown.end_ns) break;
      if (change.time_ns > since_ns) {
        const TimeRange time{std::exchange(since_ns, change.time_ns), change.time_ns};
        hold(time, bytes, time);
      }
      change.apply_to(bytes);
    }
    hold({since_ns, shown.end_ns}, bytes, {since_ns, shown.end_ns});
  }

  void hold(TimeRange time, const CategoryBytes& bytes, TimeRange drawn) {
    const std::uint64_t total = bytes.total();
    for (MemoryColumn& column : columns_of(drawn)) {
      if (column.state == MemoryColumn::State::Incomplete) continue;
      if (column.state == MemoryColumn::State::Known && column.highest.bytes.total() >= total) continue;
      const auto index = static_cast<std::size_t>(&column - columns_.data());
      column = {
          MemoryColumn::State::Known,
          {std::clamp(begin_of(index), time.begin_ns, std::max(time.begin_ns, time.end_ns - 1)), bytes}};
    }
  }

  // At least one: those of [begin, end).
  std::span<MemoryColumn> columns_of(TimeRange time) const {
    const std::size_t first = index_of(time.begin_ns);
    const std::size_t after = static_cast<std::size_t>(std::ceil(position_of(time.end_ns)));
    return std::span(columns_).subspan(first, std::clamp(after, first + 1, columns_.size()) - first);
  }

  double position_of(std::int64_t time_ns) const {
    return static_cast<double>(time_ns - range_.begin_ns) * static_cast<double>(columns_.size()) /
           static_cast<double>(range_.duration_ns());
  }

  std::size_t index_of(std::int64_t time_ns) const {
    return std::min(static_cast<std::size_t>(position_of(time_ns)), columns_.size() - 1);
  }

  std::int64_t begin_of(std::size_t index) const {
    const double share = static_cast<double>(index) / static_cast<double>(columns_.size());
    return range_.begin_ns + std::llround(std::ceil(share * static_cast<double>(range_.duration_ns())));
  }

  TimeRange range_;
  std::vector<MemoryColumn>& columns_;
};

}  // namespace

std::vector<MemoryColumn> memory_columns(const RunMemory& memory, TimeRange range, std::size_t count) {
  std::vector<MemoryColumn> columns(count);
  if (count == 0 || range.end_ns <= range.begin_ns) return columns;
  ColumnGrid grid(range, columns);
  auto step = std::ranges::upper_bound(memory.steps, range.begin_ns, {},
                                       [](const StepMemoryPtr& each) { return each->time.end_ns; });
  for (; step != memory.steps.end() && (*step)->time.begin_ns < range.end_ns; ++step) grid.add(**step);
  return columns;
}

}  // namespace stepscope
