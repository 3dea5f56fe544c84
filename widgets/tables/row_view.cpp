#include "widgets/tables/row_view.h"

#include <QCollator>
#include <QGuiApplication>
#include <QHeaderView>
#include <QMenu>
#include <QPainter>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QSortFilterProxyModel>
#include <QStyledItemDelegate>

#include <algorithm>

#include "widgets/shared/painting.h"
#include "widgets/shared/sparkline.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/table_export.h"

namespace stepscope {

class RowOrder final : public QSortFilterProxyModel {
 public:
  RowOrder(KeyedTreeModel& rows, QObject* parent) : QSortFilterProxyModel(parent), rows_(rows) {
    collator_.setNumericMode(true);
    collator_.setCaseSensitivity(Qt::CaseInsensitive);
    setRecursiveFilteringEnabled(true);
    setAutoAcceptChildRows(true);
    setSourceModel(&rows);
  }

  bool filtering() const { return !filter_.isEmpty(); }

  void set_filter(const QString& text) {
    filter_ = text.trimmed();
    setFilterFixedString(filter_);
  }

  bool filterAcceptsRow(int row, const QModelIndex& parent) const override {
    if (!filtering()) return true;
    for (int column = 0; column < rows_.columnCount(); ++column) {
      if (rows_.columns()[column].numeric) continue;
      const Cell& cell = rows_.cell(rows_.index(row, column, parent));
      const QStringView full_name = QStringView(cell.tooltip).left(cell.tooltip.indexOf('\n'));
      for (const QStringView text : {QStringView(cell.text), QStringView(cell.note), full_name}) {
        if (text.contains(filter_, Qt::CaseInsensitive)) return true;
      }
    }
    return false;
  }

  // With no column, a descending order would turn the model's own upside down.
  void sort(int column, Qt::SortOrder order) override {
    QSortFilterProxyModel::sort(column, column < 0 ? Qt::AscendingOrder : order);
  }

 private:
  bool lessThan(const QModelIndex& left, const QModelIndex& right) const override {
    const Cell& first = rows_.cell(left);
    const Cell& second = rows_.cell(right);
    if (!rows_.columns()[left.column()].numeric) return collator_.compare(first.text, second.text) < 0;
    if (first.rank.has_value() == second.rank.has_value()) return first.rank < second.rank;
    return first.rank.has_value() == (sortOrder() == Qt::AscendingOrder);
  }

  const KeyedTreeModel& rows_;
  QCollator collator_{QLocale(QLocale::English)};  // The C locale has no numeric mode.
  QString filter_;
};

namespace {

constexpr int kPadding = 4;
constexpr int kSwatchPx = 8;
constexpr int kSparklineWidth = 34;
constexpr int kNarrowestNameCharacters = 17;
constexpr int kMostNamePercent = 55;  // Of the width, while a column is left out for it.

QColor colour_of(Tone tone) {
  if (tone == Tone::NonFinite) return theme().non_finite;
  return tone == Tone::Absent || tone == Tone::Derived ? theme().muted_text : theme().text;
}

// The style draws its sort arrow over a title that is aligned to the right, so this puts one above it.
class SortHeader final : public QHeaderView {
 public:
  explicit SortHeader(QWidget* parent) : QHeaderView(Qt::Horizontal, parent) {}

