#include "widgets/timeline/bands.h"

#include <QPainter>

#include <algorithm>
#include <map>
#include <vector>

#include "model/store/recording_state.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_axis.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kMinStepPx = 26;
constexpr double kMinGroupPx = 90;
constexpr double kMinPhasedStepPx = 10;  // Narrower steps show their phases stacked.

template <typename Log>
auto first_ending_after(const Log& log, std::int64_t time_ns) {
  return std::ranges::upper_bound(log, time_ns, {}, [](const auto& entry) { return entry.time.end_ns; });
}

void paint_block(QPainter& painter, const QRectF& area, const QColor& colour) {
  painter.fillRect(snapped(painter, area.adjusted(0, 0, area.width() > 4 ? -1 : 0, 0)), colour);
}

void fill_runs(QPainter& painter, const std::vector<QRect>& runs, const QBrush& brush) {
  if (runs.empty()) return;
  QRegion region;
  for (const QRect& run : runs) region += run;
  painter.save();
  painter.setClipRegion(region, Qt::IntersectClip);
  painter.fillRect(region.boundingRect(), brush);
  painter.restore();
}

// Runs of compacted steps, in pieces wide enough for a label. Where a step lies within its bucket is not
// known.
void paint_buckets(QPainter& painter, const TimeAxis& axis, std::span<const CompactedSteps> buckets, int top,
                   int height) {
  for (auto first = buckets.begin(); first != buckets.end();) {
    TimeRange time = first->stand_in.time;
    auto end = first + 1;
    for (;
         end != buckets.end() && end->first_step == end[-1].end_step && axis.width_of(time) < 3 * kMinGroupPx;
         ++end)
      time.end_ns = end->stand_in.time.end_ns;
    const QRectF area = axis.area_of(time, top, height);
    paint_block(painter, area, blend(theme().background, theme().muted_text, 0.09F));
    const QString numbers = QStringLiteral("%1–%2").arg(first->first_step).arg(end[-1].end_step - 1);
    paint_fitting_text(painter, area, {"Steps " + numbers + ", compacted", numbers});
    first = end;
  }
}

std::int64_t recorded_ns(const History& history, TimeRange time) {
  std::int64_t duration_ns = time.duration_ns();
  for (const Pause& pause : recording_state(history).pauses_within(time))
    duration_ns -= intersection(pause.time, time).duration_ns();
  return duration_ns;
}

// Those that are wide enough to be seen.
std::vector<std::pair<QRectF, std::int64_t>> pause_areas(const TimeAxis& axis, const History& history,
                                                         int top, int height) {
  std::vector<std::pair<QRectF, std::int64_t>> areas;
  for (const Pause& pause : recording_state(history).pauses_within(axis.view)) {
    if (axis.width_of(pause.time) >= 1)
      areas.emplace_back(axis.area_of(pause.time, top, height), pause.steps);
  }
  return areas;
}

void paint_pause_band(QPainter& painter, const TimeAxis& axis, const History& history, int top, int height) {
  painter.setPen(theme().text);
  for (const auto& [area, steps] : pause_areas(axis, history, top, height)) {
    paint_block(painter, area, blend(theme().background, theme().warning, 0.25F));
    const QString brief = QStringLiteral("Recording paused");
    const QString missed =
        QStringLiteral("  ·  %1 %2 not recorded").arg(steps).arg(steps == 1 ? "step" : "steps");
    paint_fitting_text(painter, area, {steps > 0 ? brief + missed : brief, brief, QStringLiteral("Paused")});
  }
}

QColor phase_fill(Phase phase) { return blend(theme().phase(phase), theme().background, 0.15F); }

}  // namespace

void paint_fitting_text(QPainter& painter, const QRectF& area, std::initializer_list<QString> texts) {
  for (const QString& text : texts) {
    if (painter.fontMetrics().horizontalAdvance(text) + 6 > area.width()) continue;
    painter.drawText(area, Qt::AlignCenter, text);
    return;
  }
}

void paint_step_band(QPainter& painter, const TimeAxis& axis, const History& history,
                     std::optional<std::int64_t> selected_step, int top, int height) {
  const StepLog& steps = history.steps;
  const std::int64_t count = std::ssize(steps);
  const std::int64_t first = steps.first_ending_after(axis.view.begin_ns);
  const std::int64_t end = std::min<std::int64_t>(count, steps.first_ending_after(axis.view.end_ns) + 1);
  if (first >= end) return paint_pause_band(painter, axis, history, top, height);
  const CompactedSteps* bucket = steps.bucket_of(first);
  const std::int64_t measured = bucket != nullptr ? std::min(bucket->end_step, end) - 1 : first;
  const double step_px =
      std::max(1.0, axis.width_of({steps[measured].time.end_ns, steps[end - 1].time.end_ns})) /
      static_cast<double>(std::max<std::int64_t>(1, end - measured - 1));
  const std::int64_t group =
      end - measured < 10 || step_px >= kMinStepPx ? 1 : round_up_to_nice(kMinGroupPx / step_px);
  painter.setPen(theme().text);
  paint_buckets(painter, axis, steps.compacted_in(first, end), top, height);
  // A step that compiles, or warms up, can be longer than all the others in view.
  const bool first_is_long = axis.width_of(steps[measured].time) >= kMinGroupPx;
  std::int64_t last = 0;
  for (std::int64_t step = first_is_long ? measured : measured / group * group; step < end; step = last + 1) {
    last = first_is_long && step == measured ? step : std::min(count, ((step / group) + 1) * group) - 1;
    if (steps[step].compacted || steps[last].compacted) continue;
    const TimeRange time{steps[step].time.begin_ns, steps[last].time.end_ns};
    if (!time.touches(axis.view)) continue;
    const QRectF area = axis.area_of(time, top, height);
    const bool selected = step == last && step == selected_step;
    paint_block(painter, area,
                blend(theme().background, selected ? theme().selection : theme().muted_text,
                      selected ? 0.3F : 0.18F));
    if (area.width() < 12) continue;
    const QString number = step == last ? QString::number(step) : QStringLiteral("%1–%2").arg(step).arg(last);
    const QString name = (step == last ? QStringLiteral("Step ") : QStringLiteral("Steps ")) + number;
    paint_fitting_text(
        painter, area,
        {name + QStringLiteral("  ·  ") + duration_label(recorded_ns(history, time)), name, number});
  }
  paint_pause_band(painter, axis, history, top, height);
}

