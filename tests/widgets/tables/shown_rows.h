// Reads and clicks the rows of a tree or table as its user does: by their text.
#pragma once

#include <QAbstractItemModelTester>
#include <QAbstractProxyModel>
#include <QHeaderView>
#include <QLabel>
#include <QTest>
#include <QTreeView>

namespace stepscope {

inline constexpr int kPatienceMs = 60'000;

template <typename Condition>
bool eventually(Condition condition) {
  return QTest::qWaitFor(condition, kPatienceMs);
}

class ShownRows {
 public:
  explicit ShownRows(const QWidget& panel) : panel_(panel), view_(*panel.findChild<QTreeView*>()) {}

  QTreeView& view() const { return view_; }
  QString caption() const { return panel_.findChild<QLabel*>()->text(); }

  void attach_testers() const {
    auto* shown = static_cast<QAbstractProxyModel*>(view_.model());
    new QAbstractItemModelTester(shown, &view_);
    new QAbstractItemModelTester(shown->sourceModel(), &view_);
    QObject::connect(shown, &QAbstractItemModel::modelReset, [] { QFAIL("A model was reset"); });
  }

  // "TinyNet/blocks/0"
  QModelIndex at(const QString& path) const {
    QModelIndex found;
    for (const QString& name : path.split('/')) {
      found = view_.model()->index(static_cast<int>(names(found).indexOf(name)), 0, found);
      if (!found.isValid()) break;
    }
    return found;
  }

  QString text(const QString& path, int column) const {
    return at(path).siblingAtColumn(column).data().toString();
  }
  QString selected() const { return view_.selectionModel()->selectedRows().value(0).data().toString(); }

  QStringList names(const QModelIndex& parent = {}) const {
    QStringList found;
    for (int row = 0; row < view_.model()->rowCount(parent); ++row) {
      found << view_.model()->index(row, 0, parent).data().toString();
    }
    return found;
  }

  // Every cell of every row, top down.
  QStringList all(const QModelIndex& parent = {}) const {
    QStringList lines;
    for (int row = 0; row < view_.model()->rowCount(parent); ++row) {
      QStringList cells;
      for (int column = 0; column < view_.model()->columnCount(); ++column) {
        cells << view_.model()->index(row, column, parent).data().toString();
      }
      lines << cells.join('|') << all(view_.model()->index(row, 0, parent));
    }
    return lines;
  }

  QPoint centre_of(const QModelIndex& row) const {
    view_.scrollTo(row);
    return view_.visualRect(row).center();
  }

  void click(const QModelIndex& row) const {
    QTest::mouseClick(view_.viewport(), Qt::LeftButton, {}, centre_of(row));
  }

  void click_header(int column) const {
    const QHeaderView& header = *view_.header();
    const QPoint centre(header.sectionViewportPosition(column) + (header.sectionSize(column) / 2), 5);
    QTest::mouseClick(header.viewport(), Qt::LeftButton, {}, centre);
  }

 private:
  const QWidget& panel_;
  QTreeView& view_;
};

}  // namespace stepscope