 private:
  void paintSection(QPainter* painter, const QRect& area, int section) const override {
    painter->save();
    QHeaderView::paintSection(painter, area, section);
    painter->restore();
    if (section != sortIndicatorSection()) return;
    const bool rising = sortIndicatorOrder() == Qt::AscendingOrder;
    const int alignment = model()->headerData(section, orientation(), Qt::TextAlignmentRole).toInt();
    const qreal x = (alignment & Qt::AlignRight) != 0 ? area.right() - 16 : area.left() + 16;
    const qreal base = area.top() + (rising ? 5 : 1);
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(Qt::NoPen);
    painter->setBrush(theme().selection);
    painter->drawPolygon(QPolygonF({{x - 4, base}, {x + 4, base}, {x, base + (rising ? -4 : 4)}}));
  }
};

class CellPainter final : public QStyledItemDelegate {
 public:
  CellPainter(const KeyedTreeModel& rows, RowView* view)
      : QStyledItemDelegate(view), rows_(rows), view_(*view) {}

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    return {QStyledItemDelegate::sizeHint(option, index).width(), option.fontMetrics.height() + 6};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const Cell& cell = rows_.cell(view_.to_rows(index));
    const bool numeric = rows_.columns()[index.column()].numeric;
    painter->save();
    if (option.state.testFlag(QStyle::State_Selected))
      painter->fillRect(option.rect, option.palette.highlight());
    QRect area = option.rect.adjusted(kPadding, 0, -kPadding, 0);
    if (cell.share > 0) {
      QRectF bar = QRectF(area).adjusted(-2, 2, 2, -2);
      bar.setLeft(bar.right() - (cell.share * bar.width()));
      painter->fillRect(bar, with_alpha(theme().series(0), 0.14F));
    }
    if (!cell.sparkline.empty()) {
      paint_sparkline(*painter, QRectF(area.left(), area.top() + 4, kSparklineWidth, area.height() - 8),
                      cell.sparkline, theme().series(0));
      area.setLeft(area.left() + kSparklineWidth + 2);
    }
    const int last_for_name = last_column_for_name(index);
    if (index.column() <= last_for_name) {
      const QModelIndex name = index.siblingAtColumn(0);
      area = view_.visualRect(name) | view_.visualRect(index.siblingAtColumn(last_for_name));
      painter->setClipRect(option.rect, Qt::IntersectClip);
      paint_text(*painter, area.adjusted(kPadding, 0, -kPadding, 0), option.font,
                 rows_.cell(view_.to_rows(name)), Qt::AlignLeft);
    } else {
      paint_text(*painter, area, option.font, cell, numeric ? Qt::AlignRight : Qt::AlignLeft);
    }
    painter->restore();
  }

 private:
  // A name runs on into the empty cells beside it, each of which paints its own part.
  int last_column_for_name(const QModelIndex& index) const {
    const QModelIndex row = view_.to_rows(index);
    int last = 0;
    for (int column = 1; column < rows_.columnCount(); ++column) {
      if (view_.isColumnHidden(column)) continue;
      if (!rows_.cell(row.siblingAtColumn(column)).text.isEmpty()) break;
      last = column;
    }
    return last;
  }

  static void paint_text(QPainter& painter, QRect area, const QFont& plain, const Cell& cell,
                         Qt::Alignment alignment) {
    if (cell.swatch) {
      painter.fillRect(area.left(), area.center().y() - (kSwatchPx / 2) + 1, kSwatchPx, kSwatchPx,
                       theme().category(*cell.swatch));
      area.setLeft(area.left() + kSwatchPx + kPadding + 1);
    }
    QFont font = plain;
    font.setBold(cell.tone == Tone::Strong || cell.tone == Tone::NonFinite);
    font.setItalic(cell.tone == Tone::Absent);
    const QFontMetrics metrics(font);
    // A number without its middle is no number, so it may take the padding.
    const int room_px = area.width() + (alignment == Qt::AlignRight ? 2 * kPadding : 0);
    const QString text = metrics.elidedText(cell.text, Qt::ElideMiddle, room_px);
    painter.setFont(font);
    painter.setPen(colour_of(cell.tone));
    painter.drawText(area, (alignment | Qt::AlignVCenter).toInt() | Qt::TextDontClip, text);

    const QFontMetrics note_metrics(plain);
    area.setLeft(area.left() + metrics.horizontalAdvance(text) + kPadding + 2);
    if (cell.note.isEmpty() || area.width() < 4 * note_metrics.averageCharWidth()) return;
    painter.setFont(plain);
    painter.setPen(theme().muted_text);
    painter.drawText(area, Qt::AlignVCenter,
                     note_metrics.elidedText(cell.note, Qt::ElideRight, area.width()));
  }

