#include "widgets/lineage/picture_painting.h"

#include <QBuffer>
#include <QImage>
#include <QPainter>
#include <QPainterPath>
#include <QSvgGenerator>

#include <algorithm>
#include <cmath>
#include <set>

#include "widgets/shared/legend.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kCorner = 3;
constexpr double kArrowLength = 6;
constexpr int kSheetTitleHeight = 28;
constexpr int kNarrowestSheet = 760;  // Room for the legend.

QPen flow_pen(Flow flow, const QColor& colour) {
  QPen pen(colour, flow == Flow::InPlace ? 2.4 : 1.1, Qt::SolidLine, Qt::FlatCap);
  if (flow == Flow::View) pen.setDashPattern({3, 2.5});
  return pen;
}

void paint_box(QPainter& painter, const PictureBox& box, const QFont& font) {
  const QColor colour = theme().phase(box.key.phase);
  painter.setPen(QPen(blend(theme().background, colour, 0.45F), 1));
  painter.setBrush(blend(theme().background, colour, 0.07F));
  painter.drawRoundedRect(box.area, 6, 6);
  const QRectF title = box.title_area();
  paint_arrow_head(painter, {title.left() + 10, title.center().y() + 3}, {0, 4.5}, theme().muted_text);
  painter.setFont(font);
  painter.setPen(theme().muted_text);
  painter.drawText(title.adjusted(17, 1, 0, 0), Qt::AlignVCenter | Qt::TextDontClip, box.title);
}

void paint_edge(QPainter& painter, const PictureEdge& edge, bool marked) {
  const QColor plain = blend(theme().background, theme().text, edge.flow == Flow::InPlace ? 0.7F : 0.48F);
  const QColor colour = marked ? theme().selection : plain;
  QPolygonF points = edge.curve;
  const QPointF tip = points.back();
  QLineF arrival(points[points.size() - 2], tip);
  if (arrival.length() < 1) arrival.setP1(tip - QPointF(1, 0));
  const QPointF direction = (tip - arrival.p1()) / arrival.length();
  points.back() -= direction * (kArrowLength - 1);
  points[points.size() - 2] -= direction * std::min(kArrowLength - 1, arrival.length());
  QPainterPath path(points.front());
  for (qsizetype at = 1; at + 2 < points.size(); at += 3)
    path.cubicTo(points[at], points[at + 1], points[at + 2]);
  painter.strokePath(path, flow_pen(edge.flow, colour));
  paint_arrow_head(painter, tip, direction * kArrowLength, colour);
}

double corner_of(const PictureNode& node) {
  return node.key.kind == Shape::Operator ? std::min(node.area.height() / 2, 12.0) : kCorner;
}

void paint_shape(QPainter& painter, const PictureNode& node) {
  QColor outline = blend(theme().background, theme().text, 0.35F);
  QColor fill = theme().window;
  if (node.key.kind != Shape::Operator) {
    outline = node.key.kind == Shape::Group ? theme().phase(node.key.phase)
                                            : theme().category(node.category.value_or(MemoryCategory::Other));
    fill = blend(theme().background, outline, node.flow == Flow::View ? 0.10F : 0.26F);
  }
  QPen pen = flow_pen(node.flow, node.non_finite ? theme().non_finite : outline);
  if (node.non_finite) pen.setWidthF(std::max(pen.widthF(), 1.8));
  painter.setPen(pen);
  painter.setBrush(fill);
  if (node.key.kind == Shape::Group) painter.drawRoundedRect(node.area.translated(3, -3), kCorner, kCorner);
  painter.drawRoundedRect(node.area, corner_of(node), corner_of(node));
}

void paint_labels(QPainter& painter, const PictureNode& node, const PictureFonts& fonts) {
  const QRectF area = node.area.adjusted(0, 4, 0, -4);
  constexpr int kFlags = Qt::AlignHCenter | Qt::TextDontClip;
  painter.setFont(fonts.title);
  painter.setPen(theme().text);
  painter.drawText(area, kFlags | Qt::AlignTop, node.title);
  painter.setFont(fonts.note);
  painter.setPen(node.non_finite ? theme().non_finite : blend(theme().muted_text, theme().text, 0.35F));
  painter.drawText(area, kFlags | Qt::AlignBottom, node.note);
}

void paint_handle(QPainter& painter, const Handle& handle, const QFont& font) {
  if (handle.hidden == 0) return;
  painter.setPen(QPen(blend(theme().background, theme().selection, 0.55F), 1));
  painter.setBrush(theme().background);
  painter.drawRoundedRect(handle.area, handle.area.height() / 2, handle.area.height() / 2);
  painter.setFont(font);
  painter.setPen(theme().selection);
  painter.drawText(handle.area, Qt::AlignCenter | Qt::TextDontClip, handle_text(handle.hidden));
}

void paint_mark(QPainter& painter, const PictureNode& node) {
  painter.setPen(QPen(theme().selection, 2));
  painter.setBrush(Qt::NoBrush);
  painter.drawRoundedRect(node.area.adjusted(-2.5, -2.5, 2.5, 2.5), corner_of(node) + 2, corner_of(node) + 2);
}

