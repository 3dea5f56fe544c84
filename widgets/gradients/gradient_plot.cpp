#include "widgets/gradients/gradient_plot.h"

#include <QPainter>

#include <algorithm>
#include <cmath>
#include <utility>

#include "widgets/shared/painting.h"
#include "widgets/shared/series_line.h"

namespace stepscope {
namespace {

Extent total_point(const Step& step, std::size_t index) {
  const auto number = static_cast<std::int64_t>(index);
  return step.gradient_norm ? Extent::of_norm(number, *step.gradient_norm) : Extent::of_mark(number, 0);
}

void lay_out(GradientPlot& plot) {
  Extent all;
  for (const PlotLine& line : plot.lines) {
    for (const Extent& extent : line.extents) all.add(extent);
  }
  const Theme& colours = *plot.request.colours;
  const int height = plot.request.row_height_px;
  QRect rest = plot.request.area;
  if (all.has(SeriesMarks::kNonFinite)) {
    plot.rows.push_back({SeriesMarks::kNonFinite, QStringLiteral("NaN/Inf"), colours.non_finite,
                         QRect(rest.left(), rest.top(), rest.width(), height)});
    rest.adjust(0, height, 0, 0);
  }
  for (MarkRow row : {MarkRow{SeriesMarks::kUnreadable, QStringLiteral("unreadable"), colours.muted_text},
                      MarkRow{SeriesMarks::kNone, QStringLiteral("None"), colours.muted_text},
                      MarkRow{SeriesMarks::kZero, QStringLiteral("zero"), colours.warning}}) {
    if (!all.has(row.mark)) continue;
    rest.adjust(0, 0, 0, -height);
    row.area = QRect(rest.left(), rest.bottom() + 1, rest.width(), height);
    plot.rows.push_back(row);
  }
  if (all.has_value()) plot.scale = LogScale(all.minimum, all.maximum, rest.top() + 2, rest.bottom() - 2);
}

// Marks of parameters outside the selection are paler.
void paint_row(QPainter& painter, const GradientPlot& plot, const MarkRow& row) {
  const PlotRequest& request = plot.request;
  std::vector<float> strengths(plot.buckets.count);
  for (const PlotLine& line : plot.lines) {
    const float strength =
        request.emphasised.empty() || request.emphasised.contains(line.parameter) ? 1 : 0.4F;
    for (std::size_t bucket = 0; bucket < strengths.size(); ++bucket) {
      if (line.extents[bucket].has(row.mark)) strengths[bucket] = std::max(strengths[bucket], strength);
    }
  }
  painter.fillRect(row.area.adjusted(0, 1, 0, -1), with_alpha(row.colour, 0.08F));
  const double pitch = request.axis.step_width_px();
  const double width = pitch >= 6 ? pitch - 2 : std::max(3.0, pitch);
  const double height = row.mark == SeriesMarks::kNone ? 2 : row.area.height() - 6;
  for (std::int64_t bucket = 0; bucket < plot.buckets.count; ++bucket) {
    if (strengths[bucket] == 0) continue;
    const QColor colour = blend(request.colours->background, row.colour, strengths[bucket]);
    const QRectF area(request.axis.centre_of(plot.buckets, bucket) - (width / 2),
                      QRectF(row.area).center().y() - (height / 2), width, height);
    painter.fillRect(
        snapped(painter, area),
        QBrush(colour, row.mark == SeriesMarks::kUnreadable ? Qt::Dense4Pattern : Qt::SolidPattern));
  }
}

LineStyle style_of(const PlotRequest& request, ParameterId parameter) {
  if (parameter == ParameterId::None) return {request.colours->text, 1.5};
  const auto emphasis = request.emphasised.find(parameter);
  if (emphasis != request.emphasised.end()) return {with_alpha(emphasis->second, 0.85F), 1.4};
  // Qt has a fast path for lines of one device pixel.
  const QColor faint = blend(request.colours->background, request.colours->muted_text,
                             request.emphasised.empty() ? 0.7F : 0.4F);
  // The more lines, the fainter each, so that their density shows.
  const auto count = static_cast<double>(request.process->history.gradients.size());
  const double alpha = std::clamp(2.4 / std::sqrt(count), 0.3, 0.9) * std::sqrt(request.pixel_ratio);
  return {with_alpha(faint, static_cast<float>(std::min(1.0, alpha))), 1 / request.pixel_ratio, false};
}

void paint_image(GradientPlot& plot, std::stop_token stop) {
  const PlotRequest& request = plot.request;
  plot.image = QImage(request.area.size() * request.pixel_ratio, QImage::Format_ARGB32_Premultiplied);
  if (plot.image.isNull()) return;
  plot.image.setDevicePixelRatio(request.pixel_ratio);
  plot.image.fill(Qt::transparent);
  QPainter painter(&plot.image);
  painter.translate(-request.area.topLeft());
  for (const MarkRow& row : plot.rows) paint_row(painter, plot, row);
  if (!plot.scale) return;
  const auto y_of = [&](double norm) { return plot.scale->y_of(norm); };
  for (const PlotLine& line : plot.lines) {
    if (stop.stop_requested()) return;
    paint_series_line(painter, request.axis, plot.buckets, line.extents, y_of,
                      style_of(request, line.parameter));
  }
}

}  // namespace

GradientPlot GradientPlotter::plot(const PlotRequest& request, std::stop_token stop) {
  if (std::exchange(stream_, request.process->stream) != request.process->stream) norms_.clear();
  const History& history = request.process->history;
  GradientPlot plot{.request = request, .buckets = request.axis.buckets()};
  for (const auto& [parameter, samples] : history.gradients) {
    if (stop.stop_requested()) return plot;
    if (parameter == ParameterId::None) continue;
    Series& norms = norms_[parameter];
    norms.update(samples);
    plot.lines.push_back({parameter, norms.reduce(plot.buckets)});
  }
  std::ranges::stable_partition(
      plot.lines, [&](const PlotLine& line) { return !request.emphasised.contains(line.parameter); });
  total_.update(history.steps, total_point);
  plot.lines.push_back({ParameterId::None, total_.reduce(plot.buckets)});
  lay_out(plot);
  paint_image(plot, stop);
  return plot;
}

}  // namespace stepscope