  const KeyedTreeModel& rows_;
  const RowView& view_;
};

}  // namespace

RowView::RowView(KeyedTreeModel& rows, QWidget* parent)
    : QTreeView(parent), rows_(rows), order_(new RowOrder(rows, this)) {
  setAccessibleName(rows.columns().front().title + " table");
  setHeader(new SortHeader(this));
  header()->setAccessibleName("Column titles");
  QTreeView::setModel(order_);
  setItemDelegate(new CellPainter(rows, this));
  setFrameShape(NoFrame);
  setUniformRowHeights(true);
  setAllColumnsShowFocus(true);
  setIndentation(12);
  setHorizontalScrollMode(ScrollPerPixel);
  header()->setStretchLastSection(false);
  header()->setSortIndicatorClearable(true);
  header()->setSortIndicator(-1, Qt::AscendingOrder);
  setSortingEnabled(true);
  header()->setSortIndicatorShown(false);
  connect(header(), &QHeaderView::sortIndicatorChanged, this, [this] { header()->viewport()->update(); });
  connect(header(), &QHeaderView::sectionResized, this, [this] {
    if (!fitting_ && header()->underMouse() && QGuiApplication::mouseButtons() != Qt::NoButton) {
      sized_by_user_ = true;
    }
  });
  connect(this, &QTreeView::expanded, this, [this](const QModelIndex& at) { remember_expansion(at, true); });
  connect(this, &QTreeView::collapsed, this,
          [this](const QModelIndex& at) { remember_expansion(at, false); });
  build_column_menu();
  add_export_actions(*this);
}

void RowView::build_column_menu() {
  column_menu_ = new QMenu(this);
  column_menu_->setToolTipsVisible(true);
  for (int column = 1; column < rows_.columnCount(); ++column) {
    const TableColumn& wanted = rows_.columns()[column];
    QAction* action = column_menu_->addAction(wanted.title);
    action->setToolTip(rows_.headerData(column, Qt::Horizontal, Qt::ToolTipRole).toString());
    action->setCheckable(true);
    action->setChecked(!wanted.starts_hidden);
    action->setData(!wanted.starts_hidden);  // Whether it is wanted; the check mark says whether it is shown.
    setColumnHidden(column, wanted.starts_hidden);
    connect(action, &QAction::triggered, this, [this, column](bool shown) {
      chosen_by_user_ = true;
      action_of(column).setData(shown);
      sized_by_user_ = false;
      fit_columns();
      updateGeometries();
      if (shown)
        horizontalScrollBar()->setValue(header()->sectionPosition(column) + columnWidth(column) -
                                        viewport()->width());
    });
  }
  header()->setContextMenuPolicy(Qt::CustomContextMenu);
  connect(header(), &QWidget::customContextMenuRequested, this,
          [this](QPoint position) { column_menu_->popup(header()->mapToGlobal(position)); });
}

QAction& RowView::action_of(int column) const { return *column_menu_->actions().at(column - 1); }

void RowView::offer_column(int column, bool offered) {
  QAction& action = action_of(column);
  if (action.isVisible() == offered) return;
  action.setVisible(offered);
  action.setChecked(offered);
  action.setData(offered);
  sized_by_user_ = false;
  fit_columns();
  horizontalScrollBar()->setValue(0);
}

bool RowView::is_column_wanted(int column) const {
  if (column == 0) return true;
  const QAction& action = action_of(column);
  return action.isVisible() && action.data().toBool();
}

QModelIndex RowView::from_rows(const QModelIndex& index) const { return order_->mapFromSource(index); }

QModelIndex RowView::to_rows(const QModelIndex& index) const { return order_->mapToSource(index); }

void RowView::set_filter(const QString& text) {
  order_->set_filter(text);
  scheduleDelayedItemsLayout();
  restore_expansion({}, 0, order_->rowCount() - 1);
}

