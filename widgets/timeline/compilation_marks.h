// How the timeline shows torch.compile at work: over the phase that it holds up.
#pragma once

#include <QString>

#include "model/store/snapshot.h"
#include "widgets/timeline/time_axis.h"

class QPainter;

namespace stepscope {

void paint_compilations(QPainter& painter, const TimeAxis& axis, const History& history, int top, int height);
QString compilation_tooltip(const TimeAxis& axis, const Process& process, int x);  // Empty if none is there.

}  // namespace stepscope
