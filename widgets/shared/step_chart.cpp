#include "widgets/shared/step_chart.h"

#include <QKeyEvent>
#include <QPainter>

#include <algorithm>
#include <cmath>
#include <utility>

#include "widgets/shared/compacted_look.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kMinTickGapPx = 70;
constexpr int kPaddingPx = 6;

}  // namespace

StepChart::StepChart(Session& session, bool right_margin_labels, QWidget* parent)
    : QWidget(parent), session_(session), right_margin_labels_(right_margin_labels) {
  setAttribute(Qt::WA_OpaquePaintEvent);
  setMouseTracking(true);
  setFocusPolicy(Qt::StrongFocus);
  connect(&session, &Session::snapshot_changed, this, &StepChart::follow_session);
  connect(&session, &Session::selection_changed, this, &StepChart::follow_session);
  count_steps();
}

int StepChart::text_height() const { return QFontMetrics(chart_font()).height(); }

int StepChart::margin_px() const {
  return QFontMetrics(chart_font()).horizontalAdvance(QStringLiteral("-0.000e+00")) + kPaddingPx;
}

QRect StepChart::plot_area() const {
  return rect().adjusted(margin_px(), text_height() + 9,
                         right_margin_labels_ ? -margin_px() : -2 * kPaddingPx, -text_height() - 4) -
         extra_margins_;
}

void StepChart::set_extra_margins(const QMargins& margins) {
  if (std::exchange(extra_margins_, margins) != margins) place_axis();
}

QRect StepChart::legend_area() const {
  return {plot_area().left(), 2, plot_area().width(), text_height() + 4};
}

void StepChart::count_steps() {
  const auto process = session_.process();
  const StreamId stream = process ? process->stream : StreamId::None;
  // Ranks take their steps together, so the view stays from one to the next.
  const Process* before = session_.snapshot()->find(stream_);
  const bool is_other_rank = process && before && before->info.rank && process->info.rank;
  if (std::exchange(stream_, stream) != stream && !is_other_rank) axis_.fit();
  axis_.set_step_count(process ? static_cast<std::int64_t>(process->history.steps.size()) : 0);
}

void StepChart::follow_session() {
  count_steps();
  const auto step = session_.selection().step;
  if (std::exchange(selected_step_, step) != step && step) axis_.bring_into_view(*step);
  refresh();
}

void StepChart::refresh() {
  view_changed();
  update();
}

void StepChart::choose_step(std::int64_t step) {
  if (axis_.step_count() == 0) return;
  session_.select_step(std::clamp<std::int64_t>(step, 0, axis_.step_count() - 1));
  session_.reveal_selection();
}

void StepChart::paint_scale_label(QPainter& painter, Qt::Edge side, double y, const QString& text,
                                  const QColor& colour) const {
  const bool left = side == Qt::LeftEdge;
  const QRectF area(left ? extra_margins_.left() : plot_area().right() + kPaddingPx, y - text_height(),
                    margin_px() - kPaddingPx + 1, 2 * text_height());
  painter.setPen(colour);
  painter.drawText(area, Qt::AlignVCenter | (left ? Qt::AlignRight : Qt::AlignLeft), text);
}

void StepChart::paint_step_axis(QPainter& painter) const {
  if (const auto process = session_.process())
    paint_compacted_steps(painter, axis_, process->history.steps, plot_area());
  const QRect plot = plot_area();
  const QRectF labels(plot.left() - 3, plot.bottom() + 2, width() - plot.left(), text_height() + 2);
  painter.fillRect(plot.left(), plot.bottom() + 1, plot.width(), 1, theme().border);
  paint_scale_label(painter, Qt::LeftEdge, labels.center().y(), QStringLiteral("step"), theme().muted_text);

  const auto is_in_view = [&](std::int64_t step) {
    return axis_.centre_of(step) >= plot.left() && axis_.centre_of(step) <= plot.right() + 1;
  };
  const auto area_of = [&](std::int64_t step) {
    return badge_area(painter, QString::number(step), {axis_.centre_of(step), labels.center().y()}, labels);
  };
  QRectF selected;
  if (const auto step = session_.selection().step; step && is_in_view(*step)) {
    selected = area_of(*step);
    paint_badge(painter, selected, QString::number(*step), theme().selection, theme().background);
  }
  const std::int64_t stride = round_up_to_nice(kMinTickGapPx / axis_.step_width_px());
  const std::int64_t end = std::min(axis_.step_count(), static_cast<std::int64_t>(axis_.last()) + 1);
  for (auto step = static_cast<std::int64_t>(axis_.first()) / stride * stride; step < end; step += stride) {
    if (!is_in_view(step) || area_of(step).intersects(selected)) continue;
    painter.fillRect(QRectF(std::floor(axis_.centre_of(step)), plot.bottom() + 2, 1, 2), theme().border);
    painter.drawText(area_of(step), Qt::AlignCenter, QString::number(step));
  }
}

void StepChart::paint_selected_step(QPainter& painter) const {
  const auto step = session_.selection().step;
  if (!step) return;
  const QRect plot = plot_area();
  const double x = std::floor(axis_.centre_of(*step));
  painter.fillRect(QRectF(x, plot.top(), 1, plot.height()) & plot, theme().selection);
}

void StepChart::resizeEvent(QResizeEvent* /*event*/) { place_axis(); }

void StepChart::place_axis() {
  constexpr int kInsetPx = 2;  // So that a spike at either end is not cut.
  axis_.set_pixels(plot_area().left() + kInsetPx, plot_area().width() - (2 * kInsetPx));
  refresh();
}

void StepChart::wheelEvent(QWheelEvent* event) {
  const WheelGesture gesture = wheel_gesture(*event);
  axis_.zoom(gesture.zoom, event->position().x());
  axis_.pan(gesture.pan_px);
  refresh();
}

void StepChart::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  press_ = Press{event->position()};
  dragged_to_x_ = event->position().x();
}

void StepChart::mouseMoveEvent(QMouseEvent* event) {
  if (!press_) {
    show_hover_text(*event, hover(event->pos()), this);
  } else if (press_->update(event->position())) {
    axis_.pan(std::exchange(dragged_to_x_, event->position().x()) - event->position().x());
    refresh();
  }
}

void StepChart::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !press_) return;
  if (!std::exchange(press_, std::nullopt)->dragging) click(event->pos());
}

void StepChart::keyPressEvent(QKeyEvent* event) {
  const std::int64_t current = session_.current_step().value_or(0);
  const double anchor_x = std::clamp<double>(axis_.centre_of(current), 0, width());
  switch (event->key()) {
    case Qt::Key_Left:
      choose_step(current - 1);
      break;
    case Qt::Key_Right:
      choose_step(current + 1);
      break;
    case Qt::Key_Home:
      choose_step(0);
      break;
    case Qt::Key_End:
      choose_step(axis_.step_count() - 1);
      break;
    case Qt::Key_Plus:
    case Qt::Key_Equal:
    case Qt::Key_W:
      axis_.zoom(kKeyZoomFactor, anchor_x);
      break;
    case Qt::Key_Minus:
    case Qt::Key_S:
      axis_.zoom(1 / kKeyZoomFactor, anchor_x);
      break;
    case Qt::Key_0:
      axis_.fit();
      break;
    default:
      QWidget::keyPressEvent(event);
      return;
  }
  refresh();
}

void StepChart::leaveEvent(QEvent* /*event*/) { hover(std::nullopt); }

}  // namespace stepscope
