#include "widgets/memory/memory_view.h"

#include <QAction>
#include <QBoxLayout>
#include <QComboBox>
#include <QEvent>
#include <QLabel>
#include <QToolButton>

#include "widgets/memory/alive_rows.h"
#include "widgets/memory/category_totals.h"
#include "widgets/memory/growth_rows.h"
#include "widgets/memory/live_trend.h"
#include "widgets/memory/step_memory_chart.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/table_panel.h"

namespace stepscope {
namespace {

constexpr int kGrowthQuestion = 3;  // Those before it are the Groupings.
constexpr int kHeightForChartPx = 380;
constexpr int kSideWidthCharacters = 31;

template <typename Layout>
Layout* tight(Layout* layout) {
  layout->setContentsMargins({});
  layout->setSpacing(0);
  return layout;
}

}  // namespace

class MemoryTable final : public TablePanel {
 public:
  MemoryTable(MemoryFocus& focus, std::vector<TableColumn> columns, Build build, QWidget* parent)
      : TablePanel(focus.session(), std::move(columns), build, parent), focus_(focus) {
    refresher().follow_memory();
    refresher().amend_with([this](ViewState& state) {
      focus_.amend(state);
      state.variant = variant_;
    });
  }

  void show_variant(int variant) {
    variant_ = variant;
    refresher().refresh();
  }

 private:
  void select_row(const Selection& subject) override { focus_.select(subject); }

  QModelIndex row_of(const Selection& selection) const override {
    return find_row([&](const Selection& subject) {
      if (selection.tensor != TensorId::None || subject.tensor != TensorId::None)
        return subject.tensor == selection.tensor;
      if (selection.span) return subject.span == selection.span;
      return selection.module != ModuleId::None && subject.module == selection.module;
    });
  }

  MemoryFocus& focus_;
  int variant_ = 0;
};

MemoryView::MemoryView(Session& session, QWidget* parent)
    : QWidget(parent),
      focus_(new MemoryFocus(session, this)),
      alive_(new MemoryTable(*focus_, alive_columns(), alive_table, this)),
      growth_(new MemoryTable(*focus_, growth_columns(), growth_table, this)),
      chart_(new StepMemoryChart(*focus_, this)),
      wide_trend_(new LiveTrend(session, this)),
      totals_(new CategoryTotals(*focus_, this)),
      narrow_trend_(new LiveTrend(session, this)) {
  setAccessibleName("Memory");
  alive_->setObjectName("alive");
  growth_->setObjectName("growth");
  auto* divider = new QFrame(this);
  divider->setFrameStyle(QFrame::VLine | QFrame::Plain);
  divider->setForegroundRole(QPalette::Mid);
  divider->setFixedWidth(1);
  auto* body = tight(new QHBoxLayout);
  body->addWidget(build_side());
  body->addWidget(divider);
  body->addWidget(alive_, 1);
  body->addWidget(growth_, 1);
  auto* layout = tight(new QVBoxLayout(this));
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(build_banner());
  layout->addWidget(chart_, 2);
  layout->addWidget(wide_trend_, 2);
  layout->addLayout(body, 3);
  connect(focus_, &MemoryFocus::changed, this, &MemoryView::update_banner);
  update_banner();
  arrange();
}

QWidget* MemoryView::build_banner() {
  banner_ = new QWidget(this);
  banner_->setAutoFillBackground(true);
  banner_text_ = new QLabel(banner_);
  banner_text_->setObjectName("growth notice");
  banner_text_->setTextFormat(Qt::PlainText);
  banner_text_->setWordWrap(true);
  banner_button_ = new QToolButton(banner_);
  banner_button_->setObjectName("show growth");
  banner_button_->setFixedHeight(fontMetrics().height() + 6);
  connect(banner_button_, &QToolButton::clicked, this, &MemoryView::follow_banner);
  auto* row = new QHBoxLayout(banner_);
  row->setContentsMargins(8, 2, 6, 2);
  row->addWidget(banner_text_, 1);
  row->addWidget(banner_button_);
  colour_banner();
  return banner_;
}

QWidget* MemoryView::build_side() {
  auto* side = new QWidget(this);
  side->setFixedWidth(kSideWidthCharacters * fontMetrics().horizontalAdvance('x'));
  question_ = new QComboBox(side);
  question_->setAccessibleName("What to show");
  question_->addItems({"Alive, by module", "Alive, by operator", "Alive, by category", "Outlives its step"});
  connect(question_, &QComboBox::currentIndexChanged, this, &MemoryView::arrange);

  auto* peak = new QAction("Peak", this);
  peak->setShortcut(Qt::Key_M);
  peak->setShortcutContext(Qt::WidgetWithChildrenShortcut);
  peak->setToolTip("Go to the peak of memory (M)");
  addAction(peak);
  connect(peak, &QAction::triggered, this, [this] {
    Q_EMIT message(go_to_memory_peak(focus_->session()));
    if (question_->currentIndex() == kGrowthQuestion) question_->setCurrentIndex(0);
  });
  auto* peak_button = new QToolButton(side);
  peak_button->setObjectName("peak");
  peak_button->setDefaultAction(peak);

  auto* controls = new QHBoxLayout;
  controls->setContentsMargins(6, 3, 6, 3);
  controls->setSpacing(4);
  controls->addWidget(question_, 1);
  controls->addWidget(peak_button);
  auto* layout = tight(new QVBoxLayout(side));
  layout->addLayout(controls);
  layout->addWidget(totals_, 1);
  layout->addWidget(narrow_trend_, 1);
  return side;
}

void MemoryView::colour_banner() {
  QPalette colours = palette();
  colours.setColor(QPalette::Window, blend(theme().background, theme().warning, 0.2F));
  banner_->setPalette(colours);
}

void MemoryView::update_banner() {
  const ProcessMemoryPtr memory = focus_->state().memory;
  const auto notice = memory ? growth_notice(*memory) : std::nullopt;
  banner_->setVisible(notice.has_value());
  if (!notice) return;
  banner_text_->setText(notice->text);
  banner_button_->setText(notice->offer.text);
  culprit_ = notice->offer.subject;
}

void MemoryView::follow_banner() {
  if (culprit_.span) focus_->select(Selection(culprit_));  // A copy: selecting updates the banner.
  question_->setCurrentIndex(kGrowthQuestion);
}

// In a low dock the rows get the room, since the timeline above has the chart.
void MemoryView::arrange() {
  const bool of_growth = question_->currentIndex() == kGrowthQuestion;
  const bool charts_on_top = isWindow() || height() >= kHeightForChartPx;
  MemoryTable* table = of_growth ? growth_ : alive_;
  MemoryTable* other = of_growth ? alive_ : growth_;
  if (!of_growth) alive_->show_variant(question_->currentIndex());
  table->show();
  if (other->hasFocus()) table->setFocus();
  other->hide();
  setFocusProxy(table);
  chart_->setVisible(charts_on_top && !of_growth);
  wide_trend_->setVisible(charts_on_top && of_growth);
  totals_->setVisible(charts_on_top || !of_growth);
  narrow_trend_->setVisible(!charts_on_top && of_growth);
}

void MemoryView::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

void MemoryView::showEvent(QShowEvent* /*event*/) { arrange(); }

void MemoryView::changeEvent(QEvent* event) {
  if (event->type() == QEvent::PaletteChange && banner_) colour_banner();
}

}  // namespace stepscope
