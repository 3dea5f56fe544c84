#include "widgets/tables/table_export.h"

#include <QAction>
#include <QClipboard>
#include <QDir>
#include <QGuiApplication>

#include <cmath>

#include "model/export/csv.h"
#include "widgets/shared/save_dialog.h"
#include "widgets/tables/row_view.h"

namespace stepscope {
namespace {

QString field_of(const QString& text) {
  bool is_number = false;
  const double number = text.toDouble(&is_number);  // A negative one is no formula.
  return is_number && std::isfinite(number) ? text : QString::fromStdString(csv_field(text.toStdString()));
}

// The first field of each is its depth in the tree.
void append_rows(const RowView& view, const QModelIndex& parent, int level, QList<QStringList>& lines) {
  const QAbstractItemModel& model = *view.model();
  for (int row = 0; row < model.rowCount(parent); ++row) {
    QStringList fields{QString::number(level)};
    for (int column = 0; column < model.columnCount(); ++column) {
      const QModelIndex cell = model.index(row, column, parent);
      const QString note = cell.data(Qt::AccessibleDescriptionRole).toString();
      if (view.is_column_wanted(column))
        fields << field_of(cell.data().toString() + (note.isEmpty() ? QString() : " (" + note + ')'));
    }
    lines << fields;
    append_rows(view, model.index(row, 0, parent), level + 1, lines);
  }
}

QString table_text(const RowView& view, QChar separator) {
  QList<QStringList> lines{{"Level"}};
  for (int column = 0; column < view.model()->columnCount(); ++column) {
    if (view.is_column_wanted(column))
      lines.front() << field_of(view.model()->headerData(column, Qt::Horizontal).toString());
  }
  append_rows(view, {}, 0, lines);
  QString text;
  for (const QStringList& fields : std::as_const(lines)) text += fields.join(separator) + '\n';
  return text;
}

}  // namespace

void add_export_actions(RowView& view) {
  view.setContextMenuPolicy(Qt::ActionsContextMenu);
  QAction* copy = view.addAction("&Copy Table", QKeySequence::Copy, &view,
                                 [&view] { QGuiApplication::clipboard()->setText(table_text(view, '\t')); });
  copy->setShortcutContext(Qt::WidgetShortcut);
  view.addAction(QStringLiteral("&Save Table as CSV…"), &view, [&view] {
    ask_and_write(view, {"Save the table", QDir::currentPath(), "table", {"Table (*.csv)"}},
                  table_text(view, ',').toUtf8());
  });
}

}  // namespace stepscope