void RowView::set_empty_message(const QString& title, const QString& hint) {
  empty_title_ = title;
  empty_hint_ = hint;
  setHeaderHidden(rows_.rowCount() == 0);
  setHorizontalScrollBarPolicy(rows_.rowCount() == 0 ? Qt::ScrollBarAlwaysOff : Qt::ScrollBarAsNeeded);
  if (order_->rowCount() == 0) viewport()->update();
}

void RowView::rowsInserted(const QModelIndex& parent, int first, int last) {
  QTreeView::rowsInserted(parent, first, last);
  scheduleDelayedItemsLayout();  // Expanding is then only noted, not laid out row by row.
  restore_expansion(parent, first, last);
  if (parent.isValid() && !order_->filtering()) setExpanded(parent, rows_.expanded(to_rows(parent)));
}

// A filter opens the way to each match. Returns whether one is among these rows or beneath them.
bool RowView::restore_expansion(const QModelIndex& parent, int first, int last) {
  bool any_match = false;
  for (int row = first; row <= last; ++row) {
    const QModelIndex index = order_->index(row, 0, parent);
    const QModelIndex source = to_rows(index);
    const int child_count = order_->rowCount(index);
    const bool match_beneath = restore_expansion(index, 0, child_count - 1);
    if (child_count > 0) setExpanded(index, order_->filtering() ? match_beneath : rows_.expanded(source));
    any_match = any_match || match_beneath || order_->filterAcceptsRow(source.row(), source.parent());
  }
  return any_match;
}

void RowView::remember_expansion(const QModelIndex& index, bool expanded) {
  if (!order_->filtering()) rows_.set_expanded(to_rows(index), expanded);
}

int RowView::natural_width(int column) const {
  const TableColumn& wanted = rows_.columns()[column];
  const int cell = fontMetrics().horizontalAdvance(wanted.widest_text) + (2 * kPadding) + 2 +
                   (wanted.has_sparkline ? kSparklineWidth : 0);
  return std::max({cell, header()->fontMetrics().horizontalAdvance(wanted.title) + (3 * kPadding),
                   header()->minimumSectionSize()});
}

int RowView::narrowest_name_width() const {
  const QString& widest = rows_.columns().front().widest_text;
  const int wanted = widest.isEmpty() ? kNarrowestNameCharacters * fontMetrics().horizontalAdvance('n')
                                      : fontMetrics().horizontalAdvance(widest) + (2 * kPadding);
  return std::min(wanted, viewport()->width() * kMostNamePercent / 100);
}

// As many whole columns as leave room for the names. Further ones that the user chose are a scroll away.
void RowView::fit_columns() {
  if (sized_by_user_ || fitting_) return;
  const QScopedValueRollback guard(fitting_, true);
  const int narrowest = narrowest_name_width();
  int name_width = viewport()->width();
  bool fits = true;
  for (int column = 1; column < rows_.columnCount(); ++column) {
    const bool wanted = is_column_wanted(column) && (!chosen_by_user_ || action_of(column).isChecked());
    const int width = natural_width(column);
    if (wanted) fits = fits && name_width - width >= narrowest;
    const bool shown = wanted && (fits || chosen_by_user_);
    action_of(column).setChecked(shown);
    if (isColumnHidden(column) == shown) setColumnHidden(column, !shown);
    if (shown) header()->resizeSection(column, width);
    if (shown && fits) name_width -= width;
  }
  header()->resizeSection(0, name_width);
}

void RowView::resizeEvent(QResizeEvent* event) {
  fit_columns();
  QTreeView::resizeEvent(event);
}

void RowView::paintEvent(QPaintEvent* event) {
  QTreeView::paintEvent(event);
  if (order_->rowCount() > 0) return;
  QPainter painter(viewport());
  if (rows_.rowCount() > 0) {
    paint_empty_message(painter, viewport()->rect(), "Nothing matches the filter",
                        "Clear it to see every row.");
  } else {
    paint_empty_message(painter, viewport()->rect(), empty_title_, empty_hint_);
  }
}

}  // namespace stepscope
