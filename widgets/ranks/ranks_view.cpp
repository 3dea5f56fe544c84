#include "widgets/ranks/ranks_view.h"

#include <QBoxLayout>
#include <QFrame>
#include <QPainter>
#include <QTabBar>

#include <algorithm>
#include <utility>

#include "widgets/ranks/rank_chart.h"
#include "widgets/ranks/rank_tables.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/table_panel.h"

namespace stepscope {
namespace {

constexpr int kHeightForTwoTablesPx = 520;
constexpr int kLeastChartPx = 220;
constexpr int kLeastTablePx = 400;
constexpr int kMostTablePx = 560;

template <typename Layout>
Layout* tight(Layout* layout) {
  layout->setContentsMargins({});
  layout->setSpacing(0);
  return layout;
}

class RankTable final : public TablePanel {
 public:
  RankTable(Session& session, QWidget* parent)
      : TablePanel(session, rank_columns(), rank_table, parent), shared_(session) {}

 private:
  void select_row(const Selection& subject) override { shared_.select_process(subject.process); }

  QModelIndex row_of(const Selection& /*selection*/) const override {
    const auto shown = shared_.process();
    return find_row([&](const Selection& subject) { return shown && subject.process == shown->stream; });
  }

  Session& shared_;
};

class CollectiveTable final : public TablePanel {
 public:
  CollectiveTable(Session& session, QWidget* parent)
      : TablePanel(session, collective_columns(), collective_table, parent) {}

 private:
  QModelIndex row_of(const Selection& selection) const override {
    return find_row([&](const Selection& subject) {
      if (subject.process != selection.process) return false;
      return subject.span ? subject.span == selection.span
                          : subject.range && subject.range == selection.range;
    });
  }
};

RanksView::Emptiness emptiness_of(const Session& session) {
  const QString how = "To compare ranks, record a job: stepscope run -- torchrun --nproc-per-node 2 train.py";
  const auto shown = session.process();
  if (!shown) return {session.live() ? "Waiting for the first step" : "Nothing is open", how};
  const ProcessInfo& info = shown->info;
  const auto is_other_rank = [&](const auto& other) {
    return other->info.rank && other->info.rank != info.rank && other->info.job == info.job &&
           other->info.world_size == info.world_size;
  };
  if (info.rank && (info.world_size > 1 || std::ranges::any_of(session.snapshot()->processes, is_other_rank)))
    return {};
  if (info.trace)
    return {"This trace has no other rank beside it", "Open a folder with a trace of each rank."};
  return {"This process is not one of several ranks", how};
}

}  // namespace

RanksView::RanksView(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      chart_(new RankChart(session, this)),
      pages_(new QWidget(this)),
      tabs_(new QTabBar(pages_)),
      tables_{new RankTable(session, pages_), new CollectiveTable(session, pages_)} {
  setAccessibleName("Ranks");
  chart_->setObjectName("chart");
  for (const char* title : {"By rank", "Collectives"}) tabs_->addTab(title);
  tabs_->setExpanding(false);
  tabs_->setAccessibleName("What to list");

  auto* column = tight(new QVBoxLayout);
  column->addWidget(tabs_);
  for (int page = 0; page < std::ssize(tables_); ++page) {
    tables_[page]->setObjectName(page_names()[page]);
    column->addWidget(tables_[page], 1);
  }
  auto* divider = new QFrame(pages_);
  divider->setFrameStyle(QFrame::VLine | QFrame::Plain);
  divider->setForegroundRole(QPalette::Mid);
  divider->setFixedWidth(1);
  auto* beside = tight(new QHBoxLayout(pages_));
  beside->addWidget(divider);
  beside->addLayout(column);
  auto* layout = tight(new QHBoxLayout(this));
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(chart_, 1);
  layout->addWidget(pages_);
  setFocusProxy(chart_);

  connect(tabs_, &QTabBar::currentChanged, this, &RanksView::arrange);
  for (const auto signal :
       {&Session::snapshot_changed, &Session::selection_changed, &Session::live_state_changed})
    connect(&session, signal, this, &RanksView::arrange);
  arrange();
}

QStringList RanksView::page_names() { return {"table", "collectives"}; }

bool RanksView::show_page(const QString& name) {
  const auto page = static_cast<int>(page_names().indexOf(name));
  if (page >= 0) tabs_->setCurrentIndex(page);
  return page >= 0;
}

// A tall view has room for both tables.
void RanksView::arrange() {
  if (std::exchange(emptiness_, emptiness_of(session_)).title != emptiness_.title) update();
  chart_->setVisible(emptiness_.title.isEmpty());
  pages_->setVisible(emptiness_.title.isEmpty());
  const int wanted_px = std::clamp(width() * 2 / 5, kLeastTablePx, kMostTablePx);
  pages_->setFixedWidth(std::max(std::min(wanted_px, width() - kLeastChartPx), width() / 3));
  const bool both = height() >= kHeightForTwoTablesPx;
  tabs_->setVisible(!both);
  for (int page = 0; page < std::ssize(tables_); ++page)
    tables_[page]->setVisible(both || page == tabs_->currentIndex());
}

void RanksView::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

void RanksView::paintEvent(QPaintEvent* /*event*/) {
  if (emptiness_.title.isEmpty()) return;
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  paint_empty_message(painter, rect(), emptiness_.title, emptiness_.hint);
}

}  // namespace stepscope
