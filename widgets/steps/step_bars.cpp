#include "widgets/steps/step_bars.h"

#include <QPainter>

#include <algorithm>
#include <cmath>
#include <vector>

#include "model/format/digest.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kOutlierFactor = 2;  // Of the ninth decile.

bool is_non_finite(const std::optional<double>& value) { return value && !std::isfinite(*value); }

Step slowest_step(const StepLog& steps, const Extent& durations) {
  const CompactedSteps* bucket = steps.bucket_of(durations.maximum_step);
  if (bucket == nullptr) return steps[durations.maximum_step];
  return {.time = {0, static_cast<std::int64_t>(durations.maximum)},
          .phase_ns = bucket->digest->slowest_phase_ns};
}

void paint_clipped_mark(QPainter& painter, const QRectF& bar, std::int64_t duration_ns) {
  painter.fillRect(QRectF(bar.left(), bar.top(), bar.width(), 7), theme().background);
  paint_arrow_head(painter, {bar.center().x(), bar.top()}, {0, -5}, theme().text);
  const QString label = duration_label(duration_ns);
  if (painter.fontMetrics().horizontalAdvance(label) + 4 > bar.width()) return;
  painter.setPen(theme().text);
  painter.drawText(bar.adjusted(0, 7, 0, 0), Qt::AlignCenter, label);
}

}  // namespace

Extent step_duration_point(const Step& step) {
  Extent point = Extent::of_value(step.number, static_cast<double>(step.time.duration_ns()));
  point.non_finite_step = step.number;
  if (step.detail != StepDetail::Light) point.marks |= SeriesMarks::kDetailed;
  if (step.detail != StepDetail::Full) point.marks |= SeriesMarks::kLight;
  if (step.skipped) point.marks |= SeriesMarks::kSkipped;
  if (step.follows_pause) point.marks |= SeriesMarks::kAfterPause;
  // The overflow that GradScaler skips is no fault, and would hide the first NaN that is one.
  if (is_non_finite(step.loss) || (is_non_finite(step.gradient_norm) && !step.skipped))
    point.marks |= SeriesMarks::kNonFinite;
  return point;
}

Extent bucket_durations(const CompactedSteps& bucket) {
  const Digest& digest = *bucket.digest;
  Extent extent = Extent::of_digest(digest.duration_ns);
  for (const ValueDigest* values : {&digest.loss, &digest.gradient_norm}) {
    if (values->non_finite > 0)
      extent.add(Extent::of_mark(values->first_non_finite_step, SeriesMarks::kNonFinite));
  }
  extent.marks |= SeriesMarks::kLight;  // A compacted step cannot be opened as a detailed one can.
  if (digest.skipped_steps > 0) extent.marks |= SeriesMarks::kSkipped;
  return extent;
}

std::int64_t bar_scale_ns(std::span<const Extent> durations) {
  std::vector<double> heights;
  for (const Extent& extent : durations) {
    if (extent.has_value()) heights.push_back(extent.maximum);
  }
  if (heights.empty()) return 1;
  std::ranges::sort(heights);
  const double limit = std::max(0.0, heights[(heights.size() - 1) * 9 / 10]) * kOutlierFactor;
  const double tallest = *std::prev(std::ranges::upper_bound(heights, limit));
  const std::int64_t unit = round_up_to_nice(tallest / 10);
  return std::max<std::int64_t>(
      1, static_cast<std::int64_t>(std::ceil(tallest / static_cast<double>(unit))) * unit);
}

std::int64_t telling_step(const Extent& durations) {
  return durations.has(SeriesMarks::kNonFinite) ? durations.non_finite_step : durations.maximum_step;
}

QRectF StepBars::column(const QPainter& painter, std::int64_t bucket, const QRect& area) const {
  const double left = axis.left_of(buckets, bucket);
  return snapped(painter, QRectF(left, area.top(), axis.right_of(buckets, bucket) - left, area.height()));
}

void StepBars::paint_bars(QPainter& painter, const QRect& area, std::int64_t scale_ns) const {
  const double px_per_ns = area.height() / static_cast<double>(scale_ns);
  const double gap = axis.step_width_px() >= 16 ? 2 : (axis.step_width_px() >= 4 ? 1 : 0);
  std::vector<std::pair<QRectF, std::int64_t>> clipped;
  for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
    const Extent& extent = durations[bucket];
    const Step slowest = slowest_step(history.steps, extent);
    QRectF bar = column(painter, bucket, area).adjusted(0, 0, -gap, 0);
    // A clipped bar keeps the proportions of its phases.
    bar.setTop(bar.bottom() - std::clamp<double>(extent.maximum * px_per_ns, 1, area.height()));
    paint_phase_stack(painter, bar, slowest);
    const double spread_px = bar.height() - (extent.minimum * px_per_ns);
    if (extent.minimum < extent.maximum && spread_px > 0) {
      painter.fillRect(QRectF(bar.left(), bar.top(), bar.width(), spread_px),
                       with_alpha(theme().background, 0.35F));
    }
    if (slowest.time.duration_ns() > scale_ns) clipped.emplace_back(bar, slowest.time.duration_ns());
  }
  for (const auto& [bar, duration_ns] : clipped) paint_clipped_mark(painter, bar, duration_ns);
}

void StepBars::paint_detail_marks(QPainter& painter, const QRect& area) const {
  for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
    const Extent& extent = durations[bucket];
    if (!extent.has(SeriesMarks::kDetailed)) continue;
    painter.fillRect(column(painter, bucket, area),
                     with_alpha(theme().muted_text, extent.has(SeriesMarks::kLight) ? 0.6F : 1));
  }
}

void StepBars::paint_alarms(QPainter& painter, const QRect& area, int skipped_top) const {
  for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
    const QRectF full = column(painter, bucket, area);
    const double width = std::max(3.0, full.width());
    const QRectF cap(full.center().x() - (width / 2), full.top(), width, 4);
    if (durations[bucket].has(SeriesMarks::kNonFinite)) {
      painter.fillRect(full, with_alpha(theme().non_finite, full.width() < 3 ? 0.35F : 0.14F));
      painter.fillRect(cap, theme().non_finite);
    }
    if (durations[bucket].has(SeriesMarks::kAfterPause)) {
      painter.setPen(QPen(theme().text, 1, Qt::DashLine));
      painter.drawLine(full.topLeft(), full.bottomLeft());
    }
    if (durations[bucket].has(SeriesMarks::kSkipped))
      painter.fillRect(cap.translated(0, skipped_top - cap.top()), theme().warning);
  }
}

}  // namespace stepscope
