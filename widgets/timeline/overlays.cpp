#include "widgets/timeline/overlays.h"

#include <QPainter>
#include <QPainterPath>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "model/analysis/span_queries.h"
#include "model/store/clocks.h"
#include "model/store/open_work.h"
#include "widgets/shared/gpu_look.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/bands.h"
#include "widgets/timeline/compilation_marks.h"
#include "widgets/timeline/memory_track.h"
#include "widgets/timeline/ruler.h"
#include "widgets/timeline/stream_coverage.h"

namespace stepscope {
namespace {

constexpr std::size_t kMaxArrows = 24;

void outline(QPainter& painter, const Scene& scene, const SpanHit& hit, const QPen& pen) {
  const Span& span = hit.view.span;
  if (!scene.axis_of(*hit.process).view.touches({span.begin_ns, span.end_ns})) return;
  painter.save();
  painter.setClipRect(scene.lanes_area());
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(pen);
  painter.setBrush(Qt::NoBrush);
  painter.drawRoundedRect(snapped(painter, scene.area_of(hit.process->stream, span)).adjusted(-0.5, 0, 0, 0),
                          1.5, 1.5);
  painter.restore();
}

struct ArrowEnd {
  QPointF point;
  bool in_view = false;
};

// An arrow meets a span from below, and leaves the view level, so that it seems to point at no other span.
ArrowEnd arrow_end(const Scene& scene, StreamId stream, const Span& span) {
  const QRectF area = scene.area_of(stream, span);
  const QRectF bounds = scene.lanes_area();
  const bool in_view = scene.axis.view.touches({span.begin_ns, span.end_ns});
  const double y = in_view ? std::min(area.bottom(), bounds.bottom())
                           : std::min(area.bottom() + (2.5 * scene.metrics.lane_height),
                                      bounds.bottom() - scene.metrics.lane_height);
  return {{area.center().x(), std::max(bounds.top(), y)}, in_view};
}

void paint_arrow(QPainter& painter, const ArrowEnd& from, const ArrowEnd& to) {
  const double sag = std::clamp(std::abs(to.point.x() - from.point.x()) / 6, 14.0, 44.0);
  const auto control = [&](const ArrowEnd& own, const ArrowEnd& other) {
    return QPointF(std::lerp(own.point.x(), other.point.x(), own.in_view ? 0.12 : 0.9),
                   own.point.y() + (own.in_view ? sag : 0));
  };
  QPainterPath path(from.point);
  path.cubicTo(control(from, to), control(to, from), to.point);
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.strokePath(path, QPen(with_alpha(theme().background, 0.8F), 3.5));
  painter.strokePath(path, QPen(theme().selection, 1.5));
  painter.restore();
  const QPointF heading = to.point - control(to, from);
  const double length = std::hypot(heading.x(), heading.y());
  if (length > 0) paint_arrow_head(painter, to.point, heading * 7 / length, theme().selection);
}

void add_launch_rows(const Process& process, const SpanView& view, TooltipTable& table) {
  if (track_of(view.span.kind) == Track::Device)
    table.row(QStringLiteral("class"), class_name(classify_work(process.catalog.text(view.span.name))));
  if (view.launch->bytes > 0) table.row(QStringLiteral("size"), bytes_label(view.launch->bytes));
  if (const auto op = process.find_span(view.launch->op))
    table.row(QStringLiteral("operator"), process.span_name(op->span));
  if (const auto delay_ns = launch_delay_ns(view))
    table.row(QStringLiteral("launch delay"), duration_label(*delay_ns));
}

QString span_tooltip(const Scene& scene, const SpanHit& hit) {
  const Span& span = hit.view.span;
  const Catalog& catalog = hit.process->catalog;
  const Snapshot& snapshot = *scene.session.snapshot();
  TooltipTable table(display_text(hit.process->span_name(span)));
  if (const ModuleDefinition* module = catalog.module(span.module)) {
    const bool is_inside = track_of(span.kind) != Track::Modules;
    const char* pass = span.kind == SpanKind::ModuleForward ? ", forward" : ", backward";
    table.row(QStringLiteral("module"),
              is_inside ? catalog.module_label(span.module) + " (" + module->class_name + ")"
                        : module->class_name + pass);
  }
  if (span.parameter != ParameterId::None)
    table.row(QStringLiteral("parameter"), catalog.parameter_path(span.parameter));
  if (hit.view.launch != nullptr) add_launch_rows(*hit.process, hit.view, table);
  if (span.kind == SpanKind::Other) table.row(QStringLiteral("category"), catalog.text(span.schema));
  const bool is_work = track_of(span.kind) == Track::Device;
  table
      .row(is_work ? QStringLiteral("GPU time") : QStringLiteral("duration"),
           duration_label(span.duration_ns()))
      .row(QStringLiteral("self"), is_work ? QString() : duration_label(span.self_ns))
      .row(QStringLiteral("start"),
           exact_time_text(to_shared(snapshot, *hit.process, span.begin_ns) - snapshot.time.begin_ns))
      .row(span.kind == SpanKind::BackwardNode ? QStringLiteral("grad_outputs") : QStringLiteral("inputs"),
           tensor_list_text(catalog, hit.view.inputs))
      .row(QStringLiteral("outputs"), tensor_list_text(catalog, hit.view.outputs));
  if (const auto forward = hit.process->find_span(span.forward))
    table.row(QStringLiteral("backward of"), hit.process->span_name(forward->span));
  table.row(QStringLiteral("source"), catalog.text(span.source));
  for (const auto& [flag, note] :
       {std::pair(SpanFlags::kNonFiniteOutput, "an output holds NaN or Inf"),
        std::pair(SpanFlags::kThrew, "it raised an exception"),
        std::pair(SpanFlags::kUnfinished, is_open(*hit.process, span)
                                              ? "still open; these times are so far"
                                              : "still running when recording stopped")}) {
    if ((span.flags & flag) != 0) table.row(QStringLiteral("note"), std::string_view(note));
  }
  return table.html();
}

const Process* process_of_phases_at(const Scene& scene, QPoint point) {
  if (point.x() < scene.metrics.gutter_width) return nullptr;
  if (point.y() >= scene.metrics.phases_top() && point.y() < scene.metrics.rows_top())
    return scene.session.process().get();
  const Row* row = scene.row_at(point);
  return row != nullptr && row->kind == RowKind::Phases ? row->process : nullptr;
}

}  // namespace

void paint_hovered_span(QPainter& painter, const Scene& scene, const SpanHit& hit) {
  outline(painter, scene, hit, QPen(theme().text, 1));
}

void paint_selected_span(QPainter& painter, const Scene& scene) {
  const auto selected = scene.selected_span();
  if (!selected) return;
  const Span& span = selected->view.span;
  const Process& process = *selected->process;
  const TimeRange view = scene.axis.view;
  const std::vector<Span>& linked = scene.annotations.linked_spans();
  painter.setClipRect(scene.lanes_area());
  for (const Span& other : linked | std::views::take(kMaxArrows)) {
    if (!view.touches(hull({span.begin_ns, span.end_ns}, {other.begin_ns, other.end_ns}))) continue;
    const ArrowEnd here = arrow_end(scene, process.stream, span);
    const ArrowEnd there = arrow_end(scene, process.stream, other);
    outline(painter, scene, {&process, {other}}, QPen(theme().selection, 1.2));
    paint_arrow(painter, span.forward ? there : here, span.forward ? here : there);
  }
  outline(painter, scene, *selected, QPen(theme().selection, 2));
  if (!linked.empty() && view.touches({span.begin_ns, span.end_ns}) &&
      !view.touches({linked.front().begin_ns, linked.front().end_ns})) {
    const QString text =
        QStringLiteral("%1  ·  J jumps there").arg(display_text(process.span_name(linked.front())));
    const QPointF edge = arrow_end(scene, process.stream, linked.front()).point;
    paint_badge(painter, badge_area(painter, text, edge, scene.lanes_area().adjusted(18, 3, -18, -3)), text,
                theme().selection, theme().background);
  }
  painter.setClipping(false);
}

void paint_selected_range(QPainter& painter, const Scene& scene) {
  const QRectF badge = scene.range_badge_area(painter);
  if (badge.isNull()) return;
  const TimeRange range = *scene.range;
  const QRectF area = scene.axis.area_of(range, 0, scene.size.height());
  painter.fillRect(area, with_alpha(theme().selection, 0.12F));
  for (const std::int64_t edge_ns : {range.begin_ns, range.end_ns}) {
    if (!scene.axis.view.contains(edge_ns)) continue;
    painter.fillRect(QRectF(std::floor(scene.axis.x_of(edge_ns)), 0, 1, area.height()), theme().selection);
  }
  paint_badge(painter, badge, duration_label(range.duration_ns()), theme().selection, theme().background);
}

void paint_selected_moment(QPainter& painter, const Scene& scene) {
  const auto moment_ns = scene.session.selection().moment_ns;
  if (!moment_ns || !scene.axis.view.contains(*moment_ns)) return;
  const double x = std::floor(scene.axis.x_of(*moment_ns));
  const int top = scene.metrics.ruler_height;
  painter.fillRect(QRectF(x, top, 1, scene.rows_bottom() - top), theme().selection);
  const int chart_top = scene.rows_bottom() + scene.metrics.lane_height + 1;  // Under the pinned legend.
  painter.fillRect(QRectF(x, chart_top, 1, scene.size.height()), theme().selection);
  paint_arrow_head(painter, QPointF(x + 0.5, top + 1), {0, 6}, theme().selection);
}

void paint_notice(QPainter& painter, const Scene& scene, const QString& text) {
  const QRectF bounds = scene.lanes_area().adjusted(4, 4, -14, -5);
  paint_badge(painter, badge_area(painter, text, bounds.bottomRight(), bounds), text,
              blend(theme().background, theme().selection, 0.18F), theme().text);
}

QString scene_tooltip(const Scene& scene, QPoint point) {
  if (const auto hit = scene.span_at(point)) return span_tooltip(scene, *hit);
  if (const auto track = MemoryTrack::at(scene, point)) return track->tooltip(point);
  if (const Process* process = process_of_phases_at(scene, point)) {
    if (QString text = compilation_tooltip(scene.axis_of(*process), *process, point.x()); !text.isEmpty())
      return text;
  }
  if (const auto step = scene.step_at(point))
    return step_tooltip(scene.session.process()->history, *step).html();
  const Row* row = scene.row_at(point);
  if (!row || !row->lane || !scene.lanes_area().contains(point)) return {};
  if (const QString text = stream_coverage_text(scene, *row->process, point); !text.isEmpty())
    return tooltip_text(text);
  const TimeAxis axis = scene.axis_of(*row->process);
  const auto parts = row->process->coverage({axis.time_at(point.x()), axis.time_at(point.x() + 1) + 1});
  return parts.empty() ? QString() : tooltip_text(coverage_text(parts.front().availability));
}

}  // namespace stepscope
