#include "widgets/lineage/graph_canvas.h"

#include <QKeyEvent>
#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/lineage/picture_painting.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kReadableScale = 0.85;
constexpr double kSmallestScale = 0.03;
constexpr double kLargestScale = 4;
constexpr double kKeptInViewPx = 60;
constexpr double kKeyPanPx = 120;

double fitting_scale(const QRectF& content, const QRectF& room) {
  return std::min(room.width() / content.width(), room.height() / content.height());
}

// Centres the content if it fits, and otherwise the focus, as far as that leaves no room empty.
double opening_origin(double begin, double end, double focus, double room) {
  if (end - begin <= room) return (room - begin - end) / 2;
  return std::clamp((room / 2) - focus, room - end, -begin);
}

double shift_into(double begin, double end, double room) {
  constexpr double kClearance = 24;
  return std::max(kClearance - begin, std::min(0.0, room - kClearance - end));
}

// A collapsed group stands where its box's title did.
std::optional<QPointF> anchor_point(const Picture& picture, const NodeKey& key) {
  if (const auto node = picture.find(key)) return picture.nodes[*node].area.topLeft();
  const auto box = std::ranges::find(picture.boxes, key, &PictureBox::key);
  if (box == picture.boxes.end()) return std::nullopt;
  return box->area.topLeft();
}

// Left and Right follow edges; Up and Down go to the nearest node that way.
const PictureNode* neighbour_towards(const Picture& picture, std::size_t from, int key) {
  const auto offset = [&](std::size_t to) {
    return picture.nodes[to].area.center() - picture.nodes[from].area.center();
  };
  std::vector<std::size_t> candidates;
  for (const PictureEdge& edge : picture.edges) {
    if (key == Qt::Key_Left && edge.to == from) candidates.push_back(edge.from);
    if (key == Qt::Key_Right && edge.from == from) candidates.push_back(edge.to);
  }
  for (std::size_t to = 0; to < picture.nodes.size(); ++to) {
    if (key == Qt::Key_Up ? offset(to).y() < -1 : key == Qt::Key_Down && offset(to).y() > 1) {
      candidates.push_back(to);
    }
  }
  if (candidates.empty()) return nullptr;
  return &picture.nodes[std::ranges::min(candidates, {},
                                         [&](std::size_t to) { return offset(to).manhattanLength(); })];
}

}  // namespace

GraphCanvas::GraphCanvas(QWidget* parent) : QWidget(parent) {
  setMouseTracking(true);
  setFocusPolicy(Qt::StrongFocus);
  setAttribute(Qt::WA_OpaquePaintEvent);
  setMinimumHeight(3 * kLegendHeight);
  setAccessibleName("Lineage graph");
}

void GraphCanvas::open_picture(std::shared_ptr<const Picture> picture) {
  picture_ = std::move(picture);
  reason_.clear();
  marked_ = picture_->nodes[picture_->focus].key;
  place_at_opening();
}

void GraphCanvas::replace_picture(std::shared_ptr<const Picture> picture, const NodeKey& anchor) {
  const auto before = picture_ ? anchor_point(*picture_, anchor) : std::nullopt;
  const auto after = anchor_point(*picture, anchor);
  if (!before || !after) {
    open_picture(std::move(picture));
    return;
  }
  picture_ = std::move(picture);
  if (!marked_node()) marked_ = picture_->find(anchor) ? anchor : picture_->nodes[picture_->focus].key;
  move_to(origin_ + ((*before - *after) * scale_));
}

void GraphCanvas::recolour(std::shared_ptr<const Picture> picture) {
  picture_ = std::move(picture);
  update();
}

void GraphCanvas::show_message(const QString& reason, const QString& remedy) {
  picture_.reset();
  press_.reset();
  reason_ = reason;
  remedy_ = remedy;
  unsetCursor();
  update();
}

const PictureNode* GraphCanvas::marked_node() const {
  const auto found = picture_ && marked_ ? picture_->find(*marked_) : std::nullopt;
  return found ? &picture_->nodes[*found] : nullptr;
}

QRectF GraphCanvas::graph_area() const { return rect().adjusted(0, 0, 0, -kLegendHeight); }

