#include "widgets/shared/sparkline.h"

#include <QPainter>

#include <cmath>
#include <vector>

#include "widgets/shared/theme.h"

namespace stepscope {

void paint_sparkline(QPainter& painter, const QRectF& area, std::span<const Extent> norms,
                     const QColor& colour) {
  if (norms.empty() || area.width() < 2) return;
  const auto pixels = static_cast<std::size_t>(area.width());
  const std::size_t per_column = (norms.size() + pixels - 1) / pixels;
  std::vector<Extent> columns((norms.size() + per_column - 1) / per_column);
  Extent whole;
  for (std::size_t at = 0; at < norms.size(); ++at) {
    columns[at / per_column].add(norms[at]);
    whole.add(norms[at]);
  }
  const double low = std::log(whole.minimum);
  const double range = std::log(whole.maximum) - low;
  const auto y_of = [&](double norm) {
    return area.bottom() - 1 - ((range > 0 ? (std::log(norm) - low) / range : 0.5) * (area.height() - 2));
  };

  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(colour, 1));
  QPolygonF line;
  const auto finish_line = [&] {
    if (line.size() == 2) painter.drawEllipse(line.front(), 0.5, 0.5);
    painter.drawPolyline(line);
    line.clear();
  };
  const double pitch = area.width() / static_cast<double>(columns.size());
  double x = area.left() + (pitch / 2);
  for (const Extent& extent : columns) {
    if (extent.has_value()) {
      line << QPointF(x, y_of(extent.maximum)) << QPointF(x, y_of(extent.minimum));
    } else {
      finish_line();
    }
    if (extent.has(SeriesMarks::kZero)) {
      painter.fillRect(QRectF(x - (pitch / 2), area.bottom() - 1, pitch, 1), theme().warning);
    }
    if (extent.has(SeriesMarks::kNonFinite)) {
      painter.fillRect(QRectF(x - 0.75, area.top(), 1.5, area.height()), theme().non_finite);
    }
    x += pitch;
  }
  finish_line();
  painter.restore();
}

}  // namespace stepscope
