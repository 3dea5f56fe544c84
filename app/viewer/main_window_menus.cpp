// The window's menus, and the dialogs that they open.
#include <QActionGroup>
#include <QApplication>
#include <QBuffer>
#include <QDockWidget>
#include <QFileDialog>
#include <QInputDialog>
#include <QMenuBar>
#include <QMessageBox>

#include "app/viewer/keys_sheet.h"
#include "app/viewer/main_window.h"
#include "app/viewer/run_header.h"
#include "app/viewer/start_page.h"
#include "app/viewer/workspace.h"
#include "widgets/shared/save_dialog.h"
#include "widgets/shared/text.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr const char* kSourceFilter =
    "Captures and traces (*.stepscope *.json *.gz);;Stepscope captures (*.stepscope);;"
    "Chrome and Kineto traces (*.json *.gz);;All files (*)";

QFileDialog* file_dialog(QWidget* parent, const QString& title, const QString& folder) {
  auto* dialog = new QFileDialog(parent, title, folder);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  return dialog;
}

}  // namespace

void MainWindow::build_file_menu() {
  QMenu* menu = menuBar()->addMenu("&File");
  open_actions_ = {
      menu->addAction(QStringLiteral("&Open File…"), QKeySequence::Open, this, &MainWindow::ask_for_file),
      menu->addAction(QStringLiteral("Open &Folder…"), QKeySequence("Ctrl+Shift+O"), this,
                      &MainWindow::ask_for_folder),
      menu->addAction(QStringLiteral("Connect to &Address…"), QKeySequence("Ctrl+L"), this,
                      &MainWindow::ask_for_address),
  };
  recent_menu_ = menu->addMenu("Open &Recent");
  menu->addSeparator();
  save_action_ =
      menu->addAction(QStringLiteral("&Save As…"), QKeySequence::Save, this, &MainWindow::ask_where_to_save);
  export_action_ = menu->addAction(QStringLiteral("&Export…"), QKeySequence("Ctrl+Shift+S"), this,
                                   &MainWindow::ask_where_to_export);
  view_actions_ << menu->addAction(QStringLiteral("Save View as &Image…"), QKeySequence("Ctrl+Shift+I"), this,
                                   &MainWindow::ask_where_to_save_image);
  close_action_ = menu->addAction("&Close Run", QKeySequence("Ctrl+W"), this, &MainWindow::close_run);
  menu->addSeparator();
  menu->addAction("&Quit", QKeySequence("Ctrl+Q"), this, &QWidget::close);
}

void MainWindow::build_run_menu() {
  QMenu* menu = menuBar()->addMenu("&Go");
  TimelineView* timeline = &workspace_->timeline();
  const auto step_by = [this](std::int64_t distance) {
    if (const auto step = session_.current_step()) select_subject(session_, {.step = *step + distance});
  };
  menu->addActions({header_->back_action(), header_->forward_action()});
  view_actions_ << menu->addAction("&Previous Step", QKeySequence("Ctrl+["), this, [step_by] { step_by(-1); })
                << menu->addAction("&Next Step", QKeySequence("Ctrl+]"), this, [step_by] { step_by(1); })
                << menu->addAction("&Clear Selection", Qt::Key_Escape, &session_, &Session::clear_selection);
  menu->addSeparator();
  view_actions_ << menu->addAction(QStringLiteral("&Find…"), QKeySequence::Find, header_,
                                   &RunHeader::focus_search)
                << menu->addAction("Find Next", Qt::Key_F3, timeline, &TimelineView::find_next)
                << menu->addAction("Find Previous", QKeySequence("Shift+F3"), timeline,
                                   &TimelineView::find_previous);
  menu->addSeparator();
  menu->addActions({header_->follow_action(), header_->pause_action()});
}

void MainWindow::build_view_menu() {
  QMenu* menu = menuBar()->addMenu("&View");
  for (int number = 1; const QString& title : Workspace::view_titles()) {
    QString key = number <= 9 ? QString::number(number++) : title.left(1);
    if (key == "F") key.prepend("Shift+");  // Ctrl+F finds.
    view_actions_ << menu->addAction(title, QKeySequence("Ctrl+" + key), this,
                                     [this, title] { workspace_->bring_up(title); });
  }
  view_actions_ << menu->addAction("En&large or Restore View", QKeySequence("Ctrl+M"), this,
                                   [this] { workspace_->set_enlarged(!workspace_->is_enlarged()); });
  menu->addSeparator();
  TimelineView* timeline = &workspace_->timeline();
  QAction* zoom_in = menu->addAction("Zoom &In", timeline, &TimelineView::zoom_in);
  zoom_in->setShortcuts({QKeySequence::ZoomIn, QKeySequence("Ctrl+=")});
  view_actions_ << zoom_in
                << menu->addAction("Zoom &Out", QKeySequence::ZoomOut, timeline, &TimelineView::zoom_out)
                << menu->addAction("Zoom to &Whole Run", QKeySequence("Ctrl+0"), timeline,
                                   &TimelineView::zoom_to_fit)
                << menu->addAction("Zoom to &Selection", QKeySequence("Ctrl+E"), timeline,
                                   &TimelineView::zoom_to_selection);
  menu->addSeparator();
  QMenu* panels = menu->addMenu("&Panels");
  for (const QDockWidget* dock : workspace_->docks()) panels->addAction(dock->toggleViewAction());
  view_actions_ << panels->menuAction();
  add_theme_menu(*menu);
  menu->addAction("&Reset Layout", workspace_, &Workspace::reset_layout);
}

