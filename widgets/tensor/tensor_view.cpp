#include "widgets/tensor/tensor_view.h"

#include <QBoxLayout>
#include <QKeyEvent>

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/analysis/tensor/choice.h"
#include "model/format/tensor_limits.h"
#include "widgets/shared/save_dialog.h"
#include "widgets/shared/text.h"
#include "widgets/tensor/copy_text.h"
#include "widgets/tensor/slice_bar.h"
#include "widgets/tensor/status_line.h"
#include "widgets/tensor/tensor_bar.h"
#include "widgets/tensor/tensor_status.h"
#include "widgets/tensor/value_panel.h"

namespace stepscope {

TensorView::TensorView(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      fetcher_(session),
      follower_(session, fetcher_),
      export_(session, fetcher_),
      bar_(new TensorBar(this)),
      caption_(new StatusLine(this)),
      slice_bar_(new SliceBar(this)),
      canvas_(new TensorCanvas(this)),
      values_(new ValuePanel(this)),
      status_(new StatusLine(this)) {
  auto* picture = new QHBoxLayout;
  picture->addWidget(canvas_, 1);
  picture->addWidget(values_);
  auto* layout = new QVBoxLayout(this);
  layout->setContentsMargins({});
  layout->setSpacing(0);
  for (QWidget* part : std::initializer_list<QWidget*>{bar_, slice_bar_, caption_}) layout->addWidget(part);
  layout->addLayout(picture, 1);
  layout->addWidget(status_);
  setFocusProxy(canvas_);
  connect_controls();
  present();
}

void TensorView::connect_controls() {
  connect(&follower_, &TensorFollower::changed, this, &TensorView::present);
  connect(canvas_, &TensorCanvas::changed, this, &TensorView::on_canvas_changed);
  connect(bar_, &TensorBar::tensor_chosen, this,
          [this](const BindingKey& key) { session_.show_values(key); });
  connect(bar_, &TensorBar::parameter_chosen, this, [this](ParameterId parameter) {
    BindingKey same_role = tensor_.value_or(BindingKey{.role = BindingRole::Gradient});
    same_role.parameter = parameter;
    const Process& process = *follower_.process();
    const bool exists = std::ranges::count(tensors_of_parameter(process, parameter), same_role) > 0;
    session_.show_values(exists ? same_role : tensor_meant(process, parameter));
    canvas_->setFocus();
  });
  connect(bar_, &TensorBar::copy_chosen, &follower_, &TensorFollower::choose_copy);
  connect(bar_, &TensorBar::arrangement_chosen, this, [this](Arrangement arrangement) {
    slicing_.arrangement = arrangement;
    present();
  });
  connect(slice_bar_, &SliceBar::chosen, this, [this](const Slicing& slicing) {
    slicing_ = slicing;
    present();
  });
  connect(bar_->fetch, &QAction::triggered, &follower_, &TensorFollower::fetch);
  connect(bar_->jump, &QAction::triggered, this, [this] { jump(false); });
  connect(bar_->export_file, &QAction::triggered, this, &TensorView::ask_where_to_export);
  for (QAction* toggle : {bar_->log_scale, bar_->pin, bar_->difference}) {
    connect(toggle, &QAction::triggered, this, &TensorView::present);
  }
  connect(&export_, &TensorExport::finished, this, [this](const QString& message, bool failed) {
    news_ = message;
    news_is_bad_ = failed;
    present();
  });
}

QString TensorView::caption() const { return caption_->text(); }
QString TensorView::status() const { return status_->text(); }

void TensorView::showEvent(QShowEvent* /*event*/) { follower_.set_active(true); }
void TensorView::hideEvent(QHideEvent* /*event*/) { follower_.set_active(false); }

bool TensorView::can_be_whole(const TensorCopy& copy) const {
  return copy.is_whole() || fetcher_.can_get_tiles(copy);
}

void TensorView::update_pin() {
  const Process* owner = pin_ ? session_.snapshot()->find(pin_->process) : nullptr;
  if (pin_ && !owner) bar_->pin->setChecked(false);
  if (!bar_->pin->isChecked()) {
    pin_.reset();
    bar_->difference->setChecked(false);
    return;
  }
  if (!pin_) {
    const Process& process = *follower_.process();
    const CopyHead& head = *follower_.copy()->head;
    pin_ = Pin{process.stream, follower_.copy(), tensor_path_text(process, head.tensor),
               QString::fromStdString(step_text_of_copy(process, head))};
  } else if (const TensorCopyPtr newer =
                 owner->tensors ? owner->tensors->find(pin_->copy->head->id) : nullptr) {
    pin_->copy = newer;
  }
  fetcher_.want_whole(pin_->process, *pin_->copy);
}

QString TensorView::pin_text() const {
  const Process* owner = session_.snapshot()->find(pin_->process);
  if (owner && owner != follower_.process().get()) {
    return display_text(owner->label()) + ", " + pin_->path + ", " + pin_->step;
  }
  return pin_->copy->head->tensor == tensor_ ? pin_->step : pin_->path + ", " + pin_->step;
}

QString TensorView::obstacle_to_difference() const {
  const TensorCopy& copy = *follower_.copy();
  if (copy.head == pin_->copy->head) return "This is the pinned copy; choose or fetch another.";
  if (copy.head->sizes != pin_->copy->head->sizes) return "No difference: the pinned copy has another shape.";
  if (!can_be_whole(copy) || !can_be_whole(*pin_->copy))
    return "No difference: it needs every element of both copies.";
  return copy.is_whole() && pin_->copy->is_whole() ? QString() : "Fetching every element for the difference…";
}

std::optional<ElementSummary> TensorView::summary_for(const ElementSource& source) {
  if (std::exchange(summarised_, source) != source) {
    difference_summary_.reset();
    summary_job_.cancel();
    if (source.baseline) {
      summary_job_.start([source](const std::stop_token& stop) { return summarise_elements(source, stop); },
                         [this](ElementSummary summary) {
                           difference_summary_ = std::move(summary);
                           present();
                         });
    }
  }
  return source.baseline ? difference_summary_ : summary_of(*source.copy->head);
}

void TensorView::present() {
  const Process* process = follower_.process().get();
  const TensorCopyPtr copy = follower_.copy();
  if (std::exchange(tensor_, follower_.tensor()) != follower_.tensor()) canvas_->start_afresh();
  if (const auto head = copy ? copy->head : nullptr; std::exchange(head_, head) != head) {
    news_.clear();
    jump_job_.cancel();
  }
  update_pin();
  bar_->show_tensor(process, tensor_, session_.live());
  bar_->show_copies(process, follower_.copies(), copy);
  if (const auto absence = why_no_values(session_, follower_)) {
    summarised_ = {};
    canvas_->show_message(absence->reason, absence->remedy);
  } else {
    present_values(copy);
  }

  const std::optional<ShownTensor>& shown = canvas_->shown();
  const bool has_choice = shown && sizes_.size() > 2;
  const Arrangement arrangement = shown ? shown->plane.slicing().arrangement : Arrangement::Matrix;
  bar_->show_arrangement(has_choice ? std::optional(arrangement) : std::nullopt,
                         shown && can_be_whole(*copy));
  if (arrangement == Arrangement::Slice) slice_bar_->show_slicing(sizes_, slicing_);
  slice_bar_->setVisible(arrangement == Arrangement::Slice);
  values_->show_tensor(shown);
  values_->setVisible(shown.has_value());
  bar_->jump->setEnabled(shown.has_value());
  bar_->log_scale->setEnabled(shown.has_value());
  bar_->pin->setEnabled(pin_ || (shown && can_be_whole(*copy)));
  bar_->difference->setEnabled(pin_.has_value());
  bar_->export_file->setEnabled(copy && can_be_whole(*copy) && !export_.busy());
  update_status();
}

void TensorView::present_values(const TensorCopyPtr& copy) {
  if (std::exchange(sizes_, copy->head->sizes) != copy->head->sizes) slicing_ = natural_slicing(sizes_);
  ElementSource source{copy};
  if (bar_->difference->isChecked()) {
    if (copy->head->sizes == pin_->copy->head->sizes) fetcher_.want_whole(follower_.process()->stream, *copy);
    if (obstacle_to_difference().isEmpty()) source.baseline = pin_->copy;
  }
  const std::optional<ElementSummary> summary = summary_for(source);
  if (!summary) {
    canvas_->show_message("Subtracting…", {});
    return;
  }
  const auto scaling = bar_->log_scale->isChecked() ? ElementScaling::SymmetricLog : ElementScaling::Linear;
  canvas_->show_tensor({source, TensorPlane(sizes_, can_be_whole(*copy) ? slicing_ : Slicing{}), *summary,
                        ElementScale(*summary, scaling)});
}

void TensorView::on_canvas_changed() {
  const TensorRaster* raster = canvas_->raster();
  if (raster &&
      (raster->origin == BinOrigin::Missing || raster->missing_tiles.size() <= kMostTilesFetchedUnasked)) {
    fetcher_.want_tiles(follower_.process()->stream, *canvas_->shown()->source.copy, raster->missing_tiles);
  }
  update_status();
}

void TensorView::update_status() {
  const std::optional<ShownTensor>& shown = canvas_->shown();
  const TensorCopyPtr& copy = follower_.copy();
  QString caption =
      copy && holds_values(copy->head->outcome) ? copy_caption(*follower_.process(), *copy->head) : "";
  if (shown && bar_->log_scale->isChecked()) caption += " · log colours";
  const bool is_difference = shown && shown->source.baseline;
  if (pin_ && !is_difference && !caption.isEmpty()) caption += " · pinned: " + pin_text();
  caption_->set_text(is_difference ? "Difference from " + pin_text() + ':' : QString(), caption);

  QStringList warnings{news_is_bad_ ? news_ : QString()};
  QStringList remarks{export_.busy() ? "Exporting…" : (news_is_bad_ ? QString() : news_)};
  if (copy) remarks << waiting_text(session_, follower_);
  if (shown) {
    if (session_.paused() && !copy->is_whole() && fetcher_.can_get_tiles(*copy)) {
      warnings << "No elements arrive while the views are paused.";
    }
    if (bar_->difference->isChecked()) warnings << obstacle_to_difference();
    warnings << shortfall_text(*canvas_, fetcher_.can_get_tiles(*copy), session_.live());
    remarks << picture_text(*canvas_);
  }
  warnings << mismatch_text(session_, follower_);
  for (QStringList* parts : {&warnings, &remarks}) parts->removeAll(QString());
  status_->set_text(warnings.join(' '), remarks.join(' '));
}

void TensorView::jump(bool to_largest) {
  if (!canvas_->shown()) return;
  const ShownTensor& shown = *canvas_->shown();
  const std::optional<std::uint64_t> first = shown.summary.first_non_finite;
  const std::optional<std::uint64_t> marked = canvas_->marked();
  if (to_largest || !first) {
    if (const auto largest = shown.summary.largest_magnitude) go_to(*largest);
  } else if (!marked || std::isfinite(shown.source.at(*marked).value_or(0))) {
    go_to(*first);
  } else {
    jump_job_.start([source = shown.source, from = *marked](
                        const std::stop_token& stop) { return non_finite_after(source, from, stop); },
                    [this, first](std::optional<std::uint64_t> next) { go_to(next.value_or(*first)); });
  }
}

void TensorView::go_to(std::uint64_t element) {
  slicing_.index = unravel_index(element, sizes_);
  present();
  canvas_->go_to(element);
}

void TensorView::ask_where_to_export() {
  const Process& process = *follower_.process();
  const ElementSource source = canvas_->shown() ? canvas_->shown()->source : ElementSource{follower_.copy()};
  const QString name = tensor_path_text(process, *tensor_) +
                       QString("-step%1").arg(step_of_copy(process, *head_)) +
                       (source.baseline ? "-difference" : "");
  ask_for_save_path(*this, {"Export every element", {}, name, {"NumPy array (*.npy)"}},
                    [this, source, stream = process.stream](const QString& path, Overwrite overwrite) {
                      export_.start(stream, source, path, overwrite);
                      present();
                    });
}

void TensorView::keyPressEvent(QKeyEvent* event) {
  const std::map<int, QAction*> actions{{Qt::Key_F, bar_->fetch},      {Qt::Key_J, bar_->jump},
                                        {Qt::Key_L, bar_->log_scale},  {Qt::Key_P, bar_->pin},
                                        {Qt::Key_X, bar_->difference}, {Qt::Key_E, bar_->export_file}};
  const auto found = actions.find(event->key());
  if (event->key() == Qt::Key_J && event->modifiers() == Qt::ShiftModifier) {
    jump(true);
  } else if (found == actions.end() || event->modifiers() != Qt::NoModifier) {
    QWidget::keyPressEvent(event);
  } else if (found->second->isEnabled()) {
    found->second->trigger();
  }
}

QStringList TensorView::page_names() { return {"matrix", "slice", "filters", "value", "log", "jump"}; }

bool TensorView::show_page(const QString& name) {
  for (const QString& part : name.split('/')) {
    const qsizetype page = page_names().indexOf(part);
    if (page < 0) return false;
    if (page <= raw(Arrangement::Filters) && sizes_.size() > 2)
      slicing_.arrangement = static_cast<Arrangement>(page);
    if (part == "value" && tensor_) session_.show_values({tensor_->parameter, BindingRole::Value});
    if (part == "log") bar_->log_scale->setChecked(true);
    present();
    if (part == "jump") jump(false);
  }
  return true;
}

}  // namespace stepscope
