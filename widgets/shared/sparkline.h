#pragma once

#include <QColor>
#include <QRectF>

#include <span>

#include "widgets/shared/series.h"

class QPainter;

namespace stepscope {

// Norms on their own logarithmic scale. NaN and Inf are full-height lines in their colour; zero lies on the
// bottom edge; None and unreadable leave a gap.
void paint_sparkline(QPainter& painter, const QRectF& area, std::span<const Extent> norms,
                     const QColor& colour);

}  // namespace stepscope
