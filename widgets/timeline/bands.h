// What the timeline knows of every step, detailed or not: its number, its phases, and whether its operators
// can be shown.
#pragma once

#include "model/store/snapshot.h"
#include "widgets/timeline/time_axis.h"

class QPainter;

namespace stepscope {

// The first of the texts that fits, if any does.
void paint_fitting_text(QPainter& painter, const QRectF& area, std::initializer_list<QString> texts);

// Steps too narrow to label are drawn in groups.
void paint_step_band(QPainter& painter, const TimeAxis& axis, const History& history,
                     std::optional<std::int64_t> selected_step, int top, int height);
void paint_phase_band(QPainter& painter, const TimeAxis& axis, const History& history, int top, int height);

// Marks the time whose operators were not recorded, are loading or were dropped, so it never looks idle.
void paint_coverage(QPainter& painter, const TimeAxis& axis, const Process& process, int top, int height);
void paint_coverage_labels(QPainter& painter, const TimeAxis& axis, const Process& process, int top,
                           int height);
QString coverage_text(Availability availability);

}  // namespace stepscope
