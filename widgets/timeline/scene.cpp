#include "widgets/timeline/scene.h"

#include <QPainter>

#include <algorithm>

#include "model/analysis/gpu/device_work.h"
#include "model/analysis/trace_limits.h"
#include "widgets/shared/clock_shift.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/bands.h"
#include "widgets/timeline/compilation_marks.h"
#include "widgets/timeline/lane_painter.h"
#include "widgets/timeline/memory_track.h"
#include "widgets/timeline/open_marks.h"
#include "widgets/timeline/ruler.h"
#include "widgets/timeline/stream_coverage.h"

namespace stepscope {
namespace {

constexpr int kTitleLeftPx = 17;
constexpr double kHitTolerancePx = 3;

}  // namespace

SceneMetrics::SceneMetrics() {
  const QFontMetrics font(chart_font());
  lane_height = font.height() + 4;
  ruler_height = font.height() + 8;
  gutter_width = kTitleLeftPx + font.horizontalAdvance(QStringLiteral("stream 888")) + 5;
}

TimeAxis Scene::axis_of(const Process& process) const {
  return {on_clock_of(*session.snapshot(), process, session.process().get(), axis.view), axis.left_px,
          axis.width_px};
}

QRectF Scene::area_of(StreamId stream, const Span& span) const {
  const Row* row = rows.of_lane(stream, lane_of(span));
  return row ? axis_of(*row->process).area_of({span.begin_ns, span.end_ns}, top_of(*row), row->height - 1)
             : QRectF();
}

QRect Scene::streams_area(const Process& process) const {
  QRect area;
  for (const Row& row : rows.all()) {
    if (row.process != &process) continue;
    if ((row.group && row.group->gpu) || (row.lane && device_of(process, row.key.thread)))
      area |= QRect(metrics.gutter_width, top_of(row), size.width() - metrics.gutter_width, row.height);
  }
  return area;
}

QRectF Scene::range_badge_area(const QPainter& painter) const {
  if (!range || !range->touches(axis.view)) return {};
  const QRectF ruler(axis.left_px, 0, axis.width_px, metrics.ruler_height - 1);
  return badge_area(painter, duration_label(range->duration_ns()),
                    axis.area_of(*range, 0, ruler.height()).center(), ruler);
}

const Row* Scene::row_at(QPoint point) const {
  if (rows.pinned() && point.y() >= rows_bottom()) return &*rows.pinned();
  return rows_area().contains(point) ? rows.at(point.y() - metrics.rows_top() + scroll_px) : nullptr;
}

std::optional<GroupKey> Scene::group_at(QPoint point) const {
  const Row* row = row_at(point);
  return row && (row->kind == RowKind::Header || point.x() < metrics.gutter_width) ? row->group
                                                                                   : std::nullopt;
}

std::optional<SpanHit> Scene::span_at(QPoint point) const {
  const Row* row = row_at(point);
  if (!row || !row->lane || point.x() < metrics.gutter_width) return std::nullopt;
  const auto view =
      row->lane->span_at(axis_of(*row->process).time_at(point.x() + 0.5), axis.ns_in(kHitTolerancePx));
  return view ? std::optional(SpanHit{row->process, *view}) : std::nullopt;
}

std::optional<std::int64_t> Scene::step_at(QPoint point) const {
  const auto process = session.process();
  const bool in_bands = point.y() >= metrics.steps_top() && point.y() < metrics.rows_top();
  if (!process || !in_bands || point.x() < metrics.gutter_width) return std::nullopt;
  return process->history.step_at(axis.time_at(point.x() + 0.5));
}

std::optional<SpanHit> Scene::selected_span() const {
  const Process* process = session.snapshot()->find(session.selection().process);
  const auto view = process ? process->find_span(session.selection().span) : std::nullopt;
  return view ? std::optional(SpanHit{process, *view}) : std::nullopt;
}

void Scene::paint_ruler(QPainter& painter) const {
  const int height = metrics.ruler_height;
  painter.fillRect(0, height - 1, size.width(), 1, theme().border);
  const Snapshot& snapshot = *session.snapshot();
  const std::int64_t offset_ns =
      to_shared(snapshot, *session.process(), axis.view).begin_ns - axis.view.begin_ns;
  const Ruler ruler = ruler_for(axis, snapshot.time.begin_ns - offset_ns);
  const QString base = ruler.base.isEmpty() ? QStringLiteral("Time") : ruler.base;
  const int base_width = painter.fontMetrics().horizontalAdvance(base);
  const int base_left = base_width + kTitleLeftPx < metrics.gutter_width ? kTitleLeftPx : 5;
  painter.setPen(ruler.base.isEmpty() ? theme().muted_text : theme().text);
  painter.drawText(QRect(base_left, 0, size.width(), height - 1), Qt::AlignVCenter, base);
  double free_x = base_left + base_width + 4;
  painter.setPen(theme().muted_text);
  for (const RulerTick& tick : ruler.ticks) {
    const double x = std::floor(axis.x_of(tick.time_ns));
    painter.fillRect(QRectF(x, metrics.rows_top(), 1, size.height()), theme().grid);
    const QRectF label(x + 4, 0, painter.fontMetrics().horizontalAdvance(tick.label) + 1, height - 1);
    const bool has_room =
        x >= free_x && label.right() <= size.width() && !label.intersects(range_badge_area(painter));
    const int mark_top = has_room ? 5 : height - 4;
    painter.fillRect(QRectF(x, mark_top, 1, height - mark_top), theme().border);
    if (!has_room) continue;
    painter.drawText(label, Qt::AlignVCenter, tick.label);
    free_x = label.right() + 4;
  }
}

void Scene::paint_title(QPainter& painter, const Row& row, int top) const {
  const bool is_header = row.kind == RowKind::Header;
  const bool is_process = is_header && !row.group->thread && !row.group->gpu;
  const QRect area(0, top, is_header ? size.width() : metrics.gutter_width, row.height);
  if (is_header)
    painter.fillRect(area, is_process ? blend(theme().window, theme().border, 0.6F) : theme().window);
  if (row.group) {
    const QPointF direction = row.folded ? QPointF(4.5, 0) : QPointF(0, 4.5);
    paint_arrow_head(painter, QPointF(9, QRectF(area).center().y()) + (direction / 2), direction,
                     theme().muted_text);
  }
  painter.setPen(is_header || row.kind == RowKind::Memory ? theme().text : theme().muted_text);
  painter.drawText(area.adjusted(kTitleLeftPx, 0, 0, 0), Qt::AlignVCenter,
                   painter.fontMetrics().elidedText(row.title, Qt::ElideRight, area.width() - kTitleLeftPx));
}

void Scene::paint_memory(QPainter& painter, const Row& row) const {
  const int top = top_of(row);
  painter.fillRect(0, top, size.width(), row.height, theme().background);
  painter.fillRect(0, top, size.width(), metrics.lane_height + 1, theme().window);
  if (row.pinned) painter.fillRect(0, top, size.width(), 1, theme().border);
  Row heading = row;
  heading.height = metrics.lane_height + 1;
  paint_title(painter, heading, top);
  MemoryTrack(*this, row).paint(painter);
}

void Scene::paint_process(QPainter& painter, const Process& process) const {
  const QRect area = rows_area();
  std::vector<const Row*> visible;
  for (const Row& row : rows.all()) {
    const int top = top_of(row);
    if (row.process == &process && top + row.height > area.top() && top <= area.bottom())
      visible.push_back(&row);
  }
  const bool is_last = rows.all().empty() || &process == rows.all().back().process;
  if (visible.empty() && !rows.all().empty()) return;
  const int top = visible.empty() ? area.top() : std::max(area.top(), top_of(*visible.front()));
  const int bottom =
      is_last ? rows_bottom() : std::min(rows_bottom(), top_of(*visible.back()) + visible.back()->height);

  const TimeAxis own_axis = axis_of(process);
  painter.setClipRect(lanes_area());
  paint_coverage(painter, own_axis, process, top, bottom - top);
  LanePainter lanes(painter, own_axis, process, session.search_text());
  for (const Row* row : visible) {
    if (row->lane) {
      lanes.paint_overview(row->key, top_of(*row), row->height - 1);
      lanes.paint(*row->lane, annotations.hits(process.stream, row->key), top_of(*row), row->height - 1);
    }
    if (row->kind == RowKind::Phases)
      paint_phase_band(painter, own_axis, process.history, top_of(*row), row->height - 1);
  }
  for (const Row* row : visible) {
    if (row->lane) paint_open_span(painter, own_axis, process, row->key, top_of(*row), row->height - 1);
    if (row->kind != RowKind::Phases) continue;
    paint_open_phase(painter, own_axis, process, top_of(*row), row->height - 1);
    paint_compilations(painter, own_axis, process.history, top_of(*row), row->height - 1);
  }
  painter.setClipRect(area);
  for (const Row* row : visible) {
    if (row->kind == RowKind::Memory) {
      paint_memory(painter, *row);
    } else if (!row->title.isEmpty()) {
      paint_title(painter, *row, top_of(*row));
    }
  }
  paint_stream_coverage(painter, *this, process);
  const auto first_lane = std::ranges::find_if(visible, &Row::lane);
  if (visible.empty() || first_lane != visible.end()) {
    const int lanes_top = visible.empty() ? top : std::max(top, top_of(**first_lane));
    paint_coverage_labels(painter, own_axis, process, lanes_top, bottom - lanes_top);
  }
  painter.setClipping(false);
}

void Scene::paint(QPainter& painter) const {
  paint_ruler(painter);
  const History& history = session.process()->history;
  const int height = metrics.lane_height;
  paint_title(painter, {.kind = RowKind::Phases, .height = height, .title = QStringLiteral("Steps")},
              metrics.steps_top());
  paint_title(painter, {.kind = RowKind::Phases, .height = height, .title = QStringLiteral("Phases")},
              metrics.phases_top());
  paint_step_band(painter, axis, history, session.selection().step, metrics.steps_top(), height - 1);
  paint_phase_band(painter, axis, history, metrics.phases_top(), height - 1);
  paint_open_phase(painter, axis, *session.process(), metrics.phases_top(), height - 1);
  paint_compilations(painter, axis, history, metrics.phases_top(), height - 1);
  if (session.process()->info.trace && history.steps.empty()) {
    const Absence absence = absent_from_trace(TraceContent::Steps);
    const QRect band(metrics.gutter_width, metrics.steps_top(), size.width() - metrics.gutter_width, height);
    painter.setPen(theme().muted_text);
    painter.drawText(band, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(display_text(absence.reason + ". " + absence.remedy),
                                                      Qt::ElideRight, band.width()));
  }
  painter.fillRect(0, metrics.rows_top() - 1, size.width(), 1, theme().border);
  for (const auto& process : session.snapshot()->processes) paint_process(painter, *process);
  if (rows.pinned()) paint_memory(painter, *rows.pinned());
}

}  // namespace stepscope
