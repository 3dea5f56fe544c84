#include "app/viewer/main_window.h"

#include <QBoxLayout>
#include <QCloseEvent>
#include <QDir>
#include <QMenuBar>
#include <QMimeData>
#include <QScreen>
#include <QStackedWidget>
#include <QStatusBar>

#include "app/viewer/look.h"
#include "app/viewer/notices.h"
#include "app/viewer/recording_menu.h"
#include "app/viewer/run_header.h"
#include "app/viewer/start_page.h"
#include "app/viewer/workspace.h"
#include "model/analysis/gpu/device_work.h"
#include "model/store/recording_state.h"
#include "widgets/memory/memory_view.h"
#include "widgets/shared/save_dialog.h"
#include "widgets/shared/text.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr QSize kFirstSize{1366, 768};
constexpr int kMessageMs = 6000;

QStringList dropped_sources(const QMimeData& data) {
  QStringList sources;
  for (const QUrl& url : data.urls()) {
    if (url.isLocalFile()) sources << url.toLocalFile();
  }
  return sources;
}

QString run_name(const Loader& loader) {
  const qsizetype others = loader.sources().size() - 1;
  return source_name(loader.location(0)) + (others > 0 ? QString(" and %1 more").arg(others) : QString());
}

}  // namespace

MainWindow::MainWindow(QSettings* settings) : preferences_(settings) {
  setWindowIcon(application_icon());
  setAcceptDrops(true);
  recording_menu_ = new RecordingMenu(session_, this);
  header_ = new RunHeader(session_, *recording_menu_, this);
  addToolBar(header_);
  workspace_ = new Workspace(session_, this);
  build_file_menu();
  build_run_menu();
  menuBar()->addMenu(recording_menu_);
  build_view_menu();
  build_help_menu();
  build_pages();

  TimelineView* timeline = &workspace_->timeline();
  connect(header_, &RunHeader::next_requested, timeline, &TimelineView::find_next);
  connect(header_, &RunHeader::previous_requested, timeline, &TimelineView::find_previous);
  connect(header_, &RunHeader::search_left, this, [this] { workspace_->bring_up("Timeline"); });
  const auto tell = [this](const QString& text) { statusBar()->showMessage(text, kMessageMs); };
  connect(timeline, &TimelineView::message, this, tell);
  connect(recording_menu_, &RecordingMenu::message, this, tell);
  connect(workspace_->findChild<MemoryView*>(), &MemoryView::message, this, tell);
  connect(&session_, &Session::command_sent, this, [this](StreamId process, const Command& command) {
    if (run_) run_->send(process, command);
  });
  connect(&session_, &Session::processes_in_view_changed, this, [this] {
    if (run_) run_->want_detail_of(session_.processes_in_view());
  });
  connect(load_progress_, &ProgressItem::cancelled, this, &MainWindow::cancel_loading);
  connect(save_progress_, &ProgressItem::cancelled, &saver_, &Saver::cancel);
  connect(&saver_, &Saver::progressed, save_progress_, &ProgressItem::show_progress);
  connect(&saver_, &Saver::finished, this, &MainWindow::on_saved);

  if (!restoreGeometry(preferences_.geometry())) {
    const QSize room = screen()->availableSize();
    resize(kFirstSize.expandedTo(room * 0.8));
    if (settings && (room.width() <= width() || room.height() <= height()))
      setWindowState(Qt::WindowMaximized);
  }
  workspace_->restore_layout(preferences_.layout());
  show_recent();
  show_page();
}

// As children they would outlive the session that they refer to.
MainWindow::~MainWindow() {
  delete workspace_;
  delete header_;
  delete recording_menu_;
}

