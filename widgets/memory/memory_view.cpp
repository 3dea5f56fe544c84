#include "widgets/memory/memory_view.h"

#include <QAction>
#include <QBoxLayout>
#include <QComboBox>
#include <QEvent>
#include <QGridLayout>
#include <QLabel>
#include <QToolButton>

#include "widgets/memory/alive_rows.h"
#include "widgets/memory/category_totals.h"
#include "widgets/memory/growth_rows.h"
#include "widgets/memory/live_trend.h"
#include "widgets/memory/step_memory_chart.h"
#include "widgets/shared/layouts.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/table_panel.h"

namespace stepscope {
namespace {

constexpr int kGrowthQuestion = 3;             // Those before it are the Groupings.
constexpr const char* kGrowthPage = "growth";  // The other pages are the allocators.
constexpr int kHeightForChartPx = 380;
constexpr int kSideWidthCharacters = 31;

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
  auto* body = tight(new QHBoxLayout);
  body->addWidget(build_side());
  body->addWidget(vertical_divider(this));
  body->addWidget(alive_, 1);
  body->addWidget(growth_, 1);
  auto* layout = tight(new QVBoxLayout(this));
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(build_banner());
  layout->addWidget(chart_, 2);
  layout->addWidget(wide_trend_, 2);
  layout->addLayout(body, 3);
  connect(focus_, &MemoryFocus::changed, this, &MemoryView::update_banner);
  connect(focus_, &MemoryFocus::changed, this, &MemoryView::update_allocators);
  update_banner();
  update_allocators();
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

  allocator_ = new QComboBox(side);
  allocator_->setObjectName("allocator");
  allocator_->setAccessibleName("Whose memory");
  connect(allocator_, &QComboBox::activated, this,
          [this](int index) { show_page(page_names().value(index)); });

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

  auto* controls = new QGridLayout;
  controls->setContentsMargins(6, 3, 6, 3);
  controls->setSpacing(4);
  controls->setColumnStretch(0, 1);
  controls->addWidget(allocator_, 0, 0, 1, 2);
  controls->addWidget(question_, 1, 0);
  controls->addWidget(peak_button, 1, 1);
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

std::vector<Allocator> MemoryView::allocators() const {
  const auto process = focus_->session().process();
  return process ? MemoryFeed::of(focus_->session()).allocators(process->stream) : std::vector<Allocator>();
}

QStringList MemoryView::page_names() const {
  QStringList names;
  for (const Allocator allocator : allocators()) names << allocator_label(allocator).toLower().remove(u' ');
  return names << kGrowthPage;
}

bool MemoryView::show_page(const QString& name) {
  if (name == kGrowthPage) {
    question_->setCurrentIndex(kGrowthQuestion);
    return true;
  }
  const qsizetype index = page_names().indexOf(name);
  if (index >= 0) MemoryFeed::of(focus_->session()).choose(allocators()[index]);
  return index >= 0;
}

void MemoryView::update_allocators() {
  const std::vector<Allocator> all = allocators();
  const ProcessMemoryPtr memory = focus_->state().memory;
  while (allocator_->count() > std::ssize(all)) allocator_->removeItem(allocator_->count() - 1);
  for (int index = 0; index < std::ssize(all); ++index) {
    if (index == allocator_->count()) allocator_->addItem({});
    allocator_->setItemText(index, allocator_label(all[index]));
    if (memory && memory->allocator() == all[index]) allocator_->setCurrentIndex(index);
  }
  allocator_->setVisible(all.size() > 1);
}

void MemoryView::update_banner() {
  const ProcessMemoryPtr memory = focus_->state().memory;
  refusal_ = memory && !memory->refusals.empty() ? std::optional(memory->refusals.back()) : std::nullopt;
  auto notice = memory ? growth_notice(*memory) : std::nullopt;
  if (refusal_) notice = {refusal_text(memory->process->history, *refusal_), {"Show what was alive"}};
  banner_->setVisible(notice.has_value());
  if (!notice) return;
  banner_text_->setText(notice->text);
  banner_button_->setText(notice->offer.text);
  culprit_ = notice->offer.subject;
}

void MemoryView::follow_banner() {
  if (const std::optional<Refusal> refusal = refusal_) {
    Session& session = focus_->session();
    MemoryFeed::of(session).choose(refusal->allocator);
    session.select_moment(refusal->seen.time_ns);
    session.reveal_selection();
    if (question_->currentIndex() == kGrowthQuestion) question_->setCurrentIndex(0);
    return;
  }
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
