#include "widgets/gradients/gradient_view.h"

#include <QBoxLayout>
#include <QButtonGroup>
#include <QComboBox>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QPainter>
#include <QStackedWidget>
#include <QToolButton>

#include "widgets/gradients/flow_page.h"
#include "widgets/gradients/gradient_text.h"
#include "widgets/gradients/heatmap_page.h"
#include "widgets/gradients/histogram_page.h"
#include "widgets/gradients/norms_page.h"
#include "widgets/shared/painting.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostUnfolded = 32;   // Parameters: about what a low panel can still tell apart.
constexpr std::size_t kMostInOrder = 1000;  // Beyond it even the folded rows may not fit.

enum PageIndex : std::uint8_t { kHeatmap, kFlow, kHistograms, kNorms };

struct MetricChoice {
  const char* key;
  const char* title;
  Metric metric;
};

struct Page {
  const char* title;
  const char* tooltip;
  std::vector<MetricChoice> metrics;
};

const std::vector<Page>& pages() {
  constexpr MetricChoice kNorm{"norm", "Norm", Metric::Norm};
  constexpr MetricChoice kRms{"rms", "RMS", Metric::Rms};
  constexpr MetricChoice kUpdate{"update", "Update ÷ weight", Metric::UpdateRatio};
  constexpr MetricChoice kWeights{"weights", "Weight RMS", Metric::WeightRms};
  static const std::vector<Page> all{
      {"Heatmap",
       "Every parameter in every step",
       {kNorm,
        kRms,
        kUpdate,
        {"zeros", "Share of zeros", Metric::Zeros},
        {"non-finite", "NaN and Inf", Metric::NonFinite},
        {"unclipped", "Before clipping", Metric::NormBeforeClipping},
        kWeights}},
      {"Flow", "One step across the depth of the model", {kNorm, kRms, kUpdate, kWeights}},
      {"Histograms",
       "The magnitudes of one tensor's elements over steps",
       {{"gradients", "Gradient", Metric::Norm}, {"weights", "Weight", Metric::WeightRms}}},
      {"Norms", "The total norm and each parameter's over steps", {kNorm}},
  };
  return all;
}

QString name_of(const Page& page) { return QString(page.title).toLower(); }

// The style's own checked button is hard to tell from the others in a dark theme.
class FlatButton final : public QToolButton {
 public:
  using QToolButton::QToolButton;

 private:
  void paintEvent(QPaintEvent* event) override {
    if (!isChecked()) return QToolButton::paintEvent(event);
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(hasFocus() ? QPen(theme().selection) : Qt::NoPen);
    painter.setBrush(palette().highlight());
    painter.drawRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 3, 3);
    painter.setPen(theme().text);
    painter.drawText(rect(), Qt::AlignCenter, text());
  }
};

QToolButton* flat_button(const QString& text, const QString& tooltip, QWidget* parent) {
  auto* button = new FlatButton(parent);
  button->setObjectName(text.toLower());
  button->setText(text);
  button->setToolTip(tooltip);
  button->setAutoRaise(true);
  button->setFixedHeight(parent->fontMetrics().height() + 6);
  return button;
}

// On two lines, when one would cut the words short.
void wrap_halves(QBoxLayout& halves, int width) {
  const QMargins margins = halves.contentsMargins();
  const int needed = margins.left() + halves.itemAt(0)->sizeHint().width() + halves.spacing() +
                     halves.itemAt(1)->minimumSize().width() + margins.right();
  halves.setDirection(needed <= width ? QBoxLayout::LeftToRight : QBoxLayout::TopToBottom);
}

}  // namespace