void MainWindow::build_pages() {
  auto* centre = new QWidget(this);
  error_banner_ = new Banner(Banner::Severity::Error, centre);
  error_banner_->setObjectName("errors");
  repair_banner_ = new Banner(Banner::Severity::Warning, centre);
  repair_banner_->setObjectName("repairs");
  pages_ = new QStackedWidget(centre);
  start_page_ = new StartPage(open_actions_, pages_);
  waiting_page_ = new WaitingPage(pages_);
  waiting_page_->setObjectName("waiting");
  pages_->addWidget(start_page_);
  pages_->addWidget(waiting_page_);
  pages_->addWidget(workspace_);
  auto* layout = new QVBoxLayout(centre);
  layout->setContentsMargins({});
  layout->setSpacing(0);
  layout->addWidget(error_banner_);
  layout->addWidget(repair_banner_);
  layout->addWidget(pages_, 1);
  setCentralWidget(centre);
  connect(start_page_, &StartPage::chosen, this, [this](const QString& source) { open({source}); });

  load_progress_ = new ProgressItem("Loading", this);
  load_progress_->setObjectName("loading");
  save_progress_ = new ProgressItem("Saving", this);
  save_progress_->setObjectName("saving");
  statusBar()->setSizeGripEnabled(false);
  for (ProgressItem* item : {load_progress_, save_progress_}) statusBar()->addPermanentWidget(item);
}

bool MainWindow::reading() const { return opening_ || (run_ && run_->status().reading()); }

QStringList MainWindow::errors() const { return error_banner_->lines(); }

void MainWindow::open(const QStringList& sources, Loader::Follow follow) {
  if (sources.isEmpty()) return;
  error_banner_->set_lines({});
  opening_ = std::make_unique<Loader>(sources, follow);
  // Queued, because the answer may be to delete the loader.
  connect(opening_.get(), &Loader::changed, this, &MainWindow::on_opening_changed, Qt::QueuedConnection);
  show_page();
}

void MainWindow::on_opening_changed() {
  if (!opening_) return;
  const LoadStatus status = opening_->status();
  const bool has_data = !opening_->snapshot()->processes.empty();
  if (!has_data && (status.state == LoadState::Failed || status.state == LoadState::Cancelled)) {
    opening_.reset();
    show_error(status.errors);
  } else if (has_data || status.state == LoadState::Live || status.state == LoadState::Finished) {
    run_ = std::move(opening_);
    run_->disconnect(this);
    connect(run_.get(), &Loader::changed, this, &MainWindow::on_run_changed);
    session_.set_paused(false);
    session_.set_snapshot(nullptr);  // Forgets the selections, also when the same run is opened again.
    session_.set_following(true);
    repair_banner_->set_lines({});
    on_run_changed();
    if (status.errors.isEmpty()) {
      for (qsizetype source = 0; source < run_->sources().size(); ++source) remember(run_->location(source));
    }
  }
  show_page();
}

void MainWindow::on_run_changed() {
  const LoadStatus& status = run_->status();
  session_.set_snapshot(run_->snapshot());
  session_.set_live(status.live());
  recording_menu_->set_run(run_->snapshot());
  if (!status.reading()) diagnosis_.catch_up();
  header_->set_run(run_name(*run_), run_->sources().join('\n'), status);
  QStringList warnings;
  if (status.state == LoadState::Cancelled) {
    warnings << "loading was cancelled, so this is only part of the run; open it again to see all of it";
  }
  for (const Repair& repair : run_->snapshot()->repairs) warnings << display_text(repair.message);
  for (const auto& process : run_->snapshot()->processes) {
    for (const std::string& limit : recording_state(process->history).limits) warnings << display_text(limit);
  }
  warnings.removeDuplicates();
  repair_banner_->set_lines(warnings);
  if (!status.errors.isEmpty()) error_banner_->set_lines(status.errors);
  show_page();
  // A trace has no gradients, which are what the window shows first.
  if (const auto process = session_.process(); process && process->info.trace && !status.reading()) {
    workspace_->prefer(has_device_work(*process) ? "GPU" : "Operators");
  }
}

void MainWindow::close_run() {
  opening_.reset();
  run_.reset();
  session_.set_paused(false);
  session_.set_live(false);
  recording_menu_->set_run(nullptr);
  session_.set_snapshot(nullptr);
  error_banner_->set_lines({});
  repair_banner_->set_lines({});
  show_page();
}

void MainWindow::cancel_loading() {
  if (opening_) {
    opening_->cancel();
  } else if (run_) {
    run_->cancel();
  }
}