// Returns the left of what it drew.
int paint_flow_key(QPainter& painter, Flow flow, const QString& label, const QRect& area) {
  constexpr int kLineLength = 18;
  const int text_left = area.right() - painter.fontMetrics().horizontalAdvance(label);
  const double y = area.center().y() + 1.5;
  painter.setPen(flow_pen(flow, theme().muted_text));
  painter.drawLine(QLineF(text_left - 5 - kLineLength, y, text_left - 5, y));
  painter.drawText(area, Qt::AlignRight | Qt::AlignVCenter, label);
  return text_left - 5 - kLineLength;
}

QSize sheet_size(const Picture& picture) {
  const QSize size = picture.bounds.toAlignedRect().size();
  return {std::max(size.width(), kNarrowestSheet), size.height() + kSheetTitleHeight + kLegendHeight + 4};
}

void paint_sheet(QPaintDevice& device, const Picture& picture, const QString& title) {
  const QRect sheet({}, sheet_size(picture));
  const QRect inner = sheet.adjusted(8, 0, -8, -4);
  QPainter painter(&device);
  painter.fillRect(sheet, theme().background);
  painter.setFont(picture.fonts.title);
  painter.setPen(theme().text);
  painter.drawText(QRect(inner.topLeft(), QSize(inner.width(), kSheetTitleHeight)), Qt::AlignVCenter, title);
  paint_picture_legend(painter, picture, inner.adjusted(0, inner.height() - kLegendHeight, 0, 0));
  painter.translate(QPointF(0, kSheetTitleHeight) - picture.bounds.topLeft());
  paint_picture(painter, picture, picture.focus);
}

}  // namespace

void paint_picture(QPainter& painter, const Picture& picture, std::optional<std::size_t> marked) {
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  for (const PictureBox& box : picture.boxes) paint_box(painter, box, picture.fonts.note);
  for (const bool on_top : {false, true}) {
    for (const PictureEdge& edge : picture.edges) {
      if ((edge.from == marked || edge.to == marked) == on_top) paint_edge(painter, edge, on_top);
    }
  }
  for (const PictureNode& node : picture.nodes) {
    paint_shape(painter, node);
    paint_labels(painter, node, picture.fonts);
  }
  if (marked) paint_mark(painter, picture.nodes[*marked]);
  for (const PictureNode& node : picture.nodes) {
    for (const Handle& handle : node.handles) paint_handle(painter, handle, picture.fonts.note);
  }
  painter.restore();
}

void paint_picture_legend(QPainter& painter, const Picture& picture, const QRect& area) {
  painter.save();
  painter.setFont(chart_font());
  QRect room = area;
  for (const auto& [flow, label] : {std::pair(Flow::InPlace, "in-place write"), {Flow::View, "view"}}) {
    if (std::ranges::find(picture.nodes, flow, &PictureNode::flow) == picture.nodes.end()) continue;
    room.setRight(paint_flow_key(painter, flow, label, room) - 13);
  }
  painter.restore();

  std::set<MemoryCategory> categories;
  for (const PictureNode& node : picture.nodes) {
    if (node.category) categories.insert(*node.category);
  }
  std::vector<LegendEntry> entries;
  entries.reserve(categories.size() + 1);
  for (const MemoryCategory category : categories) {
    entries.push_back({display_text(category_name(category)), theme().category(category)});
  }
  if (std::ranges::any_of(picture.nodes, &PictureNode::non_finite)) {
    entries.insert(entries.begin(), {"NaN or Inf", theme().non_finite});
  }
  Legend(std::move(entries), room).paint(painter);
}

QByteArray picture_as_svg(const Picture& picture, const QString& title) {
  QBuffer file;
  QSvgGenerator generator;
  generator.setOutputDevice(&file);
  generator.setTitle("Lineage");  // Older versions of Qt do not escape this one.
  generator.setDescription("Drawn by Stepscope");
  generator.setResolution(QImage(1, 1, QImage::Format_RGB32).logicalDpiY());
  generator.setSize(sheet_size(picture));
  generator.setViewBox(QRect({}, sheet_size(picture)));
  paint_sheet(generator, picture, title);
  return file.data();
}

QByteArray picture_as_png(const Picture& picture, const QString& title) {
  constexpr double kMostPixels = 32e6;
  constexpr double kLongestSide = 32000;  // Qt paints no further.
  const QSizeF size = sheet_size(picture);
  const double scale = std::min({2.0, std::sqrt(kMostPixels / size.width() / size.height()),
                                 kLongestSide / std::max(size.width(), size.height())});
  QImage image((size * scale).toSize(), QImage::Format_RGB32);
  image.setDevicePixelRatio(scale);
  image.fill(theme().background);
  paint_sheet(image, picture, title);
  QBuffer file;
  image.save(&file, "PNG");
  return file.data();
}

}  // namespace stepscope
