#include "widgets/timeline/timeline_view.h"

#include <QKeyEvent>
#include <QPainter>
#include <QScrollBar>
#include <QToolTip>

#include <algorithm>
#include <utility>

#include "model/analysis/span_queries.h"
#include "widgets/shared/clock_shift.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/launch_arrows.h"
#include "widgets/timeline/memory_track.h"
#include "widgets/timeline/open_marks.h"
#include "widgets/timeline/overlays.h"

namespace stepscope {
namespace {

constexpr int kFollowIntervalMs = 200;  // Slow enough to read, and leaves the processor to the training.
constexpr int kScrollBarPx = 10;
constexpr double kKeyPanShare = 0.12;
constexpr double kPanThresholdPx = 8;  // So that a drag that only scrolls does not end following.

TimeRange time_of(const Span& span) { return {span.begin_ns, span.end_ns}; }

}  // namespace

TimelineView::TimelineView(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      memory_(MemoryFeed::of(session)),
      annotations_(session, [this] { update(); }),
      scroll_bar_(new QScrollBar(Qt::Vertical, this)) {
  setAccessibleName(QStringLiteral("Timeline"));
  setAttribute(Qt::WA_OpaquePaintEvent);
  setMouseTracking(true);
  setFocusPolicy(Qt::StrongFocus);
  scroll_bar_->setSingleStep(metrics_.lane_height);
  scroll_bar_->setCursor(Qt::ArrowCursor);
  follow_timer_.setSingleShot(true);
  connect(scroll_bar_, &QScrollBar::valueChanged, this, qOverload<>(&QWidget::update));
  connect(&follow_timer_, &QTimer::timeout, this, &TimelineView::aim);
  connect(&session, &Session::snapshot_changed, this, &TimelineView::take_snapshot);
  connect(&session, &Session::selection_changed, this, &TimelineView::follow_process);
  connect(&session, &Session::selection_changed, this, &TimelineView::aim);
  connect(&session, &Session::live_state_changed, this, &TimelineView::aim);
  connect(&session, &Session::search_text_changed, this, &TimelineView::refresh);
  connect(&session, &Session::reveal_requested, this, &TimelineView::reveal_selection);
  connect(&memory_, &MemoryFeed::changed, this, qOverload<>(&QWidget::update));
  take_snapshot();
}

Scene TimelineView::scene() const {
  const TimeAxis axis{camera_.view(), static_cast<double>(metrics_.gutter_width),
                      std::max(1.0, static_cast<double>(width() - metrics_.gutter_width))};
  const auto range = drag_ && drag_->range ? drag_->range : session_.selection().range;
  return {session_, rows_, annotations_, memory_, metrics_, axis, size(), scroll_bar_->value(), range};
}

void TimelineView::take_snapshot() {
  const SnapshotPtr& snapshot = session_.snapshot();
  if (!snapshot->find(run_)) {
    run_ = snapshot->processes.empty() ? StreamId::None : snapshot->processes.front()->stream;
    camera_ = {};
    rows_ = {};
    drag_.reset();
    search_job_.cancel();
    scroll_bar_->setValue(0);
  }
  set_camera_clock();
  build_rows();
  if (!is_following() || !camera_.placed()) {
    aim();
  } else if (!follow_timer_.isActive()) {
    // A view that rolls with the run has nothing to stand still for.
    follow_timer_.start(camera_.followed_step() ? kFollowIntervalMs : 0);
  }
}

void TimelineView::set_camera_clock() {
  const Snapshot& snapshot = *session_.snapshot();
  const auto process = session_.process();
  if (!process) return camera_.set_bounds(snapshot.time);
  const Process* before = snapshot.find(std::exchange(camera_clock_, process->stream));
  camera_.shift(on_clock_of(snapshot, *process, before, camera_.view()).begin_ns - camera_.view().begin_ns);
  camera_.set_bounds(
      {to_own(snapshot, *process, snapshot.time.begin_ns), to_own(snapshot, *process, snapshot.time.end_ns)});
}

void TimelineView::build_rows() {
  const int lane = metrics_.lane_height;
  rows_.show_only(session_.processes_in_view());
  rows_.build(session_.snapshot(), lane, std::min(height() / 5, 7 * lane));
}

// Another process may not have been laid out, or may lie out of sight.
void TimelineView::follow_process() {
  const StreamId selected = session_.selection().process;
  if (std::exchange(selected_process_, selected) == selected) return;
  set_camera_clock();
  build_rows();
  refresh();
  const auto is_its = [&](const Row& row) { return row.process->stream == selected; };
  const auto first = std::ranges::find_if(rows_.all(), is_its);
  if (first == rows_.all().end()) return;
  const int bottom = std::prev(std::find_if_not(first, rows_.all().end(), is_its))->bottom();
  const int scroll_px = scroll_bar_->value();
  if (bottom <= scroll_px || first->top >= scroll_px + scroll_bar_->pageStep())
    scroll_bar_->setValue(first->top);
}

void TimelineView::aim() {
  const auto process = session_.process();
  if (process && is_following()) {
    // What the user is pointing at must not move away between press and release.
    if (!drag_) camera_.follow(*process);
  } else if (process && !camera_.placed()) {
    camera_.open_on(*process, session_.selection().step);
  }
  refresh();
}

void TimelineView::refresh() {
  const QRect area = scene().rows_area();
  scroll_bar_->setRange(0, std::max(0, rows_.height() + 4 - area.height()));
  scroll_bar_->setPageStep(std::max(1, area.height()));
  scroll_bar_->setGeometry(width() - kScrollBarPx, area.top(), kScrollBarPx, area.height());
  scroll_bar_->setVisible(scroll_bar_->maximum() > 0);
  annotations_.update(scene().axis);
  session_.set_visible_range(session_.process() ? std::optional(camera_.view()) : std::nullopt);
  update();
}

QString TimelineView::notice() const {
  const auto process = session_.process();
  if (QString text = process ? hang_notice(*process, session_.live()) : QString(); !text.isEmpty())
    return text;
  const auto step = camera_.followed_step();
  if (!process || !is_following() || !step || process->history.steps.empty()) return {};
  const std::int64_t newest = std::ssize(process->history.steps) - 1;
  if (*step >= newest || process->history.steps.back().detail == StepDetail::Full) return {};
  return QStringLiteral("Showing step %1, the newest in detail. The run is at step %2.")
      .arg(*step)
      .arg(newest);
}

void TimelineView::zoom_about(double factor, double x) {
  camera_.zoom(factor, scene().axis.time_at(x));
  refresh();
}

void TimelineView::pan(double distance_px) {
  camera_.move_to(camera_.view().begin_ns + scene().axis.ns_in(distance_px));
  session_.set_following(false);
  refresh();
}

void TimelineView::zoom_in() { zoom_about(kKeyZoomFactor, (metrics_.gutter_width + width()) / 2.0); }
void TimelineView::zoom_out() { zoom_about(1 / kKeyZoomFactor, (metrics_.gutter_width + width()) / 2.0); }

void TimelineView::zoom_to_fit() {
  camera_.show_all();
  aim();
}

std::optional<TimeRange> TimelineView::selected_time() const {
  const Selection& selection = session_.selection();
  if (const auto hit = scene().selected_span()) return time_of(hit->view.span);
  const auto process = session_.process();
  if (selection.range || !process || !selection.step || *selection.step >= std::ssize(process->history.steps))
    return selection.range;
  return process->history.steps[*selection.step].time;
}

void TimelineView::zoom_to_selection() {
  const auto time = selected_time();
  if (!time) {
    Q_EMIT message(QStringLiteral("Select a span, a range or a step to zoom to."));
    return;
  }
  camera_.show(*time);
  session_.reveal_selection();
}

void TimelineView::reveal_selection() {
  if (const auto hit = scene().selected_span()) {
    camera_.bring_into_view(time_of(hit->view.span), scene().axis.width_px);
    scroll_to(hit->process->stream, hit->view.span);
  } else if (const auto time = selected_time()) {
    camera_.show(*time);
  } else if (const auto moment_ns = session_.selection().moment_ns) {
    camera_.move_to(*moment_ns - (camera_.view().duration_ns() / 2));
  }
  refresh();
}

void TimelineView::scroll_to(StreamId stream, const Span& span) {
  rows_.unfold(stream, lane_of(span));
  refresh();
  const Row* row = rows_.of_lane(stream, lane_of(span));
  if (!row) return;
  const int least = row->bottom() + row->height - scene().rows_area().height();
  scroll_bar_->setValue(std::min(std::max(scroll_bar_->value(), least), row->top - row->height));
}

void TimelineView::jump_to_linked_span() {
  if (annotations_.linked_spans().empty()) {
    Q_EMIT message(QStringLiteral(
        "Select an operator that has a backward node, or a backward node, to jump between them."));
    return;
  }
  session_.select_span(session_.selection().process, annotations_.linked_spans().front().ref());
  session_.reveal_selection();
}

void TimelineView::jump_along_launch() {
  if (annotations_.launches().empty()) {
    Q_EMIT message(
        QStringLiteral("Select a kernel, or a call or operator that launches one, to jump between them."));
    return;
  }
  const auto [launcher, work] = annotations_.launches().front();
  const bool at_work = session_.selection().span == work.ref();
  session_.select_span(session_.selection().process, (at_work ? launcher : work).ref());
  session_.reveal_selection();
}

void TimelineView::jump_to_memory_peak() { Q_EMIT message(go_to_memory_peak(session_)); }

void TimelineView::find_next() { find(SearchDirection::Forward); }
void TimelineView::find_previous() { find(SearchDirection::Backward); }

void TimelineView::find(SearchDirection direction) {
  const auto process = session_.process();
  const QString text = session_.search_text();
  if (!process || text.isEmpty()) {
    Q_EMIT message(QStringLiteral("Type part of an operator's name or a module's path to search for."));
    return;
  }
  const SpanRef& selected = session_.selection().span;
  const TimeRange view = camera_.view();
  // A selected step is shown with the ends of its neighbours, which are not where the user is looking.
  const TimeRange focus = selected_time().value_or(view);
  const std::int64_t begin_ns = focus.touches(view) ? std::max(view.begin_ns, focus.begin_ns) : view.begin_ns;
  const std::int64_t edge_ns = direction == SearchDirection::Forward ? begin_ns - 1 : view.end_ns;
  const std::int64_t from_ns =
      selected && selected.begin_ns <= view.end_ns && focus.touches(view) ? selected.begin_ns : edge_ns;
  search_job_.start(
      [=](std::stop_token stop) -> std::optional<Span> {
        const auto found = stepscope::find_next(*process, SpanMatcher(process->catalog, text.toStdString()),
                                                from_ns, direction, stop);
        return found ? std::optional(found->span) : std::nullopt;
      },
      [this, process, text](const std::optional<Span>& span) {
        if (!span) {
          Q_EMIT message(QStringLiteral("No recorded operator or module matches “%1”.").arg(text));
          return;
        }
        session_.select_span(process->stream, span->ref());
        session_.reveal_selection();
        const auto step = session_.selection().step;
        Q_EMIT message(QStringLiteral("Found ") + display_text(process->span_name(*span)) +
                       (step ? QStringLiteral(" in step %1").arg(*step) : QString()));
      });
}

void TimelineView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (!session_.process()) {
    paint_empty_message(
        painter, rect(),
        session_.live() ? QStringLiteral("Waiting for the first operator")
                        : QStringLiteral("Nothing is recorded here"),
        session_.live()
            ? QStringLiteral("Modules and operators appear as soon as the script runs PyTorch code.")
            : QStringLiteral("Open a capture, or record one with: stepscope run train.py"));
    return;
  }
  painter.setFont(chart_font());
  const Scene frame = scene();
  frame.paint(painter);
  paint_launch_arrows(painter, frame);
  paint_selected_launches(painter, frame);
  if (const auto hit = pointer_ ? frame.span_at(*pointer_) : std::nullopt)
    paint_hovered_span(painter, frame, *hit);
  paint_selected_span(painter, frame);
  paint_selected_range(painter, frame);
  paint_selected_moment(painter, frame);
  if (const QString text = notice(); !text.isEmpty()) paint_notice(painter, frame, text);
}

void TimelineView::resizeEvent(QResizeEvent* /*event*/) {
  build_rows();
  refresh();
}

void TimelineView::wheelEvent(QWheelEvent* event) {
  const WheelGesture gesture = wheel_gesture(*event);
  QToolTip::hideText();
  if (gesture.pan_px != 0) {
    pan(gesture.pan_px);
  } else if (event->position().x() < metrics_.gutter_width) {
    scroll_bar_->setValue(scroll_bar_->value() - (event->angleDelta().y() * metrics_.lane_height / 40));
  } else if (gesture.zoom != 1) {
    zoom_about(gesture.zoom, event->position().x());
  }
}

void TimelineView::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !session_.process()) return;
  const bool selects_range =
      event->pos().y() < metrics_.ruler_height || event->modifiers().testFlag(Qt::ShiftModifier);
  drag_ = Drag{{event->position()}, scene().axis, scroll_bar_->value(), selects_range};
}