GradientView::GradientView(Session& session, QWidget* parent)
    : QWidget(parent),
      context_(new GradientContext(session, this)),
      pages_(new QStackedWidget(this)),
      page_buttons_(new QButtonGroup(this)),
      metrics_(new QComboBox(this)),
      search_(new QLineEdit(this)),
      caption_(new QLabel(this)),
      chosen_metrics_(pages().size()) {
  setAccessibleName(QStringLiteral("Gradients"));
  // Before the pages connect, so that they look for a finding's parameters among all.
  connect(context_, &GradientContext::subject_chosen, this, [this] {
    if (context_->emphasis().of_finding) search_->clear();
  });
  pages_->addWidget(new HeatmapPage(*context_));
  pages_->addWidget(new FlowPage(*context_));
  pages_->addWidget(new HistogramPage(*context_));
  pages_->addWidget(new NormsPage(*context_));
  caption_->setObjectName("caption");
  caption_->setTextFormat(Qt::PlainText);
  caption_->setFont(chart_font());
  caption_->setForegroundRole(QPalette::PlaceholderText);
  caption_->setContentsMargins(8, 3, 4, 0);
  caption_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  auto* layout = new QVBoxLayout(this);
  layout->setContentsMargins({});
  layout->setSpacing(0);
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(bar_ = build_bar());
  layout->addWidget(caption_);
  layout->addWidget(pages_, 1);

  connect(context_, &GradientContext::changed, this, &GradientView::refresh);
  connect(&session, &Session::snapshot_changed, this, &GradientView::apply_choices);
  turn_to(kHeatmap);
}

QToolButton* GradientView::add_toggle(const QString& text, const QString& tooltip,
                                      std::optional<bool>& choice) {
  QToolButton* button = flat_button(text, tooltip, this);
  button->setCheckable(true);
  connect(button, &QToolButton::clicked, this, [this, &choice](bool checked) {
    choice = checked;
    apply_choices();
  });
  return button;
}

QWidget* GradientView::build_bar() {
  auto* bar = new QWidget(this);
  bar->setAutoFillBackground(true);
  auto* halves = new QBoxLayout(QBoxLayout::LeftToRight, bar);
  halves->setContentsMargins(6, 3, 6, 3);
  halves->setSpacing(2);
  auto* subject = new QHBoxLayout;
  auto* tools = new QHBoxLayout;
  halves->addLayout(subject);
  halves->addLayout(tools, 1);
  for (const Page& page : pages()) {
    QToolButton* button = flat_button(page.title, page.tooltip, bar);
    button->setCheckable(true);
    page_buttons_->addButton(button, static_cast<int>(page_buttons_->buttons().size()));
    subject->addWidget(button);
  }
  connect(page_buttons_, &QButtonGroup::idClicked, this, &GradientView::turn_to);

  const int height = fontMetrics().height() + 6;
  metrics_->setAccessibleName(QStringLiteral("Measure"));
  metrics_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  metrics_->setFixedHeight(height);
  connect(metrics_, &QComboBox::activated, this, [this](int index) {
    chosen_metrics_[pages_->currentIndex()] = index;
    apply_choices();
  });
  search_->setPlaceholderText(QStringLiteral("Search"));
  search_->setAccessibleName(QStringLiteral("Search parameters"));
  search_->setToolTip(QStringLiteral("Words of a parameter's path. * stands for anything."));
  search_->setClearButtonEnabled(true);
  search_->setFixedHeight(height);
  search_->setMinimumWidth(fontMetrics().horizontalAdvance(search_->placeholderText()) + 16);
  search_->setMaximumWidth(260);
  connect(search_, &QLineEdit::textChanged, this, &GradientView::apply_choices);
  fold_ = add_toggle("Fold", "One row for the same parameter of all repeated blocks", fold_choice_);
  worst_first_ = add_toggle("Worst first", "NaN and Inf, then the unused, then those that stray farthest",
                            worst_first_choice_);
  values_ = flat_button("Values", "Show the selected tensor's elements (Enter, or a double click)", bar);
  connect(values_, &QToolButton::clicked, this, &GradientView::show_selected_values);

  subject->addSpacing(8);
  subject->addWidget(metrics_);
  subject->addStretch();
  tools->addWidget(fold_);
  tools->addWidget(worst_first_);
  tools->addStretch(1);
  tools->addWidget(search_, 100);
  tools->addWidget(values_);
  return bar;
}

