#include "widgets/timeline/launch_arrows.h"

#include <QPainter>
#include <QPainterPath>

#include <algorithm>

#include "model/analysis/gpu/device_work.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kLeastPxForAnArrow = 14;
constexpr double kMostInsetPx = 4;

// Streams lie above the threads, so an arrow leaves a span's top and meets the work from below.
void paint_arrow(QPainter& painter, const QRectF& launcher, const QRectF& work, const QPen& pen,
                 double head_px) {
  const auto start_of = [](const QRectF& area) {
    return area.left() + std::min(kMostInsetPx, area.width() / 2);
  };
  const QPointF from(start_of(launcher), launcher.top());
  const QPointF to(start_of(work), work.bottom());
  const QPointF bend(0, std::min(40.0, (from.y() - to.y()) / 2));
  QPainterPath path(from);
  path.cubicTo(from - bend, to + bend, to + QPointF(0, head_px - 1));
  painter.strokePath(path, pen);
  paint_arrow_head(painter, to, {0, -head_px}, pen.color());
}

// Empty if there is more than the limit.
std::vector<SpanView> launched_in_view(const Scene& scene, const Process& process, std::size_t limit) {
  std::vector<SpanView> found;
  std::size_t seen = 0;
  const TimeRange view = scene.axis_of(process).view;
  for (const Row& row : scene.rows.all()) {
    if (row.process != &process || row.lane == nullptr || row.key.track != Track::Device) continue;
    row.lane->for_each(view, [&](const SpanView& work) {
      if (work.launch != nullptr && work.launch->call && view.contains(launch_time_ns(work)))
        found.push_back(work);
      return ++seen <= limit;
    });
    if (seen > limit) return {};
  }
  return found;
}

void begin_arrows(QPainter& painter, const Scene& scene) {
  painter.save();
  painter.setClipRect(scene.lanes_area());
  painter.setRenderHint(QPainter::Antialiasing);
}

}  // namespace

void paint_launch_arrows(QPainter& painter, const Scene& scene) {
  const auto limit = static_cast<std::size_t>(scene.axis.width_px / kLeastPxForAnArrow);
  const QPen pen(with_alpha(theme().text, 0.27F), 1);
  begin_arrows(painter, scene);
  for (const auto& process : scene.session.snapshot()->processes) {
    if (std::ranges::count(scene.session.processes_in_view(), process->stream) == 0) continue;
    for (const SpanView& work : launched_in_view(scene, *process, limit)) {
      const auto call = process->find_span(work.launch->call);
      if (!call) continue;
      paint_arrow(painter, scene.area_of(process->stream, call->span),
                  scene.area_of(process->stream, work.span), pen, 4);
    }
  }
  painter.restore();
}

void paint_selected_launches(QPainter& painter, const Scene& scene) {
  const StreamId stream = scene.session.selection().process;
  begin_arrows(painter, scene);
  for (const auto& [launcher, work] : scene.annotations.launches()) {
    if (!scene.axis.view.touches(hull({launcher.begin_ns, launcher.end_ns}, {work.begin_ns, work.end_ns})))
      continue;
    // An end outside the view goes beyond its edge, so that it seems to point at no other span.
    const auto area_of = [&](const Span& span) {
      const int side =
          span.end_ns < scene.axis.view.begin_ns ? -1 : (span.begin_ns > scene.axis.view.end_ns ? 1 : 0);
      return scene.area_of(stream, span).translated(side * scene.axis.width_px / 4, 0);
    };
    paint_arrow(painter, area_of(launcher), area_of(work), QPen(theme().selection, 1.5), 6);
    painter.setPen(QPen(theme().selection, 1.2));
    painter.setBrush(Qt::NoBrush);
    for (const Span* span : {&launcher, &work}) painter.drawRect(snapped(painter, area_of(*span)));
  }
  painter.restore();
}

}  // namespace stepscope
