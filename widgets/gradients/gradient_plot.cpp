#include "widgets/gradients/gradient_plot.h"

#include <QPainter>

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/analysis/gradients/parameter_rows.h"
#include "model/format/digest.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/series_line.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostLines = 200;  // More would be a grey band, and slow to draw.

static_assert(Tally::bit(Condition::NonFinite) == SeriesMarks::kNonFinite);

// What is no value only breaks the line: the parameters' own marks say what it was.
template <std::optional<double> Step::* kNorm>
Extent step_point(const Step& step) {
  const std::int64_t number = step.number;
  const std::optional<double>& norm = step.*kNorm;
  if (!norm) return Extent::of_mark(number, 0);
  return *norm > 0 && std::isfinite(*norm) ? Extent::of_value(number, *norm)
                                           : Extent::of_mark(number, Tally::bit(Condition::Empty));
}

template <ValueDigest Digest::* kNorms>
Extent bucket_point(const CompactedSteps& bucket) {
  const ValueDigest& norms = (*bucket.digest).*kNorms;
  if (!(norms.maximum > 0))
    return Extent::of_mark(bucket.first_step, norms.empty() ? 0 : Tally::bit(Condition::Empty));
  Extent extent = Extent::of_value(norms.maximum_step, norms.maximum);
  if (norms.minimum > 0) extent.add(Extent::of_value(norms.minimum_step, norms.minimum));
  return extent;
}

// The steps of the extremes are looked up when they are asked for.
std::vector<Extent> extents_of(std::vector<Tally> cells, bool unused) {
  std::vector<Extent> extents;
  extents.reserve(cells.size());
  for (Tally& cell : cells) {
    if (unused) cell.call_none_unused();
    extents.push_back({.minimum = cell.minimum,
                       .maximum = cell.maximum,
                       .non_finite_step = cell.first_non_finite_step,
                       .marks = cell.conditions});
  }
  return extents;
}

// In the order of drawing, so the emphasised come last.
std::vector<ParameterRecord> choose_lines(std::vector<ParameterRecord> records, const PlotRequest& request) {
  if (records.size() > kMostLines) sort_worst_first(records, Metric::Norm);
  std::ranges::stable_partition(
      records, [&](const ParameterRecord& record) { return request.emphasised.contains(record.entry->id); });
  records.resize(std::min(records.size(), kMostLines));
  std::ranges::reverse(records);
  return records;
}

void lay_out(GradientPlot& plot) {
  Extent all;
  std::uint8_t marks = 0;
  for (const PlotLine& line : plot.lines) {
    for (const Extent& extent : line.extents) all.add(extent);
    if (line.parameter != ParameterId::None) marks = all.marks;
  }
  for (const Extent& extent : plot.before_clipping) all.add(extent);
  const Canvas& canvas = plot.request.canvas;
  const int height = canvas.text_height_px - 1;
  QRect rest = canvas.area;
  for (const Condition condition : {Condition::NonFinite, Condition::Overflow, Condition::Unreadable,
                                    Condition::Frozen, Condition::Unused, Condition::None, Condition::Zero}) {
    if ((marks & Tally::bit(condition)) == 0) continue;
    const bool on_top = condition <= Condition::Overflow;
    plot.rows.push_back(
        {condition, look_of(condition, *canvas.colours),
         QRect(rest.left(), on_top ? rest.top() : rest.bottom() + 1 - height, rest.width(), height)});
    rest.adjust(0, on_top ? height : 0, 0, on_top ? 0 : -height);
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
      if (line.extents[bucket].has(row.mark())) strengths[bucket] = std::max(strengths[bucket], strength);
    }
  }
  painter.fillRect(row.area.adjusted(0, 1, 0, -1), with_alpha(request.canvas.colours->muted_text, 0.08F));
  const double pitch = request.axis.step_width_px() * static_cast<double>(plot.buckets.width);
  const double width = pitch >= 6 ? pitch - 2 : std::max(3.0, pitch);
  for (std::int64_t bucket = 0; bucket < plot.buckets.count; ++bucket) {
    if (strengths[bucket] == 0) continue;
    const QRectF area(request.axis.centre_of(plot.buckets, bucket) - (width / 2), row.area.top() + 2, width,
                      row.area.height() - 4);
    painter.setOpacity(strengths[bucket]);
    row.look.paint(painter, snapped(painter, area));
  }
  painter.setOpacity(1);
}

