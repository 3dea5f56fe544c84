#include "app/viewer/workspace.h"

#include <QBoxLayout>
#include <QDockWidget>
#include <QLabel>
#include <QShowEvent>
#include <QTabBar>
#include <QTabWidget>
#include <QToolButton>

#include <algorithm>

#include "app/viewer/look.h"
#include "widgets/autograd/autograd_log.h"
#include "widgets/findings/findings_panel.h"
#include "widgets/gpu/gpu_view.h"
#include "widgets/gradients/gradient_view.h"
#include "widgets/inspector/inspector.h"
#include "widgets/lineage/lineage_view.h"
#include "widgets/memory/memory_view.h"
#include "widgets/modules/module_tree.h"
#include "widgets/operators/operator_table.h"
#include "widgets/optimizers/optimizer_tree.h"
#include "widgets/ranks/ranks_view.h"
#include "widgets/steps/step_strip.h"
#include "widgets/tensor/tensor_view.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr int kLayoutVersion = 4;  // Raise it when a view is added, so that old layouts are set aside.

// As tall as a row of tabs. Only its contents are ever hidden: replacing the bar would break a drag.
QWidget* make_title_bar(QDockWidget& dock) {
  auto* bar = new QWidget(&dock);
  auto* contents = new QWidget(bar);
  auto* close = new QToolButton(contents);
  close->setText(QStringLiteral("×"));
  close->setToolTip("Hide. The View menu brings it back.");
  close->setAccessibleName("Hide " + dock.windowTitle());
  close->setAutoRaise(true);
  close->setFixedSize(20, 20);
  QObject::connect(close, &QToolButton::clicked, &dock, &QWidget::close);
  auto* row = new QHBoxLayout(contents);
  row->setContentsMargins(10, 3, 4, 3);
  row->addWidget(new QLabel(dock.windowTitle(), contents), 1);
  row->addWidget(close);
  auto* layout = new QVBoxLayout(bar);
  layout->setContentsMargins({});
  layout->addWidget(contents);
  return bar;
}

void show_title(const QDockWidget& dock, bool shown) {
  dock.titleBarWidget()->findChild<QWidget*>()->setVisible(shown);
}

}  // namespace

QStringList Workspace::view_titles() {
  return {"Steps",     "Modules",  "Optimizers", "Timeline", "Gradients", "Lineage",  "Memory",
          "Operators", "Autograd", "Tensor",     "GPU",      "Ranks",     "Findings", "Inspector"};
}

Workspace::Workspace(Session& session, QWidget* parent)
    : QMainWindow(parent), timeline_(new TimelineView(session, this)) {
  setWindowFlags(Qt::Widget);
  setDockOptions(AllowNestedDocks | AllowTabbedDocks | GroupedDragging);
  setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
  setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
  setCorner(Qt::BottomRightCorner, Qt::RightDockWidgetArea);
  timeline_->setObjectName("timeline");
  setCentralWidget(timeline_);

  auto* operators = new OperatorTable(session);
  connect(operators, &OperatorTable::search_requested, timeline_, &TimelineView::find_next);
  add_dock("Steps", new StepStrip(session));
  add_dock("Modules", new ModuleTree(session));
  add_dock("Optimizers", new OptimizerTree(session));
  add_dock("Gradients", new GradientView(session));
  add_dock("Tensor", new TensorView(session));
  add_dock("Lineage", new LineageView(session));
  add_dock("Memory", new MemoryView(session));
  add_dock("Operators", operators);
  add_dock("Autograd", new AutogradLog(session));
  add_dock("GPU", new GpuView(session));
  add_dock("Ranks", new RanksView(session));
  add_dock("Inspector", new Inspector(session));
  add_dock("Findings", new FindingsPanel(session));
  // Side by side, the docks would force the window to open wider than a laptop's screen.
  arrange_by_default();
  connect(&session, &Session::view_requested, this, &Workspace::bring_up);
  connect(this, &QMainWindow::tabifiedDockWidgetActivated, this,
          [this](const QDockWidget* raised) { view(raised->windowTitle())->setFocus(Qt::MouseFocusReason); });
}

void Workspace::add_dock(const QString& title, QWidget* content) {
  auto* added = new QDockWidget(title, this);
  added->setObjectName(title + " dock");
  added->setTitleBarWidget(make_title_bar(*added));
  content->setObjectName(title.toLower());
  content->setAccessibleName(title);

  // Qt moves a dock behind a tab off the screen without hiding it, and its view would go on working.
  auto* holder = new QFrame(added);
  auto* layout = new QVBoxLayout(holder);
  layout->setContentsMargins({});
  layout->addWidget(content);
  QSizePolicy policy = content->sizePolicy();
  policy.setRetainSizeWhenHidden(true);
  content->setSizePolicy(policy);
  added->setWidget(holder);
  connect(added, &QDockWidget::visibilityChanged, content, &QWidget::setVisible);

  const auto update = [this] { update_title_bars(); };
  connect(added, &QDockWidget::dockLocationChanged, this, update, Qt::QueuedConnection);
  connect(added, &QDockWidget::topLevelChanged, this, update, Qt::QueuedConnection);
  connect(added, &QDockWidget::visibilityChanged, this, update, Qt::QueuedConnection);
  addDockWidget(Qt::BottomDockWidgetArea, added);
  docks_ << added;
}

QWidget* Workspace::view(const QString& title) const {
  return view_titles().contains(title, Qt::CaseInsensitive) ? findChild<QWidget*>(title.toLower()) : nullptr;
}

QDockWidget* Workspace::dock(const QString& title) const {
  const auto found = std::ranges::find(docks_, title, &QDockWidget::windowTitle);
  return found == docks_.end() ? nullptr : *found;
}

