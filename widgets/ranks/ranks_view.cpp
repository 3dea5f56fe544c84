#include "widgets/ranks/ranks_view.h"

#include <QBoxLayout>
#include <QPainter>

#include <algorithm>
#include <utility>

#include "widgets/ranks/rank_chart.h"
#include "widgets/ranks/rank_tables.h"
#include "widgets/shared/layouts.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/tabbed_tables.h"
#include "widgets/tables/table_panel.h"

namespace stepscope {
namespace {

constexpr int kHeightForTwoTablesPx = 520;
constexpr int kLeastChartPx = 220;
constexpr int kLeastTablePx = 400;
constexpr int kMostTablePx = 560;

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
      pages_(new TabbedTables(this)) {
  setAccessibleName("Ranks");
  chart_->setObjectName("chart");
  pages_->add("By rank", page_names()[0], new RankTable(session, pages_));
  pages_->add("Collectives", page_names()[1], new CollectiveTable(session, pages_));

  auto* layout = tight(new QHBoxLayout(this));
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(chart_, 1);
  layout->addWidget(pages_);

  connect(&pages_->tabs(), &QTabBar::currentChanged, this, &RanksView::arrange);
  for (const auto signal :
       {&Session::snapshot_changed, &Session::selection_changed, &Session::live_state_changed})
    connect(&session, signal, this, &RanksView::arrange);
  arrange();
}

QStringList RanksView::page_names() { return {"table", "collectives"}; }

bool RanksView::show_page(const QString& name) { return pages_->turn_to(name); }

// A tall view has room for both tables.
void RanksView::arrange() {
  if (std::exchange(emptiness_, emptiness_of(session_)).title != emptiness_.title) update();
  setFocusProxy(emptiness_.title.isEmpty() ? chart_ : nullptr);
  chart_->setVisible(emptiness_.title.isEmpty());
  pages_->setVisible(emptiness_.title.isEmpty());
  const int wanted_px = std::clamp(width() * 2 / 5, kLeastTablePx, kMostTablePx);
  pages_->setFixedWidth(std::max(std::min(wanted_px, width() - kLeastChartPx), width() / 3));
  const bool both = height() >= kHeightForTwoTablesPx;
  pages_->tabs().setVisible(!both);
  pages_->show_tables(both ? QList{0, 1} : QList{pages_->tabs().currentIndex()});
}

void RanksView::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

void RanksView::paintEvent(QPaintEvent* /*event*/) {
  if (emptiness_.title.isEmpty()) return;
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  paint_empty_message(painter, rect(), emptiness_.title, emptiness_.hint);
}

}  // namespace stepscope
