#include "widgets/shared/series_line.h"

#include <QPainter>

#include <algorithm>
#include <vector>

#include "widgets/shared/painting.h"

namespace stepscope {
namespace {

constexpr double kDotPitchPx = 12;

struct Column {
  double x = 0;
  double top = 0;
  double bottom = 0;
};

QLineF shortest_link(const Column& from, const Column& to) {
  const double leave = std::clamp((to.top + to.bottom) / 2, from.top, from.bottom);
  return {from.x, leave, to.x, std::clamp(leave, to.top, to.bottom)};
}

}  // namespace

void paint_series_line(QPainter& painter, const StepAxis& axis, const StepBuckets& buckets,
                       std::span<const Extent> extents, const std::function<double(double)>& y_of,
                       const LineStyle& style) {
  const double pitch = axis.step_width_px() * static_cast<double>(buckets.width);
  const bool dense = buckets.width > 1;
  std::vector<QLineF> lines;
  std::vector<QPointF> dots;
  std::vector<Column> run;
  const auto finish_run = [&] {
    if (run.size() == 1) dots.emplace_back(run.front().x, run.front().top);
    run.clear();
  };

  for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
    const Extent& extent = extents[bucket];
    if (!extent.has_value()) {
      if (extent.marks != 0) finish_run();
      continue;
    }
    const Column column{axis.centre_of(buckets, bucket), y_of(extent.maximum),
                        std::max(y_of(extent.maximum), y_of(extent.minimum))};
    // Columns that touch need no link, and filling is many times faster than stroking.
    const bool touches = dense && !run.empty() && column.x - run.back().x < 1.5 * pitch &&
                         column.top <= run.back().bottom + 1 && column.bottom + 1 >= run.back().top;
    if (!run.empty() && !touches) lines.push_back(shortest_link(run.back(), column));
    if (dense) {
      const QRectF area(column.x - (pitch / 2), column.top - (style.width_px / 2), pitch,
                        column.bottom - column.top + std::max(1.0, style.width_px));
      painter.fillRect(snapped(painter, area), style.colour);
    } else if (column.top < column.bottom) {
      lines.emplace_back(column.x, column.top, column.x, column.bottom);
    }
    if (style.dots && pitch >= kDotPitchPx) dots.emplace_back(column.x, column.top);
    run.push_back(column);
  }
  finish_run();

  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(style.colour, style.width_px, Qt::SolidLine, Qt::RoundCap));
  painter.drawLines(lines.data(), static_cast<int>(lines.size()));
  painter.setPen(QPen(style.colour, style.width_px + 2.2, Qt::SolidLine, Qt::RoundCap));
  painter.drawPoints(dots.data(), static_cast<int>(dots.size()));
  painter.restore();
}

}  // namespace stepscope
