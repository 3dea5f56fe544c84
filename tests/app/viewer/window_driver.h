// The real window, with settings of its own, read and worked as its user does.
#pragma once

#include <QAction>
#include <QApplication>
#include <QFileDialog>
#include <QLineEdit>
#include <QSettings>
#include <QToolButton>

#include "app/viewer/main_window.h"
#include "app/viewer/workspace.h"
#include "tests/widgets/tables/shown_rows.h"

namespace stepscope {

class WindowDriver {
 public:
  explicit WindowDriver(const QString& settings_path) : settings_(settings_path, QSettings::IniFormat) {
    for (const char* title : {"Modules", "Optimizers", "Operators", "Autograd"}) rows(title).attach_testers();
    window.show();
    activate();
  }

  [[nodiscard]] bool open(const QStringList& sources) {
    window.open(sources);
    return finish_reading();
  }

  [[nodiscard]] bool finish_reading() {
    return eventually([&] { return !window.reading(); }) && settle();
  }
  [[nodiscard]] static bool settle() {
    return eventually([] { return !BackgroundJob::any_busy(); });
  }
  [[nodiscard]] bool shows(const char* tag, const QString& text) {
    return eventually([&] { return header(tag) == text; });
  }

  QString header(const char* tag) const { return window.findChild<QLabel*>(tag)->text(); }
  ShownRows rows(const char* title) { return ShownRows(*window.workspace().view(title)); }

  void press(const QKeySequence& keys) {
    activate();
    QTest::keySequence(&window, keys);
  }

  void cancel(const char* progress) const {
    window.findChild<QWidget*>(progress)->findChild<QToolButton*>()->click();
  }

  QAction* action(const QString& text) const {
    for (QAction* each : window.findChildren<QAction*>()) {
      if (each->text().remove('&') == text) return each;
    }
    return nullptr;
  }

  template <typename Dialog>
  Dialog* dialog() const {
    const auto all = window.findChildren<Dialog*>();
    const auto shown = std::ranges::find_if(all, &QWidget::isVisible);
    return shown == all.end() ? nullptr : *shown;
  }

  // Types into the dialog that is open, and presses Enter.
  void answer(const QString& text) const {
    auto* asking = dialog<QDialog>();
    QVERIFY(asking);
    auto* line = asking->findChild<QLineEdit*>();
    line->setText(text);
    QTest::keyClick(line, Qt::Key_Return);
    QCoreApplication::processEvents();
  }

  [[nodiscard]] bool save(const QString& path) {
    press(QKeySequence::Save);
    answer(path);
    return eventually([&] { return !window.saving(); });
  }

  // The text of every tree and table, and of the inspector.
  QStringList everything() {
    QStringList lines;
    for (const char* title : {"Modules", "Optimizers", "Operators", "Autograd"}) {
      window.workspace().bring_up(title);
      if (settle()) lines << rows(title).caption() << rows(title).all();
    }
    lines << header("step") << header("detail") << header("overhead") << header("dropped");
    return lines << window.workspace().view("Inspector")->property("plainText").toString();
  }

 private:
  void activate() {
    window.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&window, kPatienceMs));
  }

  QSettings settings_;

 public:
  MainWindow window{&settings_};
};

}  // namespace stepscope
