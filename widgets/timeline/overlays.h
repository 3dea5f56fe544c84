// What is drawn and said on top of a scene.
#pragma once

#include <QString>

#include "widgets/timeline/scene.h"

namespace stepscope {

void paint_hovered_span(QPainter& painter, const Scene& scene, const SpanHit& hit);
// With arrows from forward to backward. An end outside the view is named at the edge.
void paint_selected_span(QPainter& painter, const Scene& scene);
void paint_selected_range(QPainter& painter, const Scene& scene);
void paint_selected_moment(QPainter& painter, const Scene& scene);
void paint_notice(QPainter& painter, const Scene& scene, const QString& text);

QString scene_tooltip(const Scene& scene, QPoint point);

}  // namespace stepscope
