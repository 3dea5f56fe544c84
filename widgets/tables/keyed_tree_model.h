// An item model that is given whole trees and reports only what differs, so it never resets.
#pragma once

#include <QAbstractItemModel>

#include <functional>
#include <memory>
#include <vector>

#include "widgets/tables/table.h"

namespace stepscope {

class KeyedTreeModel final : public QAbstractItemModel {
 public:
  KeyedTreeModel(std::vector<TableColumn> columns, QObject* parent);
  ~KeyedTreeModel() override;

  void set_rows(std::vector<TableRow> rows);

  const std::vector<TableColumn>& columns() const { return columns_; }
  const Cell& cell(const QModelIndex& index) const;
  const Selection& subject(const QModelIndex& index) const;
  QModelIndex find(const std::function<bool(const Selection&)>& wanted) const;  // The first, top down.

  // Kept here because a view forgets it for the rows that a filter hides.
  bool expanded(const QModelIndex& index) const;
  void set_expanded(const QModelIndex& index, bool expanded);

  QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
  QModelIndex parent(const QModelIndex& index) const override;
  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  struct Node;

  Node& node_at(const QModelIndex& index) const;
  QModelIndex index_of(const Node& node) const;
  std::unique_ptr<Node> make_node(Node& parent, TableRow row) const;
  void merge(Node& parent, std::vector<TableRow> rows);
  void remove_unwanted(Node& parent);
  void reorder(Node& parent);
  void insert_new(Node& parent, std::vector<TableRow>& rows, const std::vector<bool>& known);

  std::vector<TableColumn> columns_;
  std::unique_ptr<Node> root_;
};

}  // namespace stepscope
