#include "widgets/timeline/stream_coverage.h"

#include <QPainter>

#include "model/analysis/gpu/recorded_time.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

struct Doubt {
  TimeRange time;
  QString label;
  QString explanation;
  QBrush brush;
};

std::vector<Doubt> doubts_about(const Session& session, const Process& process) {
  if (const Observation* end = end_of_gpu_recording(process)) {
    return {{{end->time_ns, std::max(end->time_ns, process.time.end_ns)},
             QStringLiteral("GPU events were not recorded"),
             display_text(end->text),
             QBrush(theme().hatching, Qt::BDiagPattern)}};
  }
  const QString text = session.live() ? QStringLiteral("Provisional: GPU records may still come")
                                      : QStringLiteral("The run had not ended: GPU records may be missing");
  std::vector<Doubt> doubts;
  for (const TimeRange part : provisional_time(process))
    doubts.push_back({part, text, text, QBrush(with_alpha(theme().selection, 0.35F), Qt::Dense6Pattern)});
  return doubts;
}

}  // namespace

void paint_stream_coverage(QPainter& painter, const Scene& scene, const Process& process) {
  const QRect streams = scene.streams_area(process);
  if (streams.isEmpty()) return;
  const TimeAxis axis = scene.axis_of(process);
  for (const Doubt& doubt : doubts_about(scene.session, process)) {
    if (!doubt.time.touches(axis.view)) continue;
    const QRectF area = axis.area_of(doubt.time, streams.top(), streams.height());
    painter.fillRect(area, doubt.brush);
    const QRectF room = area.adjusted(0, 1, -12, 0);
    if (painter.fontMetrics().horizontalAdvance(doubt.label) + 12 > room.width()) continue;
    paint_badge(painter, badge_area(painter, doubt.label, room.topRight(), room), doubt.label,
                blend(theme().background, theme().selection, 0.18F), theme().text);
  }
}

QString stream_coverage_text(const Scene& scene, const Process& process, QPoint point) {
  if (!scene.streams_area(process).contains(point)) return {};
  for (const Doubt& doubt : doubts_about(scene.session, process)) {
    if (doubt.time.contains(scene.axis_of(process).time_at(point.x()))) return doubt.explanation;
  }
  return {};
}

}  // namespace stepscope
