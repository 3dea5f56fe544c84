#include "widgets/timeline/open_marks.h"

#include <QPainter>

#include <algorithm>

#include "model/analysis/open_items.h"
#include "model/store/open_work.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kStripedPx = 60;  // Only the end, so that the name stays legible.
constexpr double kArrowPx = 7;

void paint_open_end(QPainter& painter, const TimeAxis& axis, TimeRange time, int top, int height) {
  if (!time.touches(axis.view)) return;
  QRectF area = axis.area_of(time, top, height);
  area.setLeft(std::max(area.left(), area.right() - kStripedPx));
  painter.fillRect(area, QBrush(with_alpha(theme().text, 0.4F), Qt::FDiagPattern));
  const double tip_x = std::min(area.right() + kArrowPx + 1, axis.right_px() - 1);
  paint_arrow_head(painter, {tip_x, area.center().y()}, {kArrowPx, 0}, theme().warning);
}

}  // namespace

std::map<LaneKey, Lane> lanes_with_open_spans(const Process& process) {
  std::map<LaneKey, Lane> lanes = process.lanes;
  for (const SpanView& view : process.open->spans())
    lanes[{view.span.thread, track_of(view.span.kind), view.span.depth}].insert({view});
  return lanes;
}

void paint_open_span(QPainter& painter, const TimeAxis& axis, const Process& process, const LaneKey& lane,
                     int top, int height) {
  if (!process.open || !process.open->lanes.contains(lane)) return;
  process.open->lanes.at(lane).for_each(kAllTime, [&](const SpanView& view) {
    paint_open_end(painter, axis, {view.span.begin_ns, view.span.end_ns}, top, height);
    return true;
  });
}

// The band has the innermost phase up to the last mark, so this draws it from there. A collective goes over
// it, since in a light step it has no span.
void paint_open_phase(QPainter& painter, const TimeAxis& axis, const Process& process, int top, int height) {
  const auto paint = [&](TimeRange time, const QColor& colour, const QString& name) {
    const std::int64_t open_ns = time.duration_ns();
    if (const auto& closed = process.history.phases; !closed.empty())
      time.begin_ns = std::clamp(closed.back().time.end_ns, time.begin_ns, time.end_ns);
    if (!time.touches(axis.view)) return;
    const QRectF area = axis.area_of(time, top, height);
    painter.fillRect(area, colour);
    paint_open_end(painter, axis, time, top, height);
    const QString text = QStringLiteral("%1  open for %2").arg(name, duration_label(open_ns));
    painter.setPen(theme().text);
    if (painter.fontMetrics().horizontalAdvance(text) + 6 <= area.width())
      painter.drawText(area, Qt::AlignCenter, text);
  };
  if (process.open && !process.open->phases.empty()) {
    const OpenPhase& open = process.open->phases.back();
    paint(open.time, blend(theme().phase(open.phase), theme().background, 0.15F), phase_name(open.phase));
  }
  const std::optional<OpenItem> hang = process.distributed ? likely_hang(process) : std::nullopt;
  if (hang && hang->kind == OpenKind::Collective)
    paint(hang->time, blend(theme().warning, theme().background, 0.7F), display_text(hang->name));
}

QString hang_notice(const Process& process, bool is_live) {
  const std::optional<OpenItem> hang = likely_hang(process);
  if (!hang) return {};
  return (is_live ? QStringLiteral("Still in %1 after %2.")
                  : QStringLiteral("When the capture ends, it had been in %1 for %2."))
      .arg(display_text(open_item_text(*hang)), duration_label(hang->time.duration_ns()));
}

}  // namespace stepscope
