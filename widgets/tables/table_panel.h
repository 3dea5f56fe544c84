// What the trees and tables have in common: a filter, a caption, live rows and the shared selection.
#pragma once

#include <QModelIndex>
#include <QWidget>

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "widgets/tables/refresher.h"
#include "widgets/tables/table.h"

class QBoxLayout;
class QLabel;
class QToolButton;

namespace stepscope {

class KeyedTreeModel;
class RowView;

class TablePanel : public QWidget {
 public:
  using Build = Table (*)(const ViewState&, const std::stop_token&);  // Runs off the GUI thread.

  TablePanel(Session& session, std::vector<TableColumn> columns, Build build, QWidget* parent);

 protected:
  // The row that stands for a selection made elsewhere, from find_row().
  virtual QModelIndex row_of(const Selection& selection) const;
  // A click on a row, or a move to it with the keys.
  virtual void select_row(const Selection& subject);
  // A double click or Enter. A parameter's row brings up the Tensor view, which follows the selection.
  virtual void activate(const QModelIndex& row);

  QModelIndex find_row(const std::function<bool(const Selection& subject)>& wanted) const;
  void sort_by(int column, Qt::SortOrder order);
  // Shows the column, and offers it in the menu, only while the process has GPU work.
  void show_with_gpu_work(int column);
  Session& session() { return session_; }
  Refresher& refresher() { return refresher_; }

 private:
  void resizeEvent(QResizeEvent* event) override;
  void build_bar();
  void show_table(Table table);
  void choose(const QModelIndex& shown_row);
  void mark_selection();

  Session& session_;
  KeyedTreeModel* rows_;
  RowView* view_;
  QBoxLayout* bar_ = nullptr;
  QLabel* caption_ = nullptr;
  QToolButton* offer_button_ = nullptr;
  QToolButton* record_button_ = nullptr;
  Selection offered_;
  std::optional<Selection> chosen_here_;  // What the session made of the last click.
  std::optional<Selection> revealed_;
  bool updating_ = false;  // The rows are moving by themselves, not under the user's hand.
  Refresher refresher_;
};

}  // namespace stepscope