void Workspace::bring_up(const QString& title) {
  QWidget* wanted = view(title);
  if (!wanted) return;
  if (is_enlarged() && !wanted->isVisible()) set_enlarged(false);
  if (QDockWidget* holder = dock(title)) {
    holder->show();
    holder->raise();
  }
  if (!wanted->isAncestorOf(window()->focusWidget())) wanted->setFocus(Qt::ShortcutFocusReason);
}

void Workspace::prefer(const QString& title) {
  preferred_ = laid_out_ ? QString() : title;
  if (QDockWidget* holder = dock(title); holder && laid_out_ && !holder->isHidden()) holder->raise();
}

void Workspace::set_enlarged(bool enlarged) {
  if (enlarged == is_enlarged()) return;
  QDockWidget* steps = dock("Steps");
  if (!enlarged) {
    timeline_->show();
    steps->setMaximumHeight(QWIDGETSIZE_MAX);
    restore_layout(std::exchange(layout_before_enlarging_, {}));
    return;
  }
  layout_before_enlarging_ = saveState(kLayoutVersion);
  const QWidget* focused = window()->focusWidget();
  if (dockWidgetArea(steps) == Qt::TopDockWidgetArea) steps->setMaximumHeight(steps->height());
  for (QDockWidget* each : std::as_const(docks_)) {
    if (each == steps || each->isFloating()) continue;
    if (each->isAncestorOf(focused)) {
      timeline_->hide();
      resizeDocks({each}, {height()}, Qt::Vertical);
    } else {
      each->hide();
    }
  }
}

// A tab already names its dock, and the step strip needs no name along the top.
void Workspace::update_title_bars() {
  for (QDockWidget* each : std::as_const(docks_)) {
    const bool on_top = each == dock("Steps") && dockWidgetArea(each) == Qt::TopDockWidgetArea;
    const bool tabbed =
        std::ranges::any_of(tabifiedDockWidgets(each), [](auto* it) { return !it->isHidden(); });
    show_title(*each, each->isFloating() || (!on_top && !tabbed));
    static_cast<QFrame*>(each->widget())
        ->setFrameShape(each->isFloating() ? QFrame::StyledPanel : QFrame::NoFrame);
  }
  fit_tabs();
}

// Titles stay whole: in a narrow window they move closer together, and then they scroll.
void Workspace::fit_tabs() {
  const QString style = width() < kRoomyWidth ? "QTabBar::tab { padding: 5px 4px; }" : "";
  for (QTabBar* tabs : findChildren<QTabBar*>()) {
    if (tabs->styleSheet() != style) tabs->setStyleSheet(style);
    tabs->setElideMode(Qt::ElideNone);
  }
}

void Workspace::resizeEvent(QResizeEvent* event) {
  QMainWindow::resizeEvent(event);
  fit_tabs();
}

void Workspace::arrange_by_default() {
  const auto place = [this](Qt::DockWidgetArea area, const QStringList& titles) {
    for (const QString& title : titles) {
      dock(title)->setFloating(false);
      addDockWidget(area, dock(title));
      if (title != titles.front()) tabifyDockWidget(dock(titles.front()), dock(title));
      dock(title)->show();
    }
    dock(titles.front())->raise();
  };
  place(Qt::TopDockWidgetArea, {"Steps"});
  place(Qt::LeftDockWidgetArea, {"Modules", "Optimizers"});
  place(Qt::BottomDockWidgetArea,
        {"Gradients", "Tensor", "Lineage", "Memory", "Operators", "Autograd", "GPU", "Ranks"});
  place(Qt::RightDockWidgetArea, {"Findings"});
  place(Qt::RightDockWidgetArea, {"Inspector"});
  update_title_bars();
  resizeDocks({dock("Modules"), dock("Inspector")},
              {std::min(width() * 28 / 100, 580), std::min(width() * 22 / 100, 420)}, Qt::Horizontal);
  resizeDocks({dock("Steps"), dock("Gradients")}, {std::min(height() * 15 / 100, 140), height() * 43 / 100},
              Qt::Vertical);
  resizeDocks({dock("Findings"), dock("Inspector")}, {height() * 53 / 100, height() * 32 / 100},
              Qt::Vertical);
}

void Workspace::apply_layout() {
  laid_out_ = true;
  for (const QDockWidget* each : std::as_const(docks_))
    show_title(*each, false);  // Or they would add to the saved sizes.
  if (!restoreState(std::exchange(waiting_layout_, {}), kLayoutVersion)) arrange_by_default();
  update_title_bars();
  prefer(QString(preferred_));
}

QByteArray Workspace::saved_layout() const {
  if (is_enlarged()) return layout_before_enlarging_;
  return laid_out_ ? saveState(kLayoutVersion) : waiting_layout_;
}

void Workspace::restore_layout(const QByteArray& layout) {
  waiting_layout_ = layout;
  laid_out_ = false;
  if (isVisible()) apply_layout();
}

void Workspace::reset_layout() {
  set_enlarged(false);
  restore_layout({});
}

void Workspace::showEvent(QShowEvent* event) {
  QMainWindow::showEvent(event);
  if (!laid_out_) apply_layout();
}

// Floating docks are windows of their own, which would otherwise stay over the start page.
void Workspace::hideEvent(QHideEvent* event) {
  QMainWindow::hideEvent(event);
  if (event->spontaneous() || !laid_out_ || std::ranges::none_of(docks_, &QDockWidget::isFloating)) return;
  waiting_layout_ = saveState(kLayoutVersion);
  laid_out_ = false;
  for (QDockWidget* each : std::as_const(docks_)) {
    if (each->isFloating()) each->hide();
  }
}

}  // namespace stepscope
