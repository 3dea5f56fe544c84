// One frame of the timeline: where everything is, what lies under a point, and how it is painted.
#pragma once

#include <QRect>

#include <optional>

#include "widgets/timeline/annotations.h"
#include "widgets/timeline/rows.h"

class QPainter;

namespace stepscope {

class MemoryFeed;

// From the top: the ruler, the steps and the phases, which stay put; the rows, which scroll; a pinned row.
struct SceneMetrics {
  SceneMetrics();
  int steps_top() const { return ruler_height + 2; }
  int phases_top() const { return steps_top() + lane_height; }
  int rows_top() const { return phases_top() + lane_height + 1; }

  int lane_height = 0;
  int ruler_height = 0;
  int gutter_width = 0;
};

struct SpanHit {
  const Process* process = nullptr;
  SpanView view;
};

struct Scene {
  const Session& session;
  const Rows& rows;
  const Annotations& annotations;
  const MemoryFeed& memory;
  SceneMetrics metrics;
  TimeAxis axis;  // On the clock of the session's process.
  QSize size;
  int scroll_px = 0;
  std::optional<TimeRange> range;  // Selected, or being dragged out.

  TimeAxis axis_of(const Process& process) const;  // On its own clock, for its rows.
  int rows_bottom() const { return size.height() - (rows.pinned() ? rows.pinned()->height : 0); }
  QRect rows_area() const {
    return {0, metrics.rows_top(), size.width(), std::max(0, rows_bottom() - metrics.rows_top())};
  }
  QRect lanes_area() const { return rows_area().adjusted(metrics.gutter_width, 0, 0, 0); }
  int top_of(const Row& row) const {
    return row.pinned ? rows_bottom() : metrics.rows_top() + row.top - scroll_px;
  }
  QRectF area_of(StreamId stream, const Span& span) const;  // Cut to the view's time; null without a row.
  QRect streams_area(const Process& process) const;         // With the GPUs' headers.

  QRectF range_badge_area(const QPainter& painter) const;  // In the ruler; null without a range in view.

  const Row* row_at(QPoint point) const;
  std::optional<GroupKey> group_at(QPoint point) const;
  std::optional<SpanHit> span_at(QPoint point) const;
  std::optional<std::int64_t> step_at(QPoint point) const;  // In the step and phase bands.
  std::optional<SpanHit> selected_span() const;

  void paint(QPainter& painter) const;

 private:
  void paint_ruler(QPainter& painter) const;
  void paint_title(QPainter& painter, const Row& row, int top) const;
  void paint_memory(QPainter& painter, const Row& row) const;
  void paint_process(QPainter& painter, const Process& process) const;
};

}  // namespace stepscope
