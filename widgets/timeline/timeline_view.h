// Modules, operators and GPU work over time, for every process, thread and stream.
//
// The wheel zooms about the pointer, pans with Shift, and scrolls over the titles. Dragging pans; on the
// ruler or with Shift it selects a range. W and S zoom, A and D pan, F frames the selection, 0 shows the
// whole run, J jumps between a forward operator and its backward node, G between a launch and its kernel,
// M to the peak of memory, and Escape clears the selection.
#pragma once

#include <QTimer>
#include <QWidget>

#include <optional>

#include "widgets/shared/gestures.h"
#include "widgets/timeline/camera.h"
#include "widgets/timeline/scene.h"

class QScrollBar;

namespace stepscope {

enum class SearchDirection : bool;

class TimelineView final : public QWidget {
  Q_OBJECT

 public:
  explicit TimelineView(Session& session, QWidget* parent = nullptr);

  QSize sizeHint() const override { return {800, 330}; }
  QSize minimumSizeHint() const override { return {260, 130}; }

  Scene scene() const;
  QString notice() const;  // Says so when following shows something other than the newest step.

 public Q_SLOTS:
  void find_next();
  void find_previous();
  void zoom_in();
  void zoom_out();
  void zoom_to_fit();
  void zoom_to_selection();
  void jump_to_linked_span();
  void jump_along_launch();
  void jump_to_memory_peak();

 Q_SIGNALS:
  void message(const QString& text);  // Plain text, for the status bar.

 protected:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void leaveEvent(QEvent* event) override;

 private:
  struct Drag {
    Press press;
    TimeAxis axis;  // As it was at the press, as is the scroll.
    int scroll_px = 0;
    bool selects_range = false;
    bool pans = false;
    std::optional<TimeRange> range;
  };

  bool is_following() const { return session_.live() && session_.following(); }
  void take_snapshot();
  void set_camera_clock();
  void build_rows();
  void follow_process();
  void aim();
  void refresh();
  void zoom_about(double factor, double x);
  void pan(double distance_px);
  std::optional<TimeRange> selected_time() const;
  void reveal_selection();
  void scroll_to(StreamId stream, const Span& span);
  void find(SearchDirection direction);
  void drag_to(QPointF position);
  bool click_memory(QPoint position);
  void click(QPoint position);

  Session& session_;
  const MemoryFeed& memory_;
  SceneMetrics metrics_;
  Camera camera_;
  StreamId camera_clock_{};  // The process whose times the camera holds.
  Rows rows_;
  Annotations annotations_;
  QScrollBar* scroll_bar_;
  QTimer follow_timer_;
  StreamId run_{};  // Any process of the run on show.
  StreamId selected_process_{};
  std::optional<Drag> drag_;
  std::optional<QPoint> pointer_;
  BackgroundJob search_job_;
};

}  // namespace stepscope
