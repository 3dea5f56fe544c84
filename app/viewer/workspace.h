// Every view of a run, in docks round the timeline.
#pragma once

#include <QList>
#include <QMainWindow>
#include <QStringList>

#include "widgets/shared/session.h"

class QDockWidget;

namespace stepscope {

class TimelineView;

class Workspace final : public QMainWindow {
 public:
  Workspace(Session& session, QWidget* parent);

  static QStringList view_titles();
  QWidget* view(const QString& title) const;  // In any case; null if there is none.
  TimelineView& timeline() const { return *timeline_; }
  const QList<QDockWidget*>& docks() const { return docks_; }
  void bring_up(const QString& title);
  void prefer(const QString& title);  // Raises its tab, once there is a layout, unless it was closed.

  // Gives the view that has the focus all the room under the step strip.
  void set_enlarged(bool enlarged);
  bool is_enlarged() const { return !layout_before_enlarging_.isEmpty(); }

  QByteArray saved_layout() const;
  void restore_layout(const QByteArray& layout);  // One that does not fit is ignored.
  void reset_layout();

 private:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void add_dock(const QString& title, QWidget* content);
  QDockWidget* dock(const QString& title) const;
  void apply_layout();
  void arrange_by_default();
  void update_title_bars();
  void fit_tabs();

  TimelineView* timeline_;
  QList<QDockWidget*> docks_;
  // Sizes mean something only once the workspace has its own, so a layout waits until it is shown.
  QByteArray waiting_layout_;
  QByteArray layout_before_enlarging_;
  QString preferred_;
  bool laid_out_ = false;
};

}  // namespace stepscope
