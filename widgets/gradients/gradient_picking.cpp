#include "widgets/gradients/gradient_picking.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "widgets/gradients/gradient_text.h"
#include "widgets/shared/compacted_look.h"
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
  if (const CompactedSteps* bucket = history.steps.bucket_of(step)) {
    for (const GradientDigest& gradient : bucket->digest->gradients) {
      if (gradient.norm.maximum_step != step || !(gradient.norm.maximum > largest_norm)) continue;
      largest = gradient.parameter;
      largest_norm = gradient.norm.maximum;
    }
    return largest;
  }
  for (const auto& [parameter, samples] : history.gradients) {
    const GradientSample* sample = history.gradient_at(parameter, step);
    if (!sample || sample->state != GradientState::Measured || !(sample->statistics.norm() > largest_norm))
      continue;
    largest = parameter;
    largest_norm = sample->statistics.norm();
  }
  return largest;
}

std::int64_t step_in(const GradientPlot& plot, ParameterId parameter, std::int64_t bucket,
                     std::variant<Condition, Extreme> wanted) {
  const std::int64_t first_step = plot.buckets.begin_of(bucket);
  const auto place = find_reading(plot.request.canvas.process->history, Metric::Norm, {&parameter, 1},
                                  first_step, plot.buckets.begin_of(bucket + 1), wanted);
  return place ? place->step : first_step;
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
        std::ranges::find_if(buckets, [&](std::int64_t each) { return line.extents[each].has(row.mark()); });
    if (line.parameter == ParameterId::None || bucket == buckets.end()) continue;
    ++count;
    const std::pair rank(!plot.request.emphasised.contains(line.parameter),
                         row.condition == Condition::NonFinite ? line.extents[*bucket].non_finite_step
                                                               : plot.buckets.begin_of(*bucket));
    if (best && rank >= best_rank) continue;
    best_rank = rank;
    const std::int64_t step = step_in(plot, line.parameter, *bucket, row.condition);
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
      const QPointF tip(plot.request.axis.centre_of(plot.buckets, bucket), upward ? top : bottom);
      const double distance = gap - favour + (0.05 * (tip - position).manhattanLength());
      if (distance > best_distance) continue;
      best_distance = distance;
      const bool on_total = line.parameter == ParameterId::None;
      const std::int64_t step =
          on_total ? (upward ? extent.maximum_step : extent.minimum_step)
                   : step_in(plot, line.parameter, bucket, upward ? Extreme::Largest : Extreme::Smallest);
      best = {line.parameter, step, tip, index, on_total};
    }
  }
  if (best && best->on_total)
    best->parameter = largest_gradient(plot.request.canvas.process->history, best->step);
  return best;
}

}  // namespace

std::optional<GradientPick> pick_gradient(const GradientPlot& plot, QPointF position) {
  if (!QRectF(plot.request.canvas.area).contains(position)) return std::nullopt;
  for (const MarkRow& row : plot.rows) {
    if (!QRectF(row.area).contains(position)) continue;
    if (const auto pick = pick_mark(plot, row, position.x())) return pick;
  }
  return plot.scale ? pick_value(plot, position) : std::nullopt;
}

QString gradient_tooltip(const GradientPlot& plot, const GradientPick& pick) {
  const Process& process = *plot.request.canvas.process;
  if (!pick.on_total) {
    TooltipTable table = reading_tooltip(process, {pick.parameter, pick.step}, plot.lines[pick.line].unused);
    if (pick.others > 0) table.row(QStringLiteral("others like it here"), QString::number(pick.others));
    return table.html();
  }
  const Step& step = process.history.steps[pick.step];
  TooltipTable table(QStringLiteral("All parameters"));
  table.row(QStringLiteral("step"), QString::number(pick.step));
  if (const CompactedSteps* bucket = process.history.steps.bucket_of(pick.step)) {
    return table
        .row(QStringLiteral("L2 norm"), digest_label(bucket->digest->gradient_norm, pick.step, value_label))
        .row(QStringLiteral("compacted"), why_compacted(*bucket))
        .html();
  }
  table.row(QStringLiteral("L2 norm"), value_label(*step.gradient_norm));
  if (step.norm_before_clipping)
    table.row(QStringLiteral("before clipping"), value_label(*step.norm_before_clipping));
  if (const GradientSample* sample = process.history.gradient_at(pick.parameter, pick.step)) {
    table.row(QStringLiteral("largest"),
              QStringLiteral("%1  (%2)")
                  .arg(display_text(process.catalog.parameter_path(pick.parameter)),
                       value_label(sample->statistics.norm())));
  }
  return table.html();
}

}  // namespace stepscope
