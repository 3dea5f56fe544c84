#pragma once

#include <QColor>
#include <QRectF>

#include "widgets/shared/series.h"

class QPainter;

namespace stepscope {

// Norms over steps [0, step_count) on their own logarithmic scale. NaN and Inf are full-height lines in their
// colour; zero lies on the bottom edge; None and unreadable leave a gap. Costs in proportion to the width.
void paint_sparkline(QPainter& painter, const QRectF& area, const Series& norms, std::int64_t step_count,
                     const QColor& colour);

}  // namespace stepscope
