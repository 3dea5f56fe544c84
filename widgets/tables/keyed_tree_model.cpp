#include "widgets/tables/keyed_tree_model.h"

#include <QHash>

#include <algorithm>
#include <iterator>

#include "widgets/shared/text.h"

namespace stepscope {

struct KeyedTreeModel::Node {
  QString key;
  std::vector<Cell> cells;
  Selection subject;
  bool expanded = false;
  Node* parent = nullptr;
  int row = 0;
  int wanted_row = -1;  // During a merge: where the new tree has it, if anywhere.
  std::vector<std::unique_ptr<Node>> children;

  int child_count() const { return static_cast<int>(children.size()); }

  void renumber_from(int first) {
    for (int at = first; at < child_count(); ++at) children[at]->row = at;
  }

  const Node* find(const std::function<bool(const Selection&)>& wanted) const {
    for (const auto& child : children) {
      if (wanted(child->subject)) return child.get();
      if (const Node* found = child->find(wanted)) return found;
    }
    return nullptr;
  }
};

KeyedTreeModel::KeyedTreeModel(std::vector<TableColumn> columns, QObject* parent)
    : QAbstractItemModel(parent), columns_(std::move(columns)), root_(std::make_unique<Node>()) {}

KeyedTreeModel::~KeyedTreeModel() = default;

void KeyedTreeModel::set_rows(std::vector<TableRow> rows) { merge(*root_, std::move(rows)); }

void KeyedTreeModel::merge(Node& parent, std::vector<TableRow> rows) {
  QHash<QString, Node*> unclaimed;
  for (const auto& child : parent.children) {
    child->wanted_row = -1;
    unclaimed.insert(child->key, child.get());
  }
  std::vector<bool> known(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (Node* node = unclaimed.take(rows[at].key)) {
      node->wanted_row = static_cast<int>(at);
      known[at] = true;
    }
  }
  remove_unwanted(parent);
  reorder(parent);
  insert_new(parent, rows, known);

  int first_changed = -1;
  int last_changed = -1;
  for (int at = 0; at < parent.child_count(); ++at) {
    if (!known[at]) continue;
    Node& node = *parent.children[at];
    node.subject = rows[at].subject;
    merge(node, std::move(rows[at].children));
  }
  for (int at = 0; at < parent.child_count(); ++at) {
    if (!known[at]) continue;
    rows[at].cells.resize(columns_.size());
    if (parent.children[at]->cells == rows[at].cells) continue;
    parent.children[at]->cells = std::move(rows[at].cells);
    if (first_changed < 0) first_changed = at;
    last_changed = at;
  }
  if (first_changed < 0) return;
  const QModelIndex above = index_of(parent);
  Q_EMIT dataChanged(index(first_changed, 0, above), index(last_changed, columnCount() - 1, above));
}

void KeyedTreeModel::remove_unwanted(Node& parent) {
  auto& children = parent.children;
  for (int last = parent.child_count() - 1; last >= 0; --last) {
    if (children[last]->wanted_row >= 0) continue;
    int first = last;
    while (first > 0 && children[first - 1]->wanted_row < 0) --first;
    beginRemoveRows(index_of(parent), first, last);
    children.erase(children.begin() + first, children.begin() + last + 1);
    parent.renumber_from(first);
    endRemoveRows();
    last = first;
  }
}

void KeyedTreeModel::reorder(Node& parent) {
  const auto wanted_row = [](const std::unique_ptr<Node>& node) { return node->wanted_row; };
  if (std::ranges::is_sorted(parent.children, {}, wanted_row)) return;
  Q_EMIT layoutAboutToBeChanged({}, VerticalSortHint);
  std::ranges::sort(parent.children, {}, wanted_row);
  parent.renumber_from(0);
  for (const QModelIndex& before : persistentIndexList()) {
    const Node& node = node_at(before);
    if (node.parent == &parent) changePersistentIndex(before, createIndex(node.row, before.column(), &node));
  }
  Q_EMIT layoutChanged({}, VerticalSortHint);
}

void KeyedTreeModel::insert_new(Node& parent, std::vector<TableRow>& rows, const std::vector<bool>& known) {
  const int count = static_cast<int>(rows.size());
  for (int first = 0; first < count; ++first) {
    if (known[first]) continue;
    std::vector<std::unique_ptr<Node>> run;
    int end = first;
    for (; end < count && !known[end]; ++end) run.push_back(make_node(parent, std::move(rows[end])));
    beginInsertRows(index_of(parent), first, end - 1);
    parent.children.insert(parent.children.begin() + first, std::make_move_iterator(run.begin()),
                           std::make_move_iterator(run.end()));
    parent.renumber_from(first);
    endInsertRows();
    first = end;
  }
}

std::unique_ptr<KeyedTreeModel::Node> KeyedTreeModel::make_node(Node& parent, TableRow row) const {
  auto node = std::make_unique<Node>();
  node->key = std::move(row.key);
  node->cells = std::move(row.cells);
  node->cells.resize(columns_.size());
  node->subject = row.subject;
  node->expanded = row.starts_expanded;
  node->parent = &parent;
  for (TableRow& child : row.children) node->children.push_back(make_node(*node, std::move(child)));
  node->renumber_from(0);
  return node;
}

KeyedTreeModel::Node& KeyedTreeModel::node_at(const QModelIndex& index) const {
  return index.isValid() ? *static_cast<Node*>(index.internalPointer()) : *root_;
}

QModelIndex KeyedTreeModel::index_of(const Node& node) const {
  return node.parent ? createIndex(node.row, 0, &node) : QModelIndex();
}

const Cell& KeyedTreeModel::cell(const QModelIndex& index) const {
  return node_at(index).cells[index.column()];
}

const Selection& KeyedTreeModel::subject(const QModelIndex& index) const { return node_at(index).subject; }

QModelIndex KeyedTreeModel::find(const std::function<bool(const Selection&)>& wanted) const {
  const Node* found = root_->find(wanted);
  return found ? index_of(*found) : QModelIndex();
}

bool KeyedTreeModel::expanded(const QModelIndex& index) const { return node_at(index).expanded; }

void KeyedTreeModel::set_expanded(const QModelIndex& index, bool expanded) {
  node_at(index).expanded = expanded;
}

QModelIndex KeyedTreeModel::index(int row, int column, const QModelIndex& parent) const {
  if (!hasIndex(row, column, parent)) return {};
  return createIndex(row, column, node_at(parent).children[row].get());
}

QModelIndex KeyedTreeModel::parent(const QModelIndex& index) const {
  return index.isValid() ? index_of(*node_at(index).parent) : QModelIndex();
}

int KeyedTreeModel::rowCount(const QModelIndex& parent) const {
  return parent.column() > 0 ? 0 : node_at(parent).child_count();
}

int KeyedTreeModel::columnCount(const QModelIndex& /*parent*/) const {
  return static_cast<int>(columns_.size());
}

QVariant KeyedTreeModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Cell& shown = cell(index);
  if (role == Qt::DisplayRole) return shown.text;
  if (role == Qt::AccessibleDescriptionRole) return shown.note;
  if (role == Qt::ToolTipRole && !shown.tooltip.isEmpty()) return tooltip_text(shown.tooltip);
  return {};
}

QVariant KeyedTreeModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
  const TableColumn& column = columns_[section];
  switch (role) {
    case Qt::DisplayRole:
      return column.title;
    case Qt::ToolTipRole:
      return column.tooltip.isEmpty() ? QVariant() : tooltip_text(column.tooltip);
    case Qt::TextAlignmentRole:
      return (Qt::AlignVCenter | (column.numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
    case Qt::InitialSortOrderRole:
      return column.numeric && section > 0 ? Qt::DescendingOrder : Qt::AscendingOrder;
    default:
      return {};
  }
}

}  // namespace stepscope
