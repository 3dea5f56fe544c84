#include "widgets/shared/sparkline.h"

#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/shared/theme.h"

namespace stepscope {

void paint_sparkline(QPainter& painter, const QRectF& area, const Series& norms, std::int64_t step_count,
                     const QColor& colour) {
  if (step_count <= 0 || area.width() < 2) return;
  const auto columns = static_cast<std::int64_t>(area.width());
  const std::int64_t width = (step_count + columns - 1) / columns;
  const StepBuckets buckets{0, width, (step_count + width - 1) / width};
  const Extent whole = norms.extent(0, step_count);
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
  const double pitch = area.width() / static_cast<double>(buckets.count);
  double x = area.left() + (pitch / 2);
  for (const Extent& extent : norms.reduce(buckets)) {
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
