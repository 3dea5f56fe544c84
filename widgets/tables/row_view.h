// Draws the rows of a KeyedTreeModel, sorted and filtered, and fits its columns to the width there is.
#pragma once

#include <QString>
#include <QTreeView>

#include "widgets/tables/keyed_tree_model.h"

class QMenu;

namespace stepscope {

class RowOrder;

class RowView final : public QTreeView {
 public:
  RowView(KeyedTreeModel& rows, QWidget* parent);

  // Keeps the rows that hold the text, with their ancestors and descendants.
  void set_filter(const QString& text);
  void set_empty_message(const QString& title, const QString& hint);
  const QString& empty_title() const { return empty_title_; }
  QMenu* column_menu() const { return column_menu_; }  // Also the header's context menu.
  void offer_column(int column, bool offered);         // One that is not is neither shown nor in the menu.
  bool is_column_wanted(int column) const;             // Shown, or left out only for lack of room.

  QModelIndex from_rows(const QModelIndex& index) const;
  QModelIndex to_rows(const QModelIndex& index) const;

 private:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void rowsInserted(const QModelIndex& parent, int first, int last) override;

  bool restore_expansion(const QModelIndex& parent, int first, int last);
  void remember_expansion(const QModelIndex& index, bool expanded);
  void build_column_menu();
  QAction& action_of(int column) const;
  int narrowest_name_width() const;
  int natural_width(int column) const;
  void fit_columns();

  KeyedTreeModel& rows_;
  RowOrder* order_;
  QMenu* column_menu_ = nullptr;
  QString empty_title_;
  QString empty_hint_;
  bool fitting_ = false;
  bool sized_by_user_ = false;
  bool chosen_by_user_ = false;  // Until then, columns that do not fit are left out.
};

}  // namespace stepscope
