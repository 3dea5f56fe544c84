// How the timeline shows what has not ended: striped, with an arrow at the time it was last seen.
#pragma once

#include <QString>

#include <map>

#include "model/store/snapshot.h"
#include "widgets/timeline/time_axis.h"

class QPainter;

namespace stepscope {

// The process's lanes with its open spans in them, which then are drawn and hit like any other.
std::map<LaneKey, Lane> lanes_with_open_spans(const Process& process);

// Over a lane, and over the phase band, that have been painted.
void paint_open_span(QPainter& painter, const TimeAxis& axis, const Process& process, const LaneKey& lane,
                     int top, int height);
void paint_open_phase(QPainter& painter, const TimeAxis& axis, const Process& process, int top, int height);

QString hang_notice(const Process& process, bool is_live);  // Empty unless it seems to hang.

}  // namespace stepscope
