// The leaves of a lane: a few thousand spans in columns, under a tree of summaries. Private to the store.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "model/store/lane.h"

namespace stepscope {

inline constexpr std::size_t kLaneFanOut = 16;
inline constexpr std::size_t kLargestChunk = 4096;

// A total order, so that a lane does not depend on the order of insertion.
using SpanOrder = std::tuple<std::int64_t, std::int64_t, SpanId>;
inline SpanOrder order_of(const SpanView& view) {
  return {view.span.begin_ns, view.span.end_ns, view.span.id};
}

struct SpanSummary {
  LaneCell cell;
  std::int64_t longest_ns = 0;
  void extend(const SpanSummary& later);
};

// Turns summaries, offered in time order, into the cells of one query.
class CellCollector {
 public:
  CellCollector(TimeRange range, std::int64_t pixel_ns, std::vector<LaneCell>& cells);

  // False when the summary is too wide for one cell, so that its parts must be offered instead.
  bool offer(const SpanSummary& summary);
  std::size_t offers() const { return offers_; }

 private:
  TimeRange range_;
  std::int64_t pixel_ns_;
  std::vector<LaneCell>& cells_;
  SpanSummary last_;
  std::int64_t join_before_ns_ = kAllTime.begin_ns;  // The end of the last cell's pixel, if it is narrow.
  std::size_t offers_ = 0;
};

class SpanChunk {
 public:
  // From one to kLargestChunk spans, all of one lane, in SpanOrder.
  explicit SpanChunk(std::span<const SpanView> spans);

  std::size_t size() const { return times_.size(); }
  std::size_t memory_bytes() const;
  SpanView operator[](std::size_t row) const;
  std::size_t first_row_from(std::int64_t begin_ns) const;
  const SpanSummary& summary() const { return levels_.back().front(); }
  void collect(CellCollector& collector) const { collect(collector, levels_.size(), 0); }

 private:
  // Columns are grouped by who reads them: drawing touches only times and labels.
  struct Label {
    StringId name{};
    ModuleId module{};
    SpanKind kind{};
    std::uint8_t flags = 0;
    std::uint16_t extra = 0;
  };
  struct Rest {
    SpanId id{};
    std::int64_t self_ns = 0;
  };
  // Rows share one where they can. A trace's tensors have no identity, so its spans have only a few in all.
  struct Extra {
    StringId schema{};
    StringId source{};
    std::uint32_t true_arguments = 0;
    std::uint32_t input_count = 0;
    std::uint32_t output_count = 0;
    std::uint32_t first_tensor = 0;
    std::uint32_t link = 0;  // Counts from 1.
  };
  struct BackwardLink {
    SpanRef forward;
    ParameterId parameter{};
  };
  using RecentExtras = std::array<std::uint16_t, 1024>;  // By a hash.

  std::uint16_t extra_for(const SpanView& view, RecentExtras& recent);
  bool has_same_tensors(const Extra& extra, const SpanView& view) const;
  void summarise();
  // Level 0 is the spans themselves.
  std::size_t level_size(std::size_t level) const { return level == 0 ? size() : levels_[level - 1].size(); }
  SpanSummary summary_at(std::size_t level, std::size_t index) const;
  void collect(CellCollector& collector, std::size_t level, std::size_t index) const;

  ThreadId thread_;
  std::uint16_t depth_;
  std::vector<TimeRange> times_;
  std::vector<Label> labels_;
  std::vector<Rest> rest_;
  std::vector<Extra> extras_;
  std::vector<BackwardLink> links_;
  std::vector<TensorUse> tensors_;
  std::vector<Launch> launches_;  // For every row, or for none.
  std::vector<std::vector<SpanSummary>> levels_;
};

}  // namespace stepscope