void MainWindow::add_theme_menu(QMenu& menu) {
  QMenu* themes = menu.addMenu("&Theme");
  auto* group = new QActionGroup(themes);
  for (const auto& [text, choice] : {std::pair("Follow the &Desktop", ThemeChoice::System),
                                     {"&Light", ThemeChoice::Light},
                                     {"D&ark", ThemeChoice::Dark}}) {
    QAction* action = themes->addAction(text, this, [this, chosen = choice] {
      preferences_.set_theme_choice(chosen);
      apply_theme(chosen);
    });
    action->setCheckable(true);
    action->setChecked(choice == preferences_.theme_choice());
    group->addAction(action);
  }
}

void MainWindow::build_help_menu() {
  QMenu* menu = menuBar()->addMenu("&Help");
  menu->addAction("&Mouse and Keys", Qt::Key_F1, this, [this] { show_keys_sheet(*this); });
  menu->addAction("&About Stepscope", this, [this] {
    QMessageBox::about(this, "About Stepscope",
                       "<b>Stepscope " STEPSCOPE_VERSION "</b><p>A live profiler for PyTorch training.</p>");
  });
}

void MainWindow::show_recent() {
  const QStringList sources = preferences_.recent();
  start_page_->set_recent(sources);
  for (QAction* old : recent_menu_->actions()) {
    recent_menu_->removeAction(old);
    old->deleteLater();  // It may be the caller.
  }
  for (const QString& source : sources) {
    recent_menu_->addAction(display_text(source.toStdString()).replace("&", "&&"), this,
                            [this, source] { open({source}); });
  }
  recent_menu_->addSeparator();
  recent_menu_->addAction("&Clear List", this, [this] {
    preferences_.clear_recent();
    show_recent();
  });
  recent_menu_->setEnabled(!sources.isEmpty());
}

QString MainWindow::dialog_folder() const {
  const QString last = run_ ? shown_location() : preferences_.recent().value(0);
  return last.isEmpty() || is_address(last) ? QDir::currentPath()
                                            : QFileInfo(QDir(last).absolutePath()).path();
}

void MainWindow::ask_for_file() {
  QFileDialog* dialog = file_dialog(this, "Open packed captures or traces", dialog_folder());
  dialog->setNameFilter(kSourceFilter);
  dialog->setFileMode(QFileDialog::ExistingFiles);
  connect(dialog, &QFileDialog::filesSelected, this, [this](const QStringList& paths) { open(paths); });
  dialog->open();
}

void MainWindow::ask_for_folder() {
  QFileDialog* dialog = file_dialog(this, "Open a capture folder, or a folder of traces", dialog_folder());
  dialog->setFileMode(QFileDialog::Directory);
  dialog->setOption(QFileDialog::ShowDirsOnly);
  connect(dialog, &QFileDialog::fileSelected, this, [this](const QString& path) { open({path}); });
  dialog->open();
}

void MainWindow::ask_for_address() {
  auto* dialog = new QInputDialog(this);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle("Connect to a live run");
  dialog->setLabelText("ssh://HOST, or the address that stepscope run printed:");
  dialog->setOkButtonText("Connect");
  connect(dialog, &QInputDialog::textValueSelected, this, [this](const QString& address) {
    if (!address.trimmed().isEmpty()) open({address.trimmed()});
  });
  dialog->open();
}

void MainWindow::ask_where_to_save() {
  const QString location = shown_location();
  const QString name = is_address(location) ? "run" : source_name(location);
  const bool several = run_->sources().size() > 1;
  ask_for_save_path(*this,
                    {"Save " + (several ? source_name(location) + ' ' : "") + "as one file",
                     dialog_folder(),
                     name + "-saved",
                     {"Stepscope capture (*.stepscope)"}},
                    [this, location](const QString& path, Overwrite overwrite) {
                      start_saving(location, path, overwrite);
                    });
}

void MainWindow::ask_where_to_export() {
  const QString location = shown_location();
  ask_for_save_path(
      *this,
      {"Export the run",
       dialog_folder(),
       (is_address(location) ? "run" : source_name(location)) + "-exported",
       {"Chrome trace (*.json)", "Compressed Chrome trace (*.json.gz)", "Table of spans (*.csv)"}},
      [this](const QString& path, Overwrite overwrite) { start_exporting(path, overwrite); });
}

// Taken now, since a live view moves on while the dialog is open.
void MainWindow::ask_where_to_save_image() {
  QString name = "Window";
  QWidget* shown = this;
  for (const QString& title : Workspace::view_titles()) {
    if (QWidget* view = workspace_->view(title); view->isAncestorOf(QApplication::focusWidget())) {
      name = title;
      shown = view;
    }
  }
  QBuffer png;
  shown->grab().save(&png, "PNG");
  ask_and_write(*this, {"Save an image: " + name, dialog_folder(), name.toLower(), {"PNG image (*.png)"}},
                png.data());
}

}  // namespace stepscope
