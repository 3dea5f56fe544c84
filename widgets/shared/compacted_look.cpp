#include "widgets/shared/compacted_look.h"

#include <QPainter>

#include <cmath>

#include "model/analysis/units.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_axis.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kVeiledBucketPx = 12;
constexpr int kRibbonPx = 4;

QString count_words(std::uint64_t count) { return QString::fromStdString(count_text(count)); }

void paint_ribbon(QPainter& painter, const QRectF& area) {
  painter.fillRect(area, blend(theme().background, theme().muted_text, 0.2F));
  painter.fillRect(area, QBrush(theme().muted_text, Qt::Dense6Pattern));
}

void paint_veil(QPainter& painter, const QRectF& area) {
  painter.fillRect(area, with_alpha(theme().background, 0.45F));
  painter.fillRect(QRectF(area.left(), area.top(), 1, area.height()), theme().background);
}

}  // namespace

QString bucket_name(const CompactedSteps& bucket) {
  return QStringLiteral("steps %1–%2").arg(bucket.first_step).arg(bucket.end_step - 1);
}

QString why_compacted(const CompactedSteps& bucket) {
  return QStringLiteral("to bound a long run's size, only the extremes of %1 are kept")
      .arg(bucket_name(bucket));
}

QString digest_label(const ValueDigest& values, std::int64_t step,
                     const std::function<QString(double)>& format) {
  if (values.non_finite > 0 && values.first_non_finite_step == step) return QStringLiteral("NaN or Inf");
  if (values.has_value() && values.maximum_step == step) return format(values.maximum);
  if (values.has_value() && values.minimum_step == step) return format(values.minimum);
  QStringList parts;
  if (values.has_value())
    parts << (format(values.minimum) == format(values.maximum)
                  ? format(values.minimum)
                  : QStringLiteral("between %1 and %2").arg(format(values.minimum), format(values.maximum)));
  if (values.non_finite > 0)
    parts << QStringLiteral("NaN or Inf in %1 of these steps").arg(count_words(values.non_finite));
  return parts.join(QStringLiteral("; "));
}

std::vector<std::pair<QString, QString>> compacted_facts(const CompactedSteps& bucket, std::int64_t step) {
  const Digest& digest = *bucket.digest;
  const auto duration = [](double ns) { return duration_label(static_cast<std::int64_t>(ns)); };
  const auto bytes = [](double count) {
    return QString::fromStdString(bytes_text(static_cast<std::uint64_t>(count)));
  };
  std::vector<std::pair<QString, QString>> facts{
      {QStringLiteral("compacted"), why_compacted(bucket)},
      {QStringLiteral("duration"), digest_label(digest.duration_ns, step, duration)},
      {QStringLiteral("loss"), digest_label(digest.loss, step, value_label)},
      {QStringLiteral("grad norm"), digest_label(digest.gradient_norm, step, value_label)},
      {QStringLiteral("before clipping"), digest_label(digest.norm_before_clipping, step, value_label)},
      {QStringLiteral("live memory"), digest_label(digest.live_bytes, step, bytes)},
      {QStringLiteral("peak memory"), digest_label(digest.peak_bytes, step, bytes)}};
  if (digest.skipped_steps > 0)
    facts.emplace_back(QStringLiteral("skipped"), count_words(digest.skipped_steps) + " of these steps");
  std::erase_if(facts, [](const auto& fact) { return fact.second.isEmpty(); });
  return facts;
}

void paint_compacted_steps(QPainter& painter, const StepAxis& axis, const StepLog& steps, const QRect& plot) {
  const auto buckets = steps.compacted_in(static_cast<std::int64_t>(axis.first()),
                                          static_cast<std::int64_t>(std::ceil(axis.last())));
  const auto area_of = [&](std::int64_t first_step, std::int64_t end_step, int top, int height) {
    const double left = std::max<double>(plot.left(), axis.x_of(static_cast<double>(first_step)));
    const double right = std::min<double>(plot.right() + 1, axis.x_of(static_cast<double>(end_step)));
    return QRectF(left, top, right - left, height);
  };
  QRectF widest;
  for (auto first = buckets.begin(); first != buckets.end();) {
    auto end = first + 1;
    while (end != buckets.end() && end->first_step == end[-1].end_step) ++end;
    const QRectF ribbon = area_of(first->first_step, end[-1].end_step, plot.bottom() + 1, kRibbonPx);
    paint_ribbon(painter, snapped(painter, ribbon));
    if (ribbon.width() > widest.width()) widest = ribbon;
    for (; first != end; ++first) {
      const QRectF area = area_of(first->first_step, first->end_step, plot.top(), plot.height());
      if (area.width() >= kVeiledBucketPx) paint_veil(painter, snapped(painter, area));
    }
  }
  const QString label = QStringLiteral("compacted: extremes only");
  if (widest.isEmpty()) return;
  const QRectF badge = badge_area(painter, label, {widest.center().x(), widest.top()},
                                  QRectF(plot).adjusted(0, 0, 0, kRibbonPx));
  if (badge.width() + 16 < widest.width())
    paint_badge(painter, badge, label, with_alpha(theme().background, 0.85F), theme().muted_text);
}

}  // namespace stepscope
