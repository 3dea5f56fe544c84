// How steps and their phases are described and drawn, in the step strip and the timeline alike.
#pragma once

#include <QRectF>
#include <QString>

#include "model/store/history.h"
#include "widgets/shared/text.h"

class QPainter;

namespace stepscope {

inline constexpr std::array kPhases{Phase::Data, Phase::Forward, Phase::Backward, Phase::Optimizer};

QString phase_name(Phase phase);
QString duration_label(std::int64_t duration_ns);
QString value_label(double value);
TooltipTable step_tooltip(const History& history, std::int64_t step);

// Fills the area with the step's phases in proportion, from the bottom up.
void paint_phase_stack(QPainter& painter, const QRectF& area, const Step& step);

}  // namespace stepscope
