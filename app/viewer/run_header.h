// The bar across the top: which run, how it is doing, and the controls that every view obeys.
#pragma once

#include <QToolBar>

#include "app/viewer/loader.h"
#include "app/viewer/run_facts.h"
#include "widgets/tables/refresher.h"

class QComboBox;
class QLineEdit;
class QMenu;
class QToolButton;

namespace stepscope {

class HeaderLabel;

class RunHeader final : public QToolBar {
  Q_OBJECT

 public:
  RunHeader(Session& session, QMenu& recording, QWidget* parent);

  void set_run(const QString& name, const QString& location, const LoadStatus& status);
  void focus_search();

  // For the menus.
  QAction* back_action() const { return back_; }
  QAction* forward_action() const { return forward_; }
  QAction* follow_action() const { return follow_; }
  QAction* pause_action() const { return pause_; }

 Q_SIGNALS:
  void next_requested();
  void previous_requested();
  void search_left();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void changeEvent(QEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  QAction* add_control(const QString& text, const QKeySequence& shortcut, const QString& help);
  HeaderLabel* add_tag(const char* object_name);
  void add_search();
  void paint_icons();
  void show_state();
  void show_processes();
  void show_facts(const RunFacts& facts);

  Session& session_;
  LoadStatus status_;
  QAction* back_ = nullptr;
  QAction* forward_ = nullptr;
  QAction* follow_ = nullptr;
  QAction* pause_ = nullptr;
  QAction* processes_slot_ = nullptr;
  QAction* search_glyph_ = nullptr;
  QToolButton* record_ = nullptr;
  QComboBox* processes_ = nullptr;
  QLineEdit* search_ = nullptr;
  QWidget* tags_ = nullptr;
  HeaderLabel* name_ = nullptr;
  HeaderLabel* state_ = nullptr;
  HeaderLabel* step_ = nullptr;
  HeaderLabel* detail_ = nullptr;
  HeaderLabel* dropped_ = nullptr;
  HeaderLabel* overhead_ = nullptr;
  Refresher refresher_;
};

}  // namespace stepscope
