#include "widgets/tensor/tensor_bar.h"

#include <QAbstractItemView>
#include <QComboBox>
#include <QCompleter>
#include <QLineEdit>
#include <QStylePainter>

#include <algorithm>
#include <set>

#include "model/analysis/inventory.h"
#include "model/analysis/tensor/choice.h"
#include "widgets/shared/text.h"
#include "widgets/tensor/copy_text.h"

namespace stepscope {
namespace {

constexpr int kWidestListPx = 640;

// A list that is narrower than its text would cut it in the middle of a letter.
class ElidingBox final : public QComboBox {
 public:
  using QComboBox::QComboBox;

 private:
  void paintEvent(QPaintEvent* event) override {
    if (isEditable() || currentIndex() < 0) return QComboBox::paintEvent(event);
    QStyleOptionComboBox option;
    initStyleOption(&option);
    const int room_px =
        style()->subControlRect(QStyle::CC_ComboBox, &option, QStyle::SC_ComboBoxEditField, this).width() - 2;
    QString& text = option.currentText;
    if (fontMetrics().horizontalAdvance(text) > room_px) text = text.section(QStringLiteral(" · "), 0, 0);
    text = fontMetrics().elidedText(text, Qt::ElideMiddle, room_px);
    QStylePainter painter(this);
    painter.drawComplexControl(QStyle::CC_ComboBox, option);
    painter.drawControl(QStyle::CE_ComboBoxLabel, option);
  }
};

// Changes only the items that differ, so that an open list stays as it is.
void set_items(QComboBox& box, const QStringList& texts) {
  while (box.count() > texts.size()) box.removeItem(box.count() - 1);
  qsizetype longest = 0;
  for (int item = 0; item < texts.size(); ++item) {
    if (item < box.count() && box.itemText(item) != texts[item]) box.setItemText(item, texts[item]);
    if (texts[item].size() > texts[longest].size()) longest = item;
  }
  box.addItems(texts.mid(box.count()));
  box.setEnabled(!texts.isEmpty());
  box.view()->setMinimumWidth(
      std::min(kWidestListPx, box.fontMetrics().horizontalAdvance(texts.value(longest)) + 44));
}

template <typename Item>
void set_current(QComboBox& box, const std::vector<Item>& listed, const Item& item) {
  const auto found = std::ranges::find(listed, item);
  const int index = found == listed.end() ? -1 : static_cast<int>(found - listed.begin());
  if (index != box.currentIndex()) box.setCurrentIndex(index);
}

}  // namespace

TensorBar::TensorBar(QWidget* parent)
    : QToolBar(parent),
      parameters_(add_box("Parameter", 10)),
      roles_(add_box("Role", 8)),
      copies_(add_box("Copy", 9)) {
  setStyleSheet(
      "QToolBar { spacing: 2px; }"
      "QToolButton { padding: 3px 1px; border: none; border-radius: 3px; }"
      "QToolButton:hover { background: palette(mid); }"
      "QToolButton:checked { background: palette(highlight); }");
  setAccessibleName("Tensor tools");
  if (auto* more = findChild<QWidget*>("qt_toolbar_ext_button")) more->setAccessibleName("More tools");
  parameters_->setEditable(true);
  parameters_->setInsertPolicy(QComboBox::NoInsert);
  parameters_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
  parameters_->setMaximumWidth(420);
  parameters_->lineEdit()->setPlaceholderText("Parameter");
  parameters_->lineEdit()->setStyleSheet("border: none; padding: 0");
  parameters_->completer()->setCompletionMode(QCompleter::PopupCompletion);
  parameters_->completer()->setFilterMode(Qt::MatchContains);
  parameters_->setToolTip("Type to search. In a saved capture, those in italics have no copy.");
  roles_->setToolTip("Its gradient, its value or its optimizer state");
  copies_->setToolTip("The copies that were kept");
  copies_->setPlaceholderText("no copy");

  fetch =
      add_button("Fetch", "Have the running job copy this tensor in its next step, if it is no larger than " +
                              fetch_cap_text() + " (F)");
  arrangements_ = add_box("Arrangement", 5);
  arrangements_action_ = actions().back();
  arrangements_->addItems({"Matrix", "Slice", "Filters"});
  arrangements_->setToolTip(
      "The first dimension against all the others; any two dimensions; or a tile for each kernel");
  jump = add_button("Jump", "Go to the next NaN or Inf, or else to the largest magnitude (J)");
  log_scale = add_button("Log", "Colours on a symmetric logarithmic scale (L)", true);
  pin = add_button("Pin", "Keep this copy, to compare others with it (P)", true);
  difference = add_button("Diff", "Show this copy minus the pinned one (X)", true);
  export_file = add_button("Export", "Write every element as a .npy file (E)");

  connect(parameters_, &QComboBox::activated, this,
          [this](int item) { Q_EMIT parameter_chosen(listed_parameters_[item]); });
  connect(roles_, &QComboBox::activated, this,
          [this](int item) { Q_EMIT tensor_chosen(BindingKey(listed_tensors_[item])); });
  connect(copies_, &QComboBox::activated, this,
          [this](int item) { Q_EMIT copy_chosen(listed_copies_[item]->id); });
  connect(arrangements_, &QComboBox::activated, this,
          [this](int item) { Q_EMIT arrangement_chosen(static_cast<Arrangement>(item)); });
}

QComboBox* TensorBar::add_box(const QString& name, int least_characters) {
  auto* box = new ElidingBox(this);
  box->setObjectName(name.toLower());
  box->setAccessibleName(name);
  box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  box->setIconSize({0, 0});
  box->setMinimumContentsLength(least_characters);
  box->setStyleSheet("QComboBox { combobox-popup: 0; }");
  box->setMaxVisibleItems(20);
  addWidget(box);
  return box;
}

QAction* TensorBar::add_button(const QString& text, const QString& tooltip, bool checkable) {
  QAction* action = addAction(text);
  action->setToolTip(tooltip);
  action->setCheckable(checkable);
  return action;
}

void TensorBar::list_parameters(const Process& process) {
  Inventory inventory = take_inventory(process);
  inventory.parameters.merge(inventory.buffers);
  QStringList paths;
  listed_parameters_.clear();
  for (const auto& [id, name] : inventory.parameters) {
    listed_parameters_.push_back(id);
    paths << display_text(inventory.has_several_models ? name.model + ':' + name.path : name.path);
  }
  set_items(*parameters_, paths);
  marked_from_.reset();
}

void TensorBar::mark_parameters_with_copies(const Process& process, bool live) {
  const auto shelf = live ? nullptr : process.tensors;
  if (marked_from_.lock() == shelf && (shelf || !parameters_->itemData(0, Qt::FontRole).isValid())) return;
  marked_from_ = shelf;
  std::set<ParameterId> kept;
  for (const BindingKey& key : shelf ? shelf->tensors() : std::vector<BindingKey>{})
    kept.insert(key.parameter);
  QFont font = this->font();
  for (int item = 0; item < parameters_->count(); ++item) {
    font.setItalic(!kept.contains(listed_parameters_[item]));
    parameters_->setItemData(item, shelf ? QVariant(font) : QVariant(), Qt::FontRole);
  }
}

void TensorBar::show_tensor(const Process* process, const std::optional<BindingKey>& tensor, bool live) {
  const auto structure = process ? process->catalog.structure : nullptr;
  if (std::exchange(structure_, structure) != structure) list_parameters(process ? *process : Process{});
  if (process) mark_parameters_with_copies(*process, live);
  set_current(*parameters_, listed_parameters_, tensor ? tensor->parameter : ParameterId::None);

  listed_tensors_ = tensor ? tensors_of_parameter(*process, tensor->parameter) : std::vector<BindingKey>{};
  if (tensor && std::ranges::count(listed_tensors_, *tensor) == 0) listed_tensors_.push_back(*tensor);
  QStringList roles;
  for (const BindingKey& key : listed_tensors_) roles << tensor_role_text(*process, key);
  set_items(*roles_, roles);
  set_current(*roles_, listed_tensors_, tensor.value_or(BindingKey{}));
  fetch->setVisible(live);
  fetch->setEnabled(tensor && !process->ended);
}

void TensorBar::show_copies(const Process* process, const std::vector<TensorCopyPtr>& copies,
                            const TensorCopyPtr& shown) {
  const auto head_of = [](const TensorCopyPtr& copy) { return copy->head; };
  if (copies.empty() || !std::ranges::equal(copies, listed_copies_, {}, head_of)) {
    listed_copies_.clear();
    QStringList labels;
    for (const TensorCopyPtr& copy : copies) {
      listed_copies_.push_back(copy->head);
      labels << copy_label(*process, *copy);
    }
    set_items(*copies_, labels);
  }
  set_current(*copies_, listed_copies_, shown ? shown->head : nullptr);
}

void TensorBar::show_arrangement(std::optional<Arrangement> arrangement, bool can_change) {
  arrangements_action_->setVisible(arrangement.has_value());
  arrangements_action_->setEnabled(can_change);
  if (arrangement) arrangements_->setCurrentIndex(raw(*arrangement));
}

}  // namespace stepscope