QStringList GradientView::page_names() const {
  QStringList names;
  for (const Page& page : pages()) {
    names << name_of(page);
    for (const MetricChoice& choice : std::span(page.metrics).subspan(1))
      names << name_of(page) + u'/' + choice.key;
  }
  return names;
}

bool GradientView::show_page(const QString& name) {
  for (int index = 0; index < std::ssize(pages()); ++index) {
    const Page& page = pages()[index];
    for (int choice = 0; choice < std::ssize(page.metrics); ++choice) {
      if (name != name_of(page) && name != name_of(page) + u'/' + page.metrics[choice].key) continue;
      chosen_metrics_[index] = choice;
      turn_to(index);
      return true;
    }
  }
  return false;
}

void GradientView::turn_to(int page) {
  pages_->currentWidget()->hide();  // Or it would draw with the next page's metric.
  metrics_->clear();
  for (const MetricChoice& choice : pages()[page].metrics) metrics_->addItem(choice.title);
  metrics_->setCurrentIndex(chosen_metrics_[page]);
  metrics_->setVisible(metrics_->count() > 1);
  fold_->setVisible(page == kHeatmap);
  worst_first_->setVisible(page == kHeatmap || page == kHistograms);
  page_buttons_->button(page)->setChecked(true);
  apply_choices();
  pages_->setCurrentIndex(page);
  pages_->currentWidget()->show();
  refresh();
}

void GradientView::apply_choices() {
  const auto process = context_->process();
  const std::size_t count = process ? process->history.gradients.size() : 0;
  const int page = page_buttons_->checkedId();
  fold_->setChecked(fold_choice_.value_or(count > kMostUnfolded));
  worst_first_->setChecked(worst_first_choice_.value_or(count > kMostInOrder));
  context_->set_choices({pages()[page].metrics[chosen_metrics_[page]].metric,
                         search_->text().trimmed().toStdString(), fold_->isChecked(),
                         worst_first_->isChecked()});
}

void GradientView::refresh() {
  const auto process = context_->process();
  for (QWidget* part : std::initializer_list<QWidget*>{bar_, caption_, pages_})
    part->setVisible(process != nullptr);
  setFocusProxy(process ? pages_->currentWidget() : nullptr);
  if (!process) update();
  if (!process || !isVisible()) return;
  wrap_halves(*static_cast<QBoxLayout*>(bar_->layout()), width());
  const Emphasis& emphasis = context_->emphasis();
  values_->setEnabled(process->history.gradients.contains(context_->session().selection().parameter));
  QString text = step_caption(*process, context_->step(), context_->choices().metric);
  if (emphasis.of_finding) text.prepend(emphasis.subject + " · ");
  caption_->setToolTip(tooltip_text(text));
  caption_->setText(caption_->fontMetrics().elidedText(text, Qt::ElideRight, width() - 12));
}

void GradientView::show_selected_values() {
  if (values_->isEnabled() && context_->process())
    context_->show_values({context_->session().selection().parameter, context_->step()});
}

void GradientView::keyPressEvent(QKeyEvent* event) {
  if ((event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter) && !search_->hasFocus()) {
    show_selected_values();
  } else {
    QWidget::keyPressEvent(event);
  }
}

void GradientView::resizeEvent(QResizeEvent* /*event*/) { refresh(); }
void GradientView::showEvent(QShowEvent* /*event*/) { refresh(); }

void GradientView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (context_->process()) return;
  const Session& session = context_->session();
  const auto process = session.process();
  if (process && process->info.trace) {
    paint_empty_message(
        painter, rect(), QStringLiteral("A trace has no gradients"),
        QStringLiteral("torch.profiler records times and shapes, not values. To see gradients, "
                       "record the training with: stepscope run train.py"));
    return;
  }
  paint_empty_message(
      painter, rect(),
      session.live() || !process ? QStringLiteral("No gradients yet")
                                 : QStringLiteral("No gradients were recorded"),
      QStringLiteral("They appear for each finished step in which the script calls backward()."));
}

}  // namespace stepscope
