#include "widgets/gpu/gpu_view.h"

#include <QBoxLayout>
#include <QScopedValueRollback>

#include "widgets/gpu/gpu_summary.h"
#include "widgets/gpu/gpu_tables.h"
#include "widgets/shared/layouts.h"
#include "widgets/tables/tabbed_tables.h"
#include "widgets/tables/table_panel.h"

namespace stepscope {
namespace {

constexpr int kKernelsPage = 0;
constexpr int kGapsPage = 1;
constexpr int kHeightForTwoTablesPx = 520;

}  // namespace

class GpuTable final : public TablePanel {
 public:
  GpuTable(GpuView& view, std::vector<TableColumn> columns, Build build)
      : TablePanel(view.session_, std::move(columns), build, view.pages_), view_(view) {
    refresher().amend_with([this](ViewState& state) { view_.amend(state); });
  }

 private:
  void select_row(const Selection& subject) override { view_.choose(subject); }

  // Any run of a kernel stands for its row.
  QModelIndex row_of(const Selection& selection) const override {
    const auto process = view_.session_.process();
    const auto selected =
        process && this == view_.tables_[kKernelsPage] ? process->find_span(selection.span) : std::nullopt;
    return find_row([&](const Selection& subject) {
      if (subject.range) return subject.range == selection.range;
      const auto listed = selected ? process->find_span(subject.span) : std::nullopt;
      return listed && listed->span.kind == selected->span.kind && listed->span.name == selected->span.name;
    });
  }

  GpuView& view_;
};

GpuView::GpuView(Session& session, QWidget* parent)
    : QWidget(parent), session_(session), pages_(new TabbedTables(this)) {
  setAccessibleName("GPU");
  // Before the parts connect, so that they find the new scope when they refresh.
  connect(&session, &Session::selection_changed, this, &GpuView::follow_selection);
  summary_ = new GpuSummary(session, this);
  summary_->setObjectName("summary");
  summary_->refresher().amend_with([this](ViewState& state) { amend(state); });
  tables_ = {new GpuTable(*this, kernel_columns(), kernel_table),
             new GpuTable(*this, gap_columns(), gap_table),
             new GpuTable(*this, delay_columns(), delay_table)};
  const QStringList titles{"Kernels", "Idle gaps", "Launch delay"};
  for (int page = 0; page < std::ssize(tables_); ++page)
    pages_->add(titles[page], page_names()[page], tables_[page]);

  auto* layout = tight(new QHBoxLayout(this));
  layout->setSizeConstraint(QLayout::SetNoConstraint);
  layout->addWidget(summary_);
  layout->addWidget(pages_, 1);

  connect(&pages_->tabs(), &QTabBar::currentChanged, this, &GpuView::arrange);
  connect(&session, &Session::snapshot_changed, this, &GpuView::arrange);
  follow_selection();
}

QStringList GpuView::page_names() { return {"kernels", "gaps", "delay"}; }

bool GpuView::show_page(const QString& name) { return pages_->turn_to(name); }

void GpuView::choose(const Selection& subject) {
  const QScopedValueRollback guard(choosing_, true);
  if (!subject.range) return select_subject(session_, subject);
  session_.select_range(*subject.range);
  session_.reveal_selection();
}

void GpuView::follow_selection() {
  if (!choosing_) scope_ = session_.selection();
  arrange();
}

void GpuView::amend(ViewState& state) const {
  state.selection.step = scope_.step;
  state.selection.range = scope_.range;
}

// A tall view has room for the gaps under the kernels.
void GpuView::arrange() {
  const auto process = session_.process();
  pages_->setVisible(process && has_device_work(*process));
  const int current = pages_->tabs().currentIndex();
  const bool both = current == kKernelsPage && height() >= kHeightForTwoTablesPx;
  pages_->show_tables(both ? QList{kKernelsPage, kGapsPage} : QList{current});
  setFocusProxy(pages_->isHidden() ? nullptr : tables_[current]);
}

void GpuView::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

}  // namespace stepscope