LineStyle style_of(const GradientPlot& plot, ParameterId parameter) {
  const PlotRequest& request = plot.request;
  if (parameter == ParameterId::None) return {request.canvas.colours->text, 1.5};
  const auto emphasis = request.emphasised.find(parameter);
  if (emphasis != request.emphasised.end()) return {with_alpha(emphasis->second, 0.85F), 1.4};
  // Qt has a fast path for lines of one device pixel.
  const QColor faint = blend(request.canvas.colours->background, request.canvas.colours->muted_text,
                             request.emphasised.empty() ? 0.7F : 0.4F);
  // The more lines, the fainter each, so that their density shows.
  const auto count = static_cast<double>(plot.lines.size());
  const double alpha = std::clamp(2.4 / std::sqrt(count), 0.3, 0.9) * std::sqrt(request.canvas.pixel_ratio);
  return {with_alpha(faint, static_cast<float>(std::min(1.0, alpha))), 1 / request.canvas.pixel_ratio, false};
}

void paint_image(GradientPlot& plot, const std::stop_token& stop) {
  const PlotRequest& request = plot.request;
  plot.image = request.canvas.blank_image();
  QPainter painter(&plot.image);
  painter.translate(-request.canvas.area.topLeft());
  for (const MarkRow& row : plot.rows) paint_row(painter, plot, row);
  if (!plot.scale) return;
  const auto y_of = [&](double norm) { return plot.scale->y_of(norm); };
  for (const PlotLine& line : plot.lines) {
    if (stop.stop_requested()) return;
    paint_series_line(painter, request.axis, plot.buckets, line.extents, y_of,
                      style_of(plot, line.parameter));
  }
  if (plot.before_clipping.empty()) return;
  paint_series_line(painter, request.axis, plot.buckets, plot.before_clipping, y_of,
                    {clipped_look(*request.canvas.colours).ground, 1.5, false});
}

}  // namespace

std::optional<GradientPlot> GradientPlotter::plot(const PlotRequest& request, GradientIndex& index,
                                                  const std::stop_token& stop) {
  const Process& process = *request.canvas.process;
  const auto list = index.list(process, Metric::Norm, request.search, stop);
  if (!list) return std::nullopt;
  GradientPlot plot{
      .request = request, .buckets = cell_columns(request.axis), .matching = list->records.size()};
  const auto [first_step, width, count] = plot.buckets;
  for (const ParameterRecord& record : choose_lines(list->records, request)) {
    const StepTree* norms = index.tree(process, Metric::Norm, {record.entry->id}, stop);
    if (!norms) return std::nullopt;
    plot.lines.push_back({record.entry->id,
                          extents_of(norms->reduce(process.history, first_step, width, count), record.unused),
                          record.unused});
  }
  total_.update(process.history.steps, step_point<&Step::gradient_norm>,
                bucket_point<&Digest::gradient_norm>);
  plot.lines.push_back({ParameterId::None, total_.reduce(plot.buckets)});
  before_clipping_.update(process.history.steps, step_point<&Step::norm_before_clipping>,
                          bucket_point<&Digest::norm_before_clipping>);
  if (before_clipping_.extent(first_step, plot.buckets.end_step()).has_value())
    plot.before_clipping = before_clipping_.reduce(plot.buckets);
  lay_out(plot);
  paint_image(plot, stop);
  return plot;
}

}  // namespace stepscope
