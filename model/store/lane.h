// The spans of one thread, track and depth: immutable chunks in time order, each with a summary tree.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "model/format/detail.h"
#include "model/store/time_range.h"

namespace stepscope {

struct LaneKey {
  ThreadId thread{};
  Track track{};
  std::uint16_t depth = 0;
  auto operator<=>(const LaneKey&) const = default;
};

// The tensors and the launch stay valid as long as the snapshot does.
struct SpanView {
  Span span;
  std::span<const TensorUse> inputs;
  std::span<const TensorUse> outputs;
  const Launch* launch = nullptr;  // If its kind has_launch().
};

// One span, or a run of spans that together are about a pixel wide.
struct LaneCell {
  TimeRange time;
  std::int64_t busy_ns = 0;
  std::uint64_t count = 1;
  std::uint8_t flags = 0;  // Of all its spans together.
  // Of its longest span.
  SpanKind kind{};
  StringId name{};
  ModuleId module{};
};

struct LaneNode;

// Copies are cheap and stay as they were.
class Lane {
 public:
  std::uint64_t span_count() const;

  // Appends cells in time order that cover every span touching `range`. A span longer than `pixel_ns` has a
  // cell to itself. Costs in proportion to the pixels, not the spans; returns how many summaries it read.
  std::size_t query(TimeRange range, std::int64_t pixel_ns, std::vector<LaneCell>& cells) const;

  // The span at that time, or else the nearest within the tolerance.
  std::optional<SpanView> span_at(std::int64_t time_ns, std::int64_t tolerance_ns = 0) const;

  // Visits the spans that begin in [begin, end), in time order or its reverse, while `visit` returns true.
  void for_each(TimeRange range, const std::function<bool(const SpanView&)>& visit) const;
  void for_each_reversed(TimeRange range, const std::function<bool(const SpanView&)>& visit) const;

  // Takes spans in any order, at any place in the lane, and copies their tensors.
  void insert(std::vector<SpanView> spans);
  // All their spans. Shares their chunks, but for those that overlap in time.
  static Lane joined(std::span<const Lane* const> parts);
  std::size_t chunk_count() const;
  std::size_t memory_bytes() const;

 private:
  std::shared_ptr<const LaneNode> root_;
};

}  // namespace stepscope
