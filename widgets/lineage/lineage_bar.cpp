#include "widgets/lineage/lineage_bar.h"

#include <QBoxLayout>
#include <QCompleter>
#include <QEvent>
#include <QLabel>
#include <QLineEdit>
#include <QStringListModel>
#include <QToolButton>

#include <map>

#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

// Each name of each parameter, with its model where several have that name, and its gradient and state.
QStringList tensor_paths(const Process& process) {
  const Catalog& catalog = process.catalog;
  std::map<ParameterId, QStringList> endings;
  for (const auto& [key, log] : process.history.bindings) {
    if (key.role == BindingRole::Gradient) endings[key.parameter] << ".grad";
    if (key.role == BindingRole::OptimizerState)
      endings[key.parameter] << '.' + display_text(catalog.text(key.name));
  }
  std::multimap<std::string, std::pair<ParameterId, ModuleId>> owners;
  for (const auto& [id, parameter] : catalog.structure->parameters) {
    for (const Attribute& attribute : parameter.attributes) {
      owners.emplace(catalog.attribute_path(attribute), std::pair(id, attribute.module));
    }
  }
  QStringList paths;
  for (const auto& [path, owner] : owners) {
    const ModuleDefinition* module = catalog.module(owner.second);
    const QString name = display_text(module && owners.count(path) > 1 ? module->model + ':' + path : path);
    paths << name;
    for (const QString& ending : endings[owner.first]) paths << name + ending;
  }
  paths.removeDuplicates();
  return paths;
}

}  // namespace

LineageBar::LineageBar(const Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      field_(new QLineEdit(this)),
      completions_(new QStringListModel(this)),
      caption_(new QLabel(this)),
      error_(new QLabel(this)),
      offer_(add_button("offer", {}, {})),
      fit_(add_button("fit", "Fit", "Show the whole graph (0)")),
      save_(add_button("save", QStringLiteral("Save…"), "Save the graph as SVG or PNG")) {
  build_field();
  caption_->setObjectName("caption");
  caption_->setTextFormat(Qt::PlainText);
  caption_->setForegroundRole(QPalette::PlaceholderText);
  caption_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  caption_->installEventFilter(this);
  error_->setObjectName("error");
  error_->setTextFormat(Qt::PlainText);
  error_->setWordWrap(true);
  error_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  error_->hide();
  show_state({}, {}, false);

  auto* row = new QHBoxLayout;
  row->addWidget(field_, 1);
  row->addSpacing(6);
  row->addWidget(caption_, 2);
  for (QToolButton* button : {offer_, fit_, save_}) row->addWidget(button);
  auto* layout = new QVBoxLayout(this);
  layout->setContentsMargins(6, 4, 6, 4);
  layout->setSpacing(4);
  layout->addLayout(row);
  layout->addWidget(error_);
  connect(offer_, &QToolButton::clicked, this, &LineageBar::offer_taken);
  connect(fit_, &QToolButton::clicked, this, &LineageBar::fit_requested);
  connect(save_, &QToolButton::clicked, this, &LineageBar::save_requested);
}

void LineageBar::build_field() {
  field_->setPlaceholderText("Tensor ID or parameter");
  field_->setAccessibleName(field_->placeholderText());
  field_->setToolTip("412, #412 v2, fc.weight, fc.weight.grad or fc.weight.exp_avg");
  field_->setClearButtonEnabled(true);
  field_->setMinimumWidth(fontMetrics().horizontalAdvance(field_->placeholderText()) + 16);
  field_->setMaximumWidth(320);
  field_->installEventFilter(this);
  auto* completer = new QCompleter(completions_, field_);
  completer->setCaseSensitivity(Qt::CaseInsensitive);
  completer->setFilterMode(Qt::MatchContains);
  field_->setCompleter(completer);
  connect(completer, qOverload<const QString&>(&QCompleter::activated), this, &LineageBar::look_up_requested);
  connect(field_, &QLineEdit::textEdited, this, [this] { show_error({}); });
  connect(field_, &QLineEdit::returnPressed, this, [this] {
    if (!field_->text().trimmed().isEmpty()) Q_EMIT look_up_requested(field_->text());
  });
}

QToolButton* LineageBar::add_button(const QString& name, const QString& text, const QString& tooltip) {
  auto* button = new QToolButton(this);
  button->setObjectName(name);
  button->setText(text);
  button->setToolTip(tooltip);
  button->setFixedHeight(fontMetrics().height() + 6);
  return button;
}

bool LineageBar::eventFilter(QObject* watched, QEvent* event) {
  if (watched == caption_ && event->type() == QEvent::Resize) fit_caption();
  if (watched == field_ && event->type() == QEvent::FocusIn) update_completions();
  return false;
}

void LineageBar::update_completions() {
  const auto process = session_.process();
  const QStringList paths = process ? tensor_paths(*process) : QStringList();
  if (paths != completions_->stringList()) completions_->setStringList(paths);
}

void LineageBar::fit_caption() {
  caption_->setText(caption_->fontMetrics().elidedText(whole_caption_, Qt::ElideMiddle, caption_->width()));
}

void LineageBar::show_state(const QString& caption, const QString& offer, bool has_picture) {
  whole_caption_ = caption;
  caption_->setToolTip(caption.isEmpty() ? QString() : tooltip_text(caption));
  fit_caption();
  offer_->setText(offer);
  offer_->setVisible(!offer.isEmpty());
  fit_->setEnabled(has_picture);
  save_->setEnabled(has_picture);
}

void LineageBar::show_error(const QString& error) {
  error_->setStyleSheet("color: " + theme().error.name());
  error_->setText(error);
  error_->setVisible(!error.isEmpty());
}

}  // namespace stepscope
