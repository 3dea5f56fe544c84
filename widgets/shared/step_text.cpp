#include "widgets/shared/step_text.h"

#include <QPainter>

#include <algorithm>
#include <array>

#include "model/analysis/recording_facts.h"
#include "model/analysis/units.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

QString share_label(std::int64_t part_ns, std::int64_t whole_ns) {
  if (part_ns <= 0 || whole_ns <= 0) return {};
  return QStringLiteral("%1  (%2%)")
      .arg(duration_label(part_ns))
      .arg(100 * static_cast<double>(part_ns) / static_cast<double>(whole_ns), 0, 'f', 1);
}

}  // namespace

QString phase_name(Phase phase) {
  constexpr std::array<const char*, kPhaseCount> kNames{"data", "forward", "backward", "optimizer"};
  return QString::fromLatin1(kNames[raw(phase)]);
}

QString duration_label(std::int64_t duration_ns) {
  return QString::fromStdString(duration_text(duration_ns));
}

QString value_label(double value) { return QString::fromStdString(value_text(value)); }

TooltipTable step_tooltip(const History& history, std::int64_t step) {
  const Step& facts = history.steps[step];
  const std::int64_t whole_ns = facts.time.duration_ns();
  TooltipTable table(QStringLiteral("Step %1").arg(step));
  if (const CompactedSteps* bucket = history.steps.bucket_of(step)) {
    for (const auto& [label, text] : compacted_facts(*bucket, step)) table.row(label, text);
    return table;
  }
  table.row(QStringLiteral("duration"), duration_label(whole_ns));
  std::int64_t other_ns = whole_ns;
  for (const Phase phase : kPhases) {
    table.row(phase_name(phase), share_label(facts.phase_ns[raw(phase)], whole_ns));
    other_ns -= facts.phase_ns[raw(phase)];
  }
  table.row(QStringLiteral("other"), share_label(other_ns, whole_ns));
  table.row(QStringLiteral("recording"), QString::fromStdString(step_detail_text(facts)));
  if (const auto missed = unrecorded_steps_before(history, facts); missed > 0)
    table.row(QStringLiteral("iteration"), QStringLiteral("%1, counting paused ones").arg(step + *missed));
  if (facts.skipped) table.row(QStringLiteral("update"), QStringLiteral("skipped by GradScaler"));
  if (facts.loss) table.row(QStringLiteral("loss"), value_label(*facts.loss));
  if (facts.gradient_norm) table.row(QStringLiteral("gradient norm"), value_label(*facts.gradient_norm));
  return table;
}

void paint_phase_stack(QPainter& painter, const QRectF& area, const Step& step) {
  const double px_per_ns =
      area.height() / static_cast<double>(std::max<std::int64_t>(1, step.time.duration_ns()));
  double bottom = area.bottom();
  const auto stack = [&](double top, const QColor& colour) {
    painter.fillRect(QRectF(area.left(), top, area.width(), bottom - top), colour);
    bottom = top;
  };
  for (const Phase phase : kPhases) {
    const double height = static_cast<double>(step.phase_ns[raw(phase)]) * px_per_ns;
    stack(std::max(area.top(), bottom - height), theme().phase(phase));
  }
  stack(area.top(), theme().other_phase);
}

}  // namespace stepscope