QRectF GraphCanvas::on_screen(const QRectF& area) const {
  return {origin_ + (area.topLeft() * scale_), area.size() * scale_};
}

void GraphCanvas::place_at_opening() {
  const QRectF room = graph_area();
  scale_ = std::clamp(fitting_scale(picture_->bounds, room), kReadableScale, 1.0);
  origin_ = {};
  const QRectF content = on_screen(picture_->bounds);
  const QPointF focus = on_screen(picture_->nodes[picture_->focus].area).center();
  origin_ = {opening_origin(content.left(), content.right(), focus.x(), room.width()),
             opening_origin(content.top(), content.bottom(), focus.y(), room.height())};
  placed_ = false;
  update();
}

void GraphCanvas::move_to(QPointF origin) {
  const QRectF content(picture_->bounds.topLeft() * scale_, picture_->bounds.size() * scale_);
  const auto keep_in_view = [](double wanted, double begin, double end, double room) {
    const double kept = std::min({kKeptInViewPx, end - begin, room / 2});
    return std::max(kept - end, std::min(wanted, room - kept - begin));
  };
  origin_ = {keep_in_view(origin.x(), content.left(), content.right(), graph_area().width()),
             keep_in_view(origin.y(), content.top(), content.bottom(), graph_area().height())};
  placed_ = true;
  update();
}

void GraphCanvas::zoom(double factor, QPointF anchor) {
  const double before = std::exchange(scale_, std::clamp(scale_ * factor, kSmallestScale, kLargestScale));
  move_to(anchor + ((origin_ - anchor) * scale_ / before));
}

void GraphCanvas::fit() {
  if (!picture_) return;
  scale_ = std::clamp(fitting_scale(picture_->bounds, graph_area()), kSmallestScale, 1.0);
  move_to(graph_area().center() - (picture_->bounds.center() * scale_));
}

void GraphCanvas::resizeEvent(QResizeEvent* /*event*/) {
  if (picture_ && !placed_) place_at_opening();
}

void GraphCanvas::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (!picture_) {
    paint_empty_message(painter, rect(), reason_, remedy_);
    return;
  }
  const QRect legend(0, height() - kLegendHeight, width(), kLegendHeight);
  painter.fillRect(QRect(legend.topLeft(), QSize(width(), 1)), theme().grid);
  paint_picture_legend(painter, *picture_, legend.adjusted(8, 0, -8, 0));
  painter.setClipRect(graph_area());
  painter.translate(origin_);
  painter.scale(scale_, scale_);
  paint_picture(painter, *picture_, marked_ ? picture_->find(*marked_) : std::nullopt);
}

GraphCanvas::Hit GraphCanvas::hit_at(QPointF position) const {
  if (!picture_ || !graph_area().contains(position)) return {};
  const QPointF point = (position - origin_) / scale_;
  for (const PictureNode& node : picture_->nodes) {
    for (const Side side : kSides) {
      const Handle& handle = node.handles[raw(side)];
      if (handle.hidden > 0 && handle.area.adjusted(-2, -2, 2, 2).contains(point)) return {&node, side};
    }
    if (node.area.contains(point)) return {&node};
  }
  for (const PictureBox& box : picture_->boxes) {
    if (box.title_area().contains(point)) return {.box = &box};
  }
  return {};
}

void GraphCanvas::wheelEvent(QWheelEvent* event) {
  if (!picture_) return;
  const WheelGesture gesture = wheel_gesture(*event);
  zoom(gesture.zoom, event->position());
  move_to(origin_ - QPointF(gesture.pan_px, 0));
}

void GraphCanvas::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !picture_) return;
  press_ = Press{event->position()};
  origin_at_press_ = origin_;
}

void GraphCanvas::mouseMoveEvent(QMouseEvent* event) {
  if (press_ && press_->update(event->position())) {
    setCursor(Qt::ClosedHandCursor);
    move_to(origin_at_press_ + event->position() - press_->origin);
    return;
  }
  const Hit hit = hit_at(event->position());
  QString tooltip;
  if (hit.handle) {
    tooltip = tooltip_text(*hit.handle == Side::Upstream ? "Show more upstream ( [ )"
                                                         : "Show more downstream ( ] )");
  } else if (hit.node) {
    const auto category = hit.node->category;
    tooltip =
        TooltipTable(hit.node->tooltip).row("Category", category ? category_name(*category) : "").html();
  } else if (hit.box) {
    tooltip = tooltip_text("Collapse " + hit.box->title + " (C)");
  }
  setCursor(tooltip.isEmpty() ? Qt::ArrowCursor : Qt::PointingHandCursor);
  show_hover_text(*event, tooltip, this);
}

