// Draws a lineage picture, on the screen and into files alike. GUI thread only.
#pragma once

#include <QByteArray>
#include <QRect>

#include <optional>

#include "widgets/lineage/picture.h"

class QPainter;

namespace stepscope {

inline constexpr int kLegendHeight = 20;

// In the picture's own coordinates. The marked node and its edges stand out.
void paint_picture(QPainter& painter, const Picture& picture, std::optional<std::size_t> marked);

// The categories and the kinds of edge that the picture has.
void paint_picture_legend(QPainter& painter, const Picture& picture, const QRect& area);

// The whole picture under a title, with its legend.
QByteArray picture_as_svg(const Picture& picture, const QString& title);
QByteArray picture_as_png(const Picture& picture, const QString& title);

}  // namespace stepscope
