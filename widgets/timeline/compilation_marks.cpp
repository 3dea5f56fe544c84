#include "widgets/timeline/compilation_marks.h"

#include <QPainter>

#include "model/analysis/compilations.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/bands.h"

namespace stepscope {

void paint_compilations(QPainter& painter, const TimeAxis& axis, const History& history, int top,
                        int height) {
  painter.setPen(theme().text);
  for (const Compilation& each : compilations_in(history, axis.view)) {
    const QRectF area = axis.area_of(each.time, top, height);
    const QColor colour = each.earlier > 0 ? theme().warning : theme().muted_text;
    painter.fillRect(area, blend(colour, theme().background, 0.6F));
    painter.fillRect(QRectF(area.left(), area.bottom() - 2, area.width(), 2), colour);
    const QString title = display_text(each.title());
    paint_fitting_text(painter, area,
                       {title + QStringLiteral("  ·  ") + duration_label(each.time.duration_ns()), title,
                        display_text(each.verb())});
  }
}

QString compilation_tooltip(const TimeAxis& axis, const Process& process, int x) {
  const auto found = compilations_in(process.history, {axis.time_at(x), axis.time_at(x + 1) + 1});
  if (found.empty()) return {};
  const Compilation& first = found.front();
  return TooltipTable(display_text(first.title()))
      .row(QStringLiteral("duration"), duration_label(first.time.duration_ns()))
      .row(QStringLiteral("source"), process.catalog.text(first.source))
      .row(QStringLiteral("note"),
           std::string_view(first.earlier > 0 ? "TORCH_LOGS=recompiles makes torch say why" : ""))
      .html();
}

}  // namespace stepscope
