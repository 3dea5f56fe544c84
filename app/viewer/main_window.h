// The viewer's window: opens and saves runs, and holds the header, the notices and the views.
#pragma once

#include <QMainWindow>
#include <QStringList>

#include <memory>

#include "app/viewer/loader.h"
#include "app/viewer/preferences.h"
#include "app/viewer/saver.h"
#include "widgets/findings/diagnosis_feed.h"
#include "widgets/shared/session.h"

class QStackedWidget;

namespace stepscope {

class Banner;
class ProgressItem;
class RecordingMenu;
class RunHeader;
class StartPage;
class WaitingPage;
class Workspace;

class MainWindow final : public QMainWindow {
  Q_OBJECT

 public:
  explicit MainWindow(QSettings* settings);  // Null to remember nothing.
  ~MainWindow() override;

  // What is showing stays until these have something to show.
  void open(const QStringList& sources, Loader::Follow follow = Loader::Follow::Yes);
  void close_run();
  void save_as(const QString& path);  // Asks before it replaces a file.

  bool reading() const;
  bool saving() const { return saver_.busy(); }
  QStringList errors() const;
  Session& session() { return session_; }
  Workspace& workspace() { return *workspace_; }

 private:
  void closeEvent(QCloseEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

  void build_pages();
  void on_opening_changed();
  void on_run_changed();
  void on_saved(const SaveResult& result);
  void show_error(const QStringList& lines);
  void show_page();
  void show_loading();
  void remember(const QString& source);
  void cancel_loading();
  QString shown_location() const;
  void start_saving(const QString& source, const QString& path, Overwrite overwrite);
  void start_exporting(const QString& path, Overwrite overwrite);
  void on_saving_started(bool is_export);

  // In main_window_menus.cpp.
  void build_file_menu();
  void build_run_menu();
  void build_view_menu();
  void build_help_menu();
  void add_theme_menu(QMenu& menu);
  void show_recent();
  void ask_for_file();
  void ask_for_folder();
  void ask_for_address();
  void ask_where_to_save();
  void ask_where_to_export();
  void ask_where_to_save_image();
  QString dialog_folder() const;

  Preferences preferences_;
  Session session_;
  DiagnosisFeed diagnosis_{session_};
  std::unique_ptr<Loader> run_;      // What is showing.
  std::unique_ptr<Loader> opening_;  // What will be, unless it fails.
  Saver saver_;
  bool exporting_ = false;  // Rather than saving a capture.
  bool close_when_saved_ = false;

  RunHeader* header_ = nullptr;
  RecordingMenu* recording_menu_ = nullptr;
  Banner* error_banner_ = nullptr;
  Banner* repair_banner_ = nullptr;
  ProgressItem* load_progress_ = nullptr;
  ProgressItem* save_progress_ = nullptr;
  QStackedWidget* pages_ = nullptr;
  StartPage* start_page_ = nullptr;
  WaitingPage* waiting_page_ = nullptr;
  Workspace* workspace_ = nullptr;
  QMenu* recent_menu_ = nullptr;
  QAction* save_action_ = nullptr;
  QAction* export_action_ = nullptr;
  QAction* close_action_ = nullptr;
  QList<QAction*> open_actions_;
  QList<QAction*> view_actions_;  // Those that need the views to be showing.
};

}  // namespace stepscope