void GraphCanvas::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !press_) return;
  const bool dragged = std::exchange(press_, std::nullopt)->dragging;
  unsetCursor();
  if (dragged) return;
  const auto kept = picture_;  // A receiver may replace it.
  const Hit hit = hit_at(event->position());
  if (hit.box) {
    Q_EMIT fold_requested(hit.box->key);
  } else if (hit.handle) {
    Q_EMIT expansion_requested(hit.node->key, *hit.handle);
  } else if (hit.node && hit.node->key.kind == Shape::Group) {
    Q_EMIT fold_requested(hit.node->key);
  } else if (hit.node) {
    choose(*hit.node);
  }
}

void GraphCanvas::mouseDoubleClickEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  const auto kept = picture_;
  const Hit hit = hit_at(event->position());
  if (!hit.node || hit.handle || hit.node->key.kind == Shape::Group) return;
  Q_EMIT centre_requested(*hit.node);
}

void GraphCanvas::choose(const PictureNode& node) {
  marked_ = node.key;
  update();
  Q_EMIT chosen(node);
}

void GraphCanvas::walk(int key) {
  const auto from = marked_ ? picture_->find(*marked_) : std::nullopt;
  const PictureNode* next = from ? neighbour_towards(*picture_, *from, key) : nullptr;
  if (!next) return;
  const QRectF area = on_screen(next->area);
  move_to(origin_ + QPointF(shift_into(area.left(), area.right(), graph_area().width()),
                            shift_into(area.top(), area.bottom(), graph_area().height())));
  choose(*next);
}

bool GraphCanvas::act_on_marked(const QKeyEvent& event) {
  const PictureNode* node = marked_node();
  if (!node) return false;
  const int key = event.key();
  const bool shifted = event.modifiers().testFlag(Qt::ShiftModifier);
  const bool enter = key == Qt::Key_Return || key == Qt::Key_Enter;
  if (key == Qt::Key_BracketLeft || (shifted && key == Qt::Key_Left)) {
    Q_EMIT expansion_requested(node->key, Side::Upstream);
  } else if (key == Qt::Key_BracketRight || (shifted && key == Qt::Key_Right)) {
    Q_EMIT expansion_requested(node->key, Side::Downstream);
  } else if (node->key.kind == Shape::Group && (enter || key == Qt::Key_C)) {
    Q_EMIT fold_requested(node->key);
  } else if (key == Qt::Key_C && node->box) {
    Q_EMIT fold_requested(picture_->boxes[*node->box].key);
  } else if (enter) {
    Q_EMIT centre_requested(*node);
  } else {
    return false;
  }
  return true;
}

void GraphCanvas::keyPressEvent(QKeyEvent* event) {
  const auto kept = picture_;
  if (!picture_ || event->modifiers().testFlag(Qt::ControlModifier)) {
    QWidget::keyPressEvent(event);
    return;
  }
  if (act_on_marked(*event)) return;
  switch (const int key = event->key()) {
    case Qt::Key_Left:
    case Qt::Key_Right:
    case Qt::Key_Up:
    case Qt::Key_Down:
      walk(key);
      break;
    case Qt::Key_W:
    case Qt::Key_S:
      zoom(key == Qt::Key_W ? kKeyZoomFactor : 1 / kKeyZoomFactor, graph_area().center());
      break;
    case Qt::Key_A:
    case Qt::Key_D:
      move_to(origin_ + QPointF(key == Qt::Key_A ? kKeyPanPx : -kKeyPanPx, 0));
      break;
    case Qt::Key_0:
      fit();
      break;
    case Qt::Key_F:
      place_at_opening();
      break;
    default:
      QWidget::keyPressEvent(event);
  }
}

}  // namespace stepscope