void TimelineView::drag_to(QPointF position) {
  const TimeAxis axis = drag_->axis;
  const QPointF moved = position - drag_->press.origin;
  if (drag_->selects_range) {
    const auto time_at = [&](double x) { return axis.time_at(std::clamp(x, axis.left_px, axis.right_px())); };
    const std::int64_t from_ns = time_at(drag_->press.origin.x());
    drag_->range = {std::min(from_ns, time_at(position.x())), std::max(from_ns, time_at(position.x()))};
  } else {
    setCursor(Qt::ClosedHandCursor);
    scroll_bar_->setValue(drag_->scroll_px - static_cast<int>(moved.y()));
    drag_->pans = drag_->pans || std::abs(moved.x()) >= kPanThresholdPx;
    if (drag_->pans) camera_.move_to(axis.view.begin_ns - axis.ns_in(moved.x()));
  }
  if (drag_->pans || drag_->selects_range) session_.set_following(false);
  refresh();
}

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
  if (drag_) {
    if (drag_->press.update(event->position())) drag_to(event->position());
    return;
  }
  pointer_ = event->pos();
  const Scene frame = scene();
  const bool on_ruler = pointer_->y() < metrics_.ruler_height;
  const auto track = MemoryTrack::at(frame, *pointer_);
  setCursor(frame.group_at(*pointer_) || (track && track->peak_button().contains(*pointer_))
                ? Qt::PointingHandCursor
                : (on_ruler ? Qt::IBeamCursor : Qt::ArrowCursor));
  show_hover_text(*event, scene_tooltip(frame, *pointer_), this);
  update();
}

