#include "widgets/lineage/picture.h"

#include <QFontInfo>
#include <QFontMetricsF>

#include <algorithm>
#include <cmath>

#include "widgets/lineage/graph_layout.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kLongestLabel = 230;
constexpr double kSidePadding = 9;
constexpr double kHandleHeight = 13;
constexpr double kMargin = 8;

double fit_label(QString& label, const QFont& font) {
  const QFontMetricsF metrics(font);
  label = metrics.elidedText(label, Qt::ElideMiddle, kLongestLabel);
  return metrics.horizontalAdvance(label);
}

QSizeF fit_node(PictureNode& node, const PictureFonts& fonts) {
  const double width = std::max(fit_label(node.title, fonts.title), fit_label(node.note, fonts.note));
  const double height =
      QFontMetricsF(fonts.title).height() + (node.note.isEmpty() ? 0 : QFontMetricsF(fonts.note).height());
  return {std::ceil(width + (2 * kSidePadding)), std::ceil(height + 8)};
}

// Where the missing edges would join, or else at the corner, out of the way of those that are there.
void place_handle(Picture& picture, std::size_t index, Side side) {
  PictureNode& node = picture.nodes[index];
  Handle& handle = node.handles[raw(side)];
  if (handle.hidden == 0) return;
  const bool upstream = side == Side::Upstream;
  const bool has_edge = std::ranges::any_of(
      picture.edges, [&](const PictureEdge& edge) { return (upstream ? edge.to : edge.from) == index; });
  const double width = QFontMetricsF(picture.fonts.note).horizontalAdvance(handle_text(handle.hidden)) + 6;
  const double outwards = (width / 2) - (has_edge ? 7 : 3);
  handle.area.setSize({width, kHandleHeight});
  handle.area.moveCenter({upstream ? node.area.left() - outwards : node.area.right() + outwards,
                          has_edge ? node.area.bottom() : node.area.center().y()});
  picture.bounds |= handle.area;
}

}  // namespace

QRectF PictureBox::title_area() const { return {area.topLeft(), QSizeF(area.width(), kBoxTitleHeight)}; }

// Sized in pixels and unhinted, so that a label keeps to its node at every zoom and in every file format.
PictureFonts PictureFonts::of_application() {
  QFont title = chart_font();
  title.setPixelSize(QFontInfo(title).pixelSize());
  title.setHintingPreference(QFont::PreferNoHinting);
  QFont note = title;
  note.setPixelSize(title.pixelSize() - 1);
  return {title, note};
}

std::optional<std::size_t> Picture::find(const NodeKey& key) const {
  const auto found = std::ranges::find(nodes, key, &PictureNode::key);
  if (found == nodes.end()) return std::nullopt;
  return found - nodes.begin();
}

QString handle_text(std::size_t hidden) { return hidden > 99 ? "99+" : QString("+%1").arg(hidden); }

bool arrange(Picture& picture) {
  LayoutRequest request;
  for (PictureNode& node : picture.nodes) request.nodes.push_back({fit_node(node, picture.fonts), node.box});
  for (const PictureEdge& edge : picture.edges) request.edges.push_back({edge.from, edge.to});
  for (PictureBox& box : picture.boxes) {
    request.boxes.push_back({fit_label(box.title, picture.fonts.note) + kSidePadding, box.parent});
  }
  const std::optional<GraphLayout> layout = lay_out(request);
  if (!layout) return false;

  for (std::size_t at = 0; at < picture.edges.size(); ++at) {
    picture.edges[at].curve = layout->edges[at];
    picture.bounds |= layout->edges[at].boundingRect();
  }
  for (std::size_t at = 0; at < picture.boxes.size(); ++at) {
    picture.bounds |= picture.boxes[at].area = layout->boxes[at];
  }
  for (std::size_t at = 0; at < picture.nodes.size(); ++at) {
    picture.bounds |= picture.nodes[at].area = layout->nodes[at];
    for (const Side side : kSides) place_handle(picture, at, side);
  }
  picture.bounds.adjust(-kMargin, -kMargin, kMargin, kMargin);
  return true;
}

}  // namespace stepscope