void paint_phase_band(QPainter& painter, const TimeAxis& axis, const History& history, int top, int height) {
  const std::int64_t pixel_ns = axis.ns_in(1);
  painter.setPen(theme().text);
  auto interval = first_ending_after(history.phases, axis.view.begin_ns);
  while (interval != history.phases.end() && interval->time.begin_ns < axis.view.end_ns) {
    TimeRange drawn = interval->time;
    const auto step = history.step_at(drawn.end_ns);
    if (step && axis.width_of(history.steps[*step].time) < kMinPhasedStepPx) {
      drawn = history.steps[*step].time;
      drawn.end_ns = std::max(drawn.end_ns, drawn.begin_ns + (2 * pixel_ns));
      const TimeRange shown = intersection(drawn, {drawn.begin_ns, history.steps.back().time.end_ns});
      paint_phase_stack(painter, snapped(painter, axis.area_of(shown, top, height)), history.steps[*step]);
    } else {
      const QRectF area = axis.area_of(drawn, top, height);
      paint_block(painter, area, phase_fill(interval->phase));
      const QString name = area.width() > 20 ? phase_name(interval->phase) : QString();
      if (!name.isEmpty())
        paint_fitting_text(painter, area,
                           {name + QStringLiteral("  ") + duration_label(drawn.duration_ns()), name});
    }
    interval = std::max(
        interval + 1, first_ending_after(history.phases, std::max(drawn.end_ns, drawn.begin_ns + pixel_ns)));
  }
}

QString coverage_text(Availability availability) {
  switch (availability) {
    case Availability::Ready:
      break;
    case Availability::Loading:
      return QStringLiteral("Operators are still loading");
    case Availability::NotRecorded:
      return QStringLiteral("Operators were not recorded");
    case Availability::Dropped:
      return QStringLiteral("Operators were lost");
    case Availability::PagedOut:
      return QStringLiteral("Overview: single operators are read as you zoom in");
    case Availability::Evicted:
      return QStringLiteral("Operators were removed to keep within --max-size");
  }
  return {};
}

void paint_coverage(QPainter& painter, const TimeAxis& axis, const Process& process, int top, int height) {
  for (const TimeRange outside : {TimeRange{kAllTime.begin_ns, process.time.begin_ns},
                                  TimeRange{process.time.end_ns, kAllTime.end_ns}}) {
    painter.fillRect(axis.area_of(outside, top, height), theme().window);
  }
  // Thousands of parts may be in view, and a patterned fill is slow to begin, so each kind has just one.
  std::map<Availability, std::vector<QRect>> runs;
  for (const Coverage& part : process.coverage(axis.view)) {
    const QRectF exact = axis.area_of(part.time, top, height);
    const QRect area(qRound(exact.left()), top, std::max(1, qRound(exact.right()) - qRound(exact.left())),
                     height);
    std::vector<QRect>& same = runs[part.availability];
    if (!same.empty() && area.left() <= same.back().right() + 1) {
      same.back() |= area;
    } else {
      same.push_back(area);
    }
  }
  for (const QRect& area : runs[Availability::Dropped]) {
    painter.fillRect(area, with_alpha(theme().error, area.width() < 3 ? 0.6F : 0.08F));
  }
  fill_runs(painter, runs[Availability::NotRecorded], QBrush(theme().hatching, Qt::BDiagPattern));
  fill_runs(painter, runs[Availability::Evicted], QBrush(theme().hatching, Qt::DiagCrossPattern));
  fill_runs(painter, runs[Availability::Loading],
            QBrush(with_alpha(theme().selection, 0.35F), Qt::Dense6Pattern));
  fill_runs(painter, runs[Availability::Dropped],
            QBrush(with_alpha(theme().error, 0.5F), Qt::DiagCrossPattern));
}

void paint_coverage_labels(QPainter& painter, const TimeAxis& axis, const Process& process, int top,
                           int height) {
  if (height < painter.fontMetrics().height() + 2) return;
  for (const Coverage& part : process.coverage(axis.view)) {
    const QRectF area = axis.area_of(part.time, top, height);
    if (part.availability == Availability::Ready || area.width() < 100) continue;
    const QString brief = coverage_text(part.availability);
    const QString remedy =
        part.availability == Availability::NotRecorded &&
                recording_state(process.history).pauses_within(part.time).empty()
            ? QStringLiteral(": light steps keep only phases and norms. --detail all records every step.")
            : QString();
    for (const QString& text : {QString(brief + remedy), brief}) {
      if (painter.fontMetrics().horizontalAdvance(text) + 20 > area.width()) continue;
      paint_badge(painter, badge_area(painter, text, area.center(), area), text, theme().background,
                  theme().muted_text);
      break;
    }
  }
}

}  // namespace stepscope