void MainWindow::show_error(const QStringList& lines) {
  error_banner_->set_lines({});  // The same failure again is news, even if it was dismissed.
  error_banner_->set_lines(lines);
}

void MainWindow::show_page() {
  const bool has_data = run_ && !run_->snapshot()->processes.empty();
  const Loader* loader = run_ ? run_.get() : opening_.get();
  if (has_data) {
    if (pages_->currentWidget() != workspace_) {
      pages_->setCurrentWidget(workspace_);
      workspace_->bring_up("Timeline");
    }
  } else if (!loader) {
    pages_->setCurrentWidget(start_page_);
  } else {
    if (loader->status().state == LoadState::Stalled) {
      waiting_page_->set_message("The run does not answer",
                                 "It may be stopped, as in a debugger. Still trying.");
    } else if (loader->status().live()) {
      waiting_page_->set_message("Waiting for the run", "It appears here once the script uses PyTorch.");
    } else if (loader->status().reading()) {
      waiting_page_->set_message("Opening " + run_name(*loader), {});
    } else {
      waiting_page_->set_message("Nothing was recorded",
                                 "No PyTorch operator ran. Check the script's output for an error.");
    }
    pages_->setCurrentWidget(waiting_page_);
  }
  header_->setVisible(run_ != nullptr);
  setWindowTitle(run_ ? run_name(*run_).replace("[*]", "[*][*]") + QStringLiteral(" – Stepscope")
                      : "Stepscope");
  for (QAction* action : {save_action_, export_action_}) action->setEnabled(has_data && !saver_.busy());
  close_action_->setEnabled(loader != nullptr);
  for (QAction* action : std::as_const(view_actions_)) action->setEnabled(has_data);
  show_loading();
}

void MainWindow::show_loading() {
  const Loader* loader = opening_ ? opening_.get() : run_.get();
  if (opening_ || (loader && loader->status().state == LoadState::Loading)) {
    load_progress_->show_progress(loader->status().bytes_done, loader->status().bytes_total);
  } else {
    load_progress_->hide();
  }
}

void MainWindow::remember(const QString& source) {
  preferences_.add_recent(is_address(source) ? source : QDir(source).absolutePath());
  show_recent();
}

QString MainWindow::shown_location() const {
  const auto process = session_.process();
  return run_->location(process ? run_->source_of(process->stream) : 0);
}

void MainWindow::save_as(const QString& path) {
  if (!run_ || saver_.busy()) return;
  confirm_save_path(*this, path,
                    [this, source = shown_location()](const QString& chosen, Overwrite overwrite) {
                      start_saving(source, chosen, overwrite);
                    });
}

void MainWindow::start_saving(const QString& source, const QString& path, Overwrite overwrite) {
  saver_.save(source, path, overwrite);
  on_saving_started(false);
}

void MainWindow::start_exporting(const QString& path, Overwrite overwrite) {
  saver_.export_as(session_.snapshot(), path, overwrite);
  on_saving_started(true);
}

void MainWindow::on_saving_started(bool is_export) {
  exporting_ = is_export;
  error_banner_->set_lines({});
  save_progress_->show_progress(0, 0);
  show_page();
}

void MainWindow::on_saved(const SaveResult& result) {
  save_progress_->hide();
  show_page();
  if (!result.error.isEmpty()) {
    close_when_saved_ = false;
    show_error({result.error});
  } else if (result.saved) {
    if (!exporting_) remember(result.path);
    statusBar()->showMessage((QStringList("Saved " + result.path + '.') + result.remarks).join(' '),
                             kMessageMs);
  } else {
    statusBar()->showMessage("Saving was cancelled. No file was written.", kMessageMs);
  }
  if (close_when_saved_) close();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (saver_.busy()) {
    close_when_saved_ = true;
    statusBar()->showMessage("The window closes once the file is written.");
    event->ignore();
    return;
  }
  preferences_.set_window(saveGeometry(), workspace_->saved_layout());
  QMainWindow::closeEvent(event);
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (dropped_sources(*event->mimeData()).isEmpty()) return;
  event->setDropAction(Qt::CopyAction);  // A file manager would delete what it thought was moved.
  event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
  open(dropped_sources(*event->mimeData()));
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

}  // namespace stepscope