// Returns whether the position is in a memory track.
bool TimelineView::click_memory(QPoint position) {
  const auto track = MemoryTrack::at(scene(), position);
  if (!track) return false;
  if (track->allocator_button().contains(position)) MemoryFeed::of(session_).choose(track->next_allocator());
  const auto moment_ns = track->moment_at(position);
  if (!moment_ns && !track->peak_button().contains(position)) return true;
  camera_.move_to(camera_.view().begin_ns);
  session_.set_following(false);
  if (session_.process()->stream != track->stream()) session_.select_process(track->stream());
  moment_ns ? session_.select_moment(*moment_ns) : jump_to_memory_peak();
  return true;
}

void TimelineView::click(QPoint position) {
  const Scene frame = scene();
  if (const auto group = frame.group_at(position)) {
    rows_.toggle(*group);
    return;
  }
  if (click_memory(position)) return;
  const auto hit = frame.span_at(position);
  const auto step = frame.step_at(position);
  if (!hit && !step) {
    if (position.x() >= metrics_.gutter_width) session_.clear_selection();
    return;
  }
  camera_.move_to(camera_.view().begin_ns);
  session_.set_following(false);
  if (hit) {
    session_.select_span(hit->process->stream, hit->view.span.ref());
  } else {
    session_.select_step(*step);
  }
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !drag_) return;
  const Drag drag = *std::exchange(drag_, std::nullopt);
  unsetCursor();
  if (drag.range && drag.range->duration_ns() > 0) {
    camera_.move_to(camera_.view().begin_ns);
    session_.select_range(*drag.range);
    Q_EMIT message(
        QStringLiteral("Selected %1. F zooms to it.").arg(duration_label(drag.range->duration_ns())));
  } else if (!drag.press.dragging) {
    click(event->pos());
  }
  aim();
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  const bool on_subject = scene().span_at(event->pos()) || scene().step_at(event->pos());
  click(event->pos());
  if (on_subject) zoom_to_selection();
  refresh();
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
  const double anchor_x = pointer_ && pointer_->x() >= metrics_.gutter_width
                              ? pointer_->x()
                              : (metrics_.gutter_width + width()) / 2.0;
  const auto is = [&](std::initializer_list<int> keys) {
    return !event->modifiers().testAnyFlags(Qt::ControlModifier | Qt::AltModifier | Qt::MetaModifier) &&
           std::ranges::find(keys, event->key()) != keys.end();
  };
  if (is({Qt::Key_W, Qt::Key_Plus, Qt::Key_Equal})) {
    zoom_about(kKeyZoomFactor, anchor_x);
  } else if (is({Qt::Key_S, Qt::Key_Minus})) {
    zoom_about(1 / kKeyZoomFactor, anchor_x);
  } else if (is({Qt::Key_A, Qt::Key_Left})) {
    pan(-kKeyPanShare * width());
  } else if (is({Qt::Key_D, Qt::Key_Right})) {
    pan(kKeyPanShare * width());
  } else if (is({Qt::Key_Up, Qt::Key_Down, Qt::Key_PageUp, Qt::Key_PageDown})) {
    const int distance = is({Qt::Key_Up, Qt::Key_Down}) ? scroll_bar_->singleStep() : scroll_bar_->pageStep();
    scroll_bar_->setValue(scroll_bar_->value() + (is({Qt::Key_Up, Qt::Key_PageUp}) ? -distance : distance));
  } else if (is({Qt::Key_F})) {
    zoom_to_selection();
  } else if (is({Qt::Key_0, Qt::Key_Home})) {
    zoom_to_fit();
  } else if (is({Qt::Key_J})) {
    jump_to_linked_span();
  } else if (is({Qt::Key_G})) {
    jump_along_launch();
  } else if (is({Qt::Key_M})) {
    jump_to_memory_peak();
  } else if (is({Qt::Key_Escape})) {
    session_.clear_selection();
  } else {
    QWidget::keyPressEvent(event);
  }
}

void TimelineView::leaveEvent(QEvent* /*event*/) {
  pointer_.reset();
  update();
}

}  // namespace stepscope
