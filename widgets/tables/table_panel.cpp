#include "widgets/tables/table_panel.h"

#include <QBoxLayout>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QScopedValueRollback>
#include <QToolButton>

#include <algorithm>
#include <memory>

#include "model/analysis/gpu/device_work.h"
#include "widgets/shared/recording_commands.h"
#include "widgets/tables/row_view.h"

namespace stepscope {
namespace {

constexpr int kOneLineBarWidth = 520;
// In a low panel, a row more is worth a tighter bar.
constexpr int kLowHeight = 260;
constexpr int kLowOneLineBarWidth = 380;

}  // namespace

TablePanel::TablePanel(Session& session, std::vector<TableColumn> columns, Build build, QWidget* parent)
    : QWidget(parent),
      session_(session),
      rows_(new KeyedTreeModel(std::move(columns), this)),
      view_(new RowView(*rows_, this)),
      refresher_(session, *this, [this, build](const ViewState& state, const std::stop_token& stop) {
        return [this, table = std::make_shared<Table>(build(state, stop))] { show_table(std::move(*table)); };
      }) {
  build_bar();
  auto* layout = new QVBoxLayout(this);
  layout->setContentsMargins({});
  layout->setSpacing(0);
  layout->addLayout(bar_);
  layout->addWidget(view_, 1);
  setFocusProxy(view_);
  view_->set_empty_message(QStringLiteral("Adding up…"), {});

  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this,
          [this](const QItemSelection& added) {
            if (!added.isEmpty()) choose(added.first().topLeft());
          });
  connect(view_, &QTreeView::clicked, this, &TablePanel::choose);
  connect(view_, &QTreeView::activated, this,
          [this](const QModelIndex& index) { activate(view_->to_rows(index.siblingAtColumn(0))); });
}

void TablePanel::build_bar() {
  auto* filter = new QLineEdit(this);
  filter->setPlaceholderText("Filter");
  filter->setAccessibleName("Filter");
  filter->setClearButtonEnabled(true);
  filter->setMinimumWidth(fontMetrics().horizontalAdvance("Filter") * 2);
  connect(filter, &QLineEdit::textChanged, this, [this](const QString& text) {
    const QScopedValueRollback guard(updating_, true);
    view_->selectionModel()->clear();  // Or hiding the selected row would select its neighbour.
    view_->set_filter(text);
    chosen_here_.reset();
    mark_selection();
  });

  caption_ = new QLabel(this);
  caption_->setTextFormat(Qt::PlainText);
  caption_->setWordWrap(true);
  caption_->setForegroundRole(QPalette::PlaceholderText);
  caption_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  offer_button_ = new QToolButton(this);
  offer_button_->setObjectName("offer");
  offer_button_->hide();
  offer_button_->setFixedHeight(fontMetrics().height() + 6);
  caption_->setMinimumHeight(offer_button_->height());  // The rows stay put when the button appears.
  connect(offer_button_, &QToolButton::clicked, this, [this] { select_subject(session_, offered_); });

  record_button_ = new QToolButton(this);
  record_button_->setObjectName("record");
  record_button_->setText(QString("Record %1 in full").arg(kStepsInFull));
  record_button_->setToolTip(QString("Record the next %1 steps with their operators").arg(kStepsInFull));
  record_button_->setFixedHeight(offer_button_->height());
  record_button_->hide();
  connect(record_button_, &QToolButton::clicked, this,
          [this] { record_in_full(session_, *session_.snapshot()); });

  auto* scope = new QHBoxLayout;
  scope->addWidget(caption_, 1);
  scope->addWidget(offer_button_);
  scope->addWidget(record_button_);
  bar_ = new QBoxLayout(QBoxLayout::TopToBottom);
  bar_->setContentsMargins(6, 4, 6, 4);
  bar_->setSpacing(4);
  auto* tools = new QHBoxLayout;
  tools->addWidget(filter, 1);
  auto* columns = new QToolButton(this);
  columns->setText("Columns");
  columns->setToolTip("Choose the columns. Until you do, those that fit are shown.");
  columns->setAutoRaise(true);
  columns->setMenu(view_->column_menu());
  columns->setPopupMode(QToolButton::InstantPopup);
  tools->addWidget(columns);
  bar_->addLayout(tools, 1);
  bar_->addLayout(scope, 3);
}

void TablePanel::resizeEvent(QResizeEvent* /*event*/) {
  const bool wide = width() >= (height() < kLowHeight ? kLowOneLineBarWidth : kOneLineBarWidth);
  bar_->setDirection(wide ? QBoxLayout::LeftToRight : QBoxLayout::TopToBottom);
  caption_->setIndent(wide ? 6 : 2);
}

void TablePanel::show_table(Table table) {
  const QScopedValueRollback guard(updating_, true);
  const QPersistentModelIndex selected = view_->selectionModel()->selectedRows().value(0);
  view_->setAutoScroll(false);
  view_->setRootIsDecorated(
      std::ranges::any_of(table.rows, [](const TableRow& it) { return !it.children.empty(); }));
  const ViewState state = ViewState::of(session_);
  const Step* step = state.selected_step();
  record_button_->setVisible(state.live && table.rows.empty() && step && step->detail == StepDetail::Light);
  rows_->set_rows(std::move(table.rows));
  if (!selected.isValid()) chosen_here_.reset();
  view_->set_empty_message(table.empty_title, table.empty_hint);
  caption_->setText(table.caption);
  offer_button_->setVisible(table.offer.has_value());
  if (table.offer) {
    offer_button_->setText(table.offer->text);
    offered_ = table.offer->subject;
  }
  mark_selection();
  view_->setAutoScroll(true);
}

void TablePanel::choose(const QModelIndex& shown_row) {
  if (updating_) return;
  const Selection subject = rows_->subject(view_->to_rows(shown_row));
  if (subject != Selection{}) select_row(subject);
  chosen_here_ = session_.selection();
}

void TablePanel::mark_selection() {
  const Selection& selection = session_.selection();
  if (chosen_here_ == selection) return;
  chosen_here_.reset();
  const QModelIndex row = view_->from_rows(row_of(selection));
  if (!row.isValid()) {
    view_->clearSelection();
    revealed_.reset();
    return;
  }
  view_->selectionModel()->setCurrentIndex(row,
                                           QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  if (std::exchange(revealed_, selection) != selection) view_->scrollTo(row);
}

QModelIndex TablePanel::row_of(const Selection& /*selection*/) const { return {}; }

void TablePanel::select_row(const Selection& subject) { select_subject(session_, subject); }

void TablePanel::activate(const QModelIndex& row) {
  const Selection subject = rows_->subject(row);
  if (subject.parameter != ParameterId::None) Q_EMIT session_.view_requested(QStringLiteral("Tensor"));
}

QModelIndex TablePanel::find_row(const std::function<bool(const Selection&)>& wanted) const {
  return rows_->find(wanted);
}

void TablePanel::show_with_gpu_work(int column) {
  const auto follow = [this, column] {
    view_->offer_column(column, session_.process() && has_device_work(*session_.process()));
  };
  connect(&session_, &Session::snapshot_changed, this, follow);
  connect(&session_, &Session::selection_changed, this, follow);
  follow();
}

void TablePanel::sort_by(int column, Qt::SortOrder order) { view_->sortByColumn(column, order); }

}  // namespace stepscope
