#include "widgets/gradients/gradient_picking.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/analysis/units.h"
#include "widgets/shared/step_text.h"

namespace stepscope {
namespace {

constexpr double kReachXPx = 4;
constexpr double kReachYPx = 12;

std::vector<std::int64_t> buckets_near(const GradientPlot& plot, double x) {
  std::vector<std::int64_t> buckets;
  const StepAxis& axis = plot.request.axis;
  const auto under = axis.bucket_at(plot.buckets, x);
  for (std::int64_t bucket = 0; bucket < plot.buckets.count; ++bucket) {
    if (bucket == under || std::abs(axis.centre_of(plot.buckets, bucket) - x) <= kReachXPx)
      buckets.push_back(bucket);
  }
  return buckets;
}

ParameterId largest_gradient(const History& history, std::int64_t step) {
  ParameterId largest{};
  double largest_norm = -1;
  for (const auto& [parameter, samples] : history.gradients) {
    const GradientSample* sample = history.gradient_at(parameter, step);
    if (!sample || sample->state != GradientState::Measured || !(sample->statistics.norm() > largest_norm))
      continue;
    largest = parameter;
    largest_norm = sample->statistics.norm();
  }
  return largest;
}

std::int64_t first_marked_step(const GradientPlot& plot, ParameterId parameter, std::int64_t bucket,
                               std::uint8_t mark) {
  std::int64_t step = plot.buckets.begin_of(bucket);
  for (; step + 1 < plot.buckets.begin_of(bucket + 1); ++step) {
    const GradientSample* sample = plot.request.process->history.gradient_at(parameter, step);
    if (sample && Extent::of_gradient(*sample).has(mark)) break;
  }
  return step;
}

// Prefers the selection's parameters, and then the earliest, which for a NaN is the nearest to its cause.
std::optional<GradientPick> pick_mark(const GradientPlot& plot, const MarkRow& row, double x) {
  const std::vector<std::int64_t> buckets = buckets_near(plot, x);
  std::optional<GradientPick> best;
  std::pair<bool, std::int64_t> best_rank;
  int count = 0;
  for (std::size_t index = 0; index < plot.lines.size(); ++index) {
    const PlotLine& line = plot.lines[index];
    const auto bucket =
        std::ranges::find_if(buckets, [&](std::int64_t each) { return line.extents[each].has(row.mark); });
    if (line.parameter == ParameterId::None || bucket == buckets.end()) continue;
    ++count;
    const std::pair rank(!plot.request.emphasised.contains(line.parameter),
                         row.mark == SeriesMarks::kNonFinite ? line.extents[*bucket].non_finite_step
                                                             : plot.buckets.begin_of(*bucket));
    if (best && rank >= best_rank) continue;
    best_rank = rank;
    const std::int64_t step = first_marked_step(plot, line.parameter, *bucket, row.mark);
    best = {line.parameter, step, {plot.request.axis.centre_of(step), QRectF(row.area).center().y()}, index};
  }
  if (best) best->others = count - 1;
  return best;
}

std::optional<GradientPick> pick_value(const GradientPlot& plot, QPointF position) {
  const std::vector<std::int64_t> buckets = buckets_near(plot, position.x());
  std::optional<GradientPick> best;
  double best_distance = std::numeric_limits<double>::infinity();
  for (std::size_t index = 0; index < plot.lines.size(); ++index) {
    const PlotLine& line = plot.lines[index];
    const double favour = plot.request.emphasised.contains(line.parameter) ? 3 : 0;
    for (const std::int64_t bucket : buckets) {
      const Extent& extent = line.extents[bucket];
      if (!extent.has_value()) continue;
      const double top = plot.scale->y_of(extent.maximum);
      const double bottom = plot.scale->y_of(extent.minimum);
      const double gap = std::max({0.0, top - position.y(), position.y() - bottom});
      if (gap > kReachYPx) continue;
      // Anywhere on a spike means its tip: the end that is farther from the neighbours.
      const Extent& neighbour = line.extents[bucket > 0 ? bucket - 1 : plot.buckets.count - 1];
      const bool upward =
          !neighbour.has_value() || extent.maximum / neighbour.maximum >= neighbour.minimum / extent.minimum;
      const std::int64_t step = upward ? extent.maximum_step : extent.minimum_step;
      const QPointF tip(plot.request.axis.centre_of(step), upward ? top : bottom);
      const double distance = gap - favour + (0.05 * (tip - position).manhattanLength());
      if (distance > best_distance) continue;
      best_distance = distance;
      best = {line.parameter, step, tip, index, line.parameter == ParameterId::None};
    }
  }
  if (best && best->on_total) best->parameter = largest_gradient(plot.request.process->history, best->step);
  return best;
}

QString state_label(GradientState state) {
  if (state == GradientState::Unreadable)
    return QStringLiteral("unreadable: on a device, a subclass, or not a real float");
  return state == GradientState::Frozen ? QStringLiteral("None: the parameter is frozen")
                                        : QStringLiteral("None");
}

QString read_point_label(ReadPoint point) {
  if (point == ReadPoint::OptimizerEntry)
    return QStringLiteral("at the optimizer's step, after any clipping");
  return point == ReadPoint::BackwardEnd ? QStringLiteral("at the end of backward, before any clipping")
                                         : QStringLiteral("at a skipped step, before any clipping");
}

void add_measurement(TooltipTable& table, const GradientSample& sample) {
  const Statistics& statistics = sample.statistics;
  const auto share = [&](std::uint64_t part) {
    return count_text(part) + " of " + count_text(statistics.count);
  };
  table.row(QStringLiteral("L2 norm"), value_label(statistics.norm()));
  if (statistics.full && statistics.finite_count() > 0) {
    const QString scope =
        statistics.finite_count() < statistics.count ? QStringLiteral(" of finite") : QString();
    table.row(QStringLiteral("mean") + scope, value_label(statistics.mean()))
        .row(QStringLiteral("deviation") + scope, value_label(statistics.deviation()))
        .row(QStringLiteral("minimum") + scope, value_label(statistics.minimum))
        .row(QStringLiteral("maximum") + scope, value_label(statistics.maximum));
  }
  if (statistics.full) table.row(QStringLiteral("zeros"), share(statistics.zeros));
  table.row(QStringLiteral("NaN"), share(statistics.nans))
      .row(QStringLiteral("Inf"), share(statistics.infinities))
      .row(QStringLiteral("read"), read_point_label(sample.point));
  if (sample.loss_scale != 1) table.row(QStringLiteral("divided by"), value_label(sample.loss_scale));
  if (!statistics.full)
    table.row(QStringLiteral("light step"), QStringLiteral("other statistics were not measured"));
}

}  // namespace

std::optional<GradientPick> pick_gradient(const GradientPlot& plot, QPointF position) {
  if (!QRectF(plot.request.area).contains(position)) return std::nullopt;
  for (const MarkRow& row : plot.rows) {
    if (!QRectF(row.area).contains(position)) continue;
    if (const auto pick = pick_mark(plot, row, position.x())) return pick;
  }
  return plot.scale ? pick_value(plot, position) : std::nullopt;
}

QString gradient_tooltip(const Process& process, const GradientPick& pick) {
  const QString path = display_text(process.catalog.parameter_path(pick.parameter));
  const GradientSample* sample = process.history.gradient_at(pick.parameter, pick.step);
  TooltipTable table(pick.on_total ? QStringLiteral("All parameters") : path);
  table.row(QStringLiteral("step"), QString::number(pick.step));
  if (pick.on_total) {
    table.row(QStringLiteral("L2 norm"), value_label(*process.history.steps[pick.step].gradient_norm));
    if (sample)
      table.row(QStringLiteral("largest"),
                QStringLiteral("%1  (%2)").arg(path, value_label(sample->statistics.norm())));
  } else if (sample && sample->state == GradientState::Measured) {
    add_measurement(table, *sample);
  } else if (sample) {
    table.row(QStringLiteral("gradient"), state_label(sample->state));
  }
  if (pick.others > 0) table.row(QStringLiteral("others like it here"), QString::number(pick.others));
  return table.html();
}

}  // namespace stepscope
