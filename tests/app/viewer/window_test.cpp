// Opening and following runs, and the window's layout and settings.
#include <QComboBox>
#include <QDockWidget>
#include <QMimeData>

#include "app/viewer/run_facts.h"
#include "app/viewer/start_page.h"
#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "tests/app/viewer/scratch_runs.h"
#include "tests/app/viewer/window_driver.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {

class WindowTest : public QObject, ScratchRuns {
  Q_OBJECT

 private Q_SLOTS:
  void init() { begin_afresh(); }

  void a_new_window_fits_a_laptop() {
    MainWindow window(nullptr);
    window.show();
    QVERIFY(window.minimumSizeHint().width() <= 1024);
    QCOMPARE(window.width(), 1366);
  }

  void opens_a_folder_and_a_file_through_their_dialogs() {
    WindowDriver user(settings());
    QVERIFY(user.window.findChild<StartPage*>()->isVisible());
    user.press(QKeySequence("Ctrl+Shift+O"));
    user.answer(capture_);
    QVERIFY(user.shows("step", "12 steps") && user.finish_reading());
    QCOMPARE(user.header("name"), "run");
    QCOMPARE(user.header("state"), "Ended");
    QVERIFY(user.shows("detail", "7 detailed"));

    user.press(QKeySequence::Open);
    user.answer(packed_);
    QVERIFY(user.shows("name", "packed"));
    user.press(QKeySequence("Ctrl+W"));
    QVERIFY(user.window.findChild<StartPage*>()->isVisible());
  }

  void a_failed_open_says_why_and_keeps_what_was_showing() {
    write_file(path("empty"), {});
    write_file(path("foreign"), "<b>not a capture</b>");
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    user.window.session().select_step(3);
    for (const QString& source : {path("missing"), path("empty"), path("foreign"), address()}) {
      QVERIFY(user.open({source}));
      QCOMPARE(user.window.errors().size(), 1);
      QVERIFY(user.window.errors().front().contains(source));
      auto* banner = user.window.findChild<QWidget*>("errors");
      QVERIFY(banner->isVisible());
      QTest::mouseClick(banner->findChild<QToolButton*>(), Qt::LeftButton);
      QVERIFY(!banner->isVisible());
      QCOMPARE(user.header("name"), "run");
      QCOMPARE(user.window.session().selection().step, 3);
      QVERIFY(!user.action(source));
    }
  }

  void a_cut_capture_opens_with_a_warning() {
    write_file(path("cut"), contents_of(packed_).chopped(200));
    WindowDriver user(settings());
    QVERIFY(user.open({path("cut")}));
    QCOMPARE(user.header("state"), "Incomplete");
    QVERIFY(user.window.findChild<QWidget*>("repairs")->isVisible());
    QVERIFY(user.open({packed_}));
    QVERIFY(!user.window.findChild<QWidget*>("repairs")->isVisible());
  }

  void waits_for_a_run_then_follows_pauses_and_outlives_it() {
    const std::string live = create_capture_folder(path("live").toStdString(), {});
    const std::string sockets = folder_->path().toStdString();
    auto directory = std::make_unique<RunDirectory>(directory_address(sockets), sockets, live);
    const AdvertisedAddress note(live, directory_address(sockets));
    WindowDriver user(settings());
    user.window.open({path("live")});
    QVERIFY(user.shows("state", "Live"));
    QCOMPARE(static_cast<WaitingPage*>(user.window.findChild<QWidget*>("waiting"))->title(),
             "Waiting for the run");

    Trainer trainer(path("live"), QString::fromStdString(process_address(sockets)));
    trainer.train(3);
    QVERIFY(user.shows("step", "3 steps"));
    user.press(QKeySequence("Ctrl+P"));
    QCOMPARE(user.header("state"), "Paused");
    trainer.train(4).finish();
    directory.reset();
    QVERIFY(user.finish_reading());
    QCOMPARE(user.header("step"), "3 steps");
    user.press(QKeySequence("Ctrl+P"));
    QVERIFY(user.shows("step", "7 steps"));
    QCOMPARE(user.header("state"), "Ended");
  }

  void cancelling_a_load_keeps_what_was_read() {
    Trainer trainer(path("live"), address());
    trainer.train(2);
    WindowDriver user(settings());
    user.window.open({address()});
    QVERIFY(user.shows("step", "2 steps"));
    user.cancel("loading");
    QVERIFY(user.finish_reading());
    QCOMPARE(user.header("state"), "Partial");
    QVERIFY(user.window.findChild<QWidget*>("repairs")->isVisible());
    QCOMPARE(user.rows("Modules").names(), QStringList("TinyNet"));
  }

  void dropped_captures_open_together() {
    Trainer(path("other")).train(5).finish();
    WindowDriver user(settings());
    QMimeData files;
    files.setUrls(
        {QUrl::fromLocalFile(capture_), QUrl::fromLocalFile(path("other")), QUrl::fromLocalFile(packed_)});
    using DragPoint = std::conditional_t<(QT_VERSION >= QT_VERSION_CHECK(6, 12, 0)), QPointF, QPoint>;
    QDragEnterEvent enter(DragPoint(9, 9), Qt::CopyAction | Qt::MoveAction, &files, Qt::LeftButton,
                          Qt::ShiftModifier);
    QApplication::sendEvent(&user.window, &enter);
    QVERIFY(enter.isAccepted());
    QDropEvent drop({9, 9}, Qt::CopyAction | Qt::MoveAction, &files, Qt::LeftButton, Qt::ShiftModifier);
    QApplication::sendEvent(&user.window, &drop);
    QCOMPARE(drop.dropAction(), Qt::CopyAction);
    QVERIFY(user.finish_reading());
    // Synthetic runs begin at the same moment, so either may come first.
    const bool longer_first = user.window.session().process()->history.steps.size() == 12;
    QVERIFY(user.shows("step", longer_first ? "12 steps" : "5 steps"));

    auto* processes = user.window.findChild<QComboBox*>("processes");
    QCOMPARE(processes->count(), 2);  // The packed file is the first capture again.
    QVERIFY(processes->isVisible());
    QTest::keyClick(processes, Qt::Key_Down);
    QVERIFY(user.shows("step", longer_first ? "5 steps" : "12 steps"));
  }

  void a_view_is_enlarged_and_put_back() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    Workspace& workspace = user.window.workspace();
    user.press(QKeySequence("Ctrl+T"));
    const QWidget* tensor = workspace.view("Tensor");
    QVERIFY(eventually([&] { return tensor->isVisible(); }));
    const QSize docked = tensor->size();
    user.press(QKeySequence("Ctrl+M"));
    QVERIFY(eventually(
        [&] { return tensor->width() == workspace.width() && tensor->height() > docked.height() * 3 / 2; }));
    user.press(QKeySequence("Ctrl+Shift+F"));
    QVERIFY(eventually([&] { return workspace.view("Findings")->isVisible() && tensor->size() == docked; }));
    QVERIFY(workspace.timeline().isVisible());
  }

  void search_selects_matches_and_history_goes_back() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    const Selection& selection = user.window.session().selection();
    user.press(QKeySequence::Find);
    QWidget* search = QApplication::focusWidget();
    QTest::keyClicks(search, "aten::var_mean");
    const auto finds_another = [&](Qt::KeyboardModifier modifier) {
      const SpanRef before = selection.span;
      QTest::keyClick(search, Qt::Key_Return, modifier);
      return eventually([&] { return selection.span != before; });
    };
    QVERIFY(finds_another(Qt::NoModifier));
    const Selection first = selection;
    QVERIFY(finds_another(Qt::NoModifier));
    const Selection second = selection;
    QVERIFY(finds_another(Qt::ShiftModifier));
    QVERIFY(selection == first);
    QTest::keyClick(search, Qt::Key_Escape);
    QVERIFY(user.window.session().search_text().isEmpty());
    user.press(QKeySequence::Back);
    QVERIFY(selection == second);
    user.press(QKeySequence("Ctrl+]"));
    QCOMPARE(selection.step, *second.step + 1);
  }

  void nodes_on_addresses_of_their_own_share_one_window() {
    const QStringList addresses{address() + "-a", address() + "-b"};
    Trainer first(path("a"), addresses[0], 0);
    Trainer second(path("b"), addresses[1], 1);
    WindowDriver user(settings());
    user.window.open(addresses);
    const auto steps_shown = [&] {
      QList<std::size_t> steps;
      for (const auto& process : user.window.session().snapshot()->processes)
        steps << process->history.steps.size();
      return steps;
    };
    for (const std::size_t steps : {3, 6}) {
      first.train(3);
      second.train(3);
      QVERIFY(eventually([&] { return steps_shown() == QList<std::size_t>{steps, steps}; }));
    }
    QCOMPARE(user.window.session().snapshot()->processes[1]->label(), "rank 1");
    QCOMPARE(user.header("state"), "Live");
  }

  void the_start_page_lists_a_run_while_it_goes_on() {
    WindowDriver user(settings());
    const auto listed = [&]() -> QToolButton* {
      const auto buttons = user.window.findChild<StartPage*>()->findChildren<QToolButton*>();
      const auto shown = std::ranges::find_if(buttons, &QWidget::isVisible);
      return shown == buttons.end() ? nullptr : *shown;
    };
    const std::string live = create_capture_folder(path("live").toStdString(), {});
    const std::string sockets = folder_->path().toStdString();
    const RunDirectory directory(directory_address(sockets), sockets, live);
    {
      const AdvertisedAddress note(live, directory_address(sockets));
      QVERIFY(eventually([&] { return listed() && listed()->text() == "live"; }));
    }
    QVERIFY(eventually([&] { return !listed(); }));
    const AdvertisedAddress note(live, directory_address(sockets));
    QVERIFY(eventually([&] { return listed() != nullptr; }));
    QTest::mouseClick(listed(), Qt::LeftButton);
    QVERIFY(user.shows("state", "Live"));
  }

  void remembers_recent_files_layout_and_theme() {
    const auto inspector_of = [](WindowDriver& user) {
      return user.window.findChild<QDockWidget*>("Inspector dock");
    };
    {
      WindowDriver user(settings());
      QVERIFY(user.open({packed_}));
      inspector_of(user)->close();
      user.press(QKeySequence("Ctrl+3"));
      QVERIFY(eventually([&] { return !user.window.workspace().view("Modules")->isVisible(); }));
      user.action("Dark")->trigger();
      QVERIFY(theme().dark);
      QVERIFY(user.window.close());
    }
    QVERIFY(WindowDriver(settings()).window.close());  // Showing only the start page loses no layout.
    WindowDriver user(settings());
    QVERIFY(user.action("Dark")->isChecked());
    QVERIFY(user.action(packed_));
    QTest::mouseClick(user.window.findChild<StartPage*>()->findChild<QToolButton*>(), Qt::LeftButton);
    QVERIFY(user.finish_reading());
    QCOMPARE(user.header("name"), "packed");
    QVERIFY(!inspector_of(user)->isVisible());
    QVERIFY(user.window.workspace().view("Optimizers")->isVisible());
    user.action("Reset Layout")->trigger();
    QVERIFY(eventually([&] { return user.window.workspace().view("Modules")->isVisible(); }));
    QVERIFY(inspector_of(user)->isVisible());
  }

  void overhead_is_only_what_was_measured() {
    auto process = std::make_shared<Process>();
    const auto add_step = [&](std::int64_t duration_ns, StepDetail detail) {
      process->history.steps.push_back({.time = {0, duration_ns}, .gradient_pass_ns = 10, .detail = detail});
    };
    const ViewState state{.process = process};
    QCOMPARE(run_facts(state).overhead, "");
    for (const std::int64_t duration_ns : {1400, 290, 310}) add_step(duration_ns, StepDetail::Full);
    QCOMPARE(run_facts(state).overhead, "Overhead: gradient pass 1.5%");
    for (const std::int64_t duration_ns : {240, 256}) add_step(duration_ns, StepDetail::Light);
    QCOMPARE(run_facts(state).overhead,
             QStringLiteral("Overhead: gradient pass 2.0%, detailed step 1.25× light"));
    for (const std::int64_t duration_ns : {490, 496, 500}) add_step(duration_ns, StepDetail::Full);
    QVERIFY(run_facts(state).overhead.endsWith(QStringLiteral("2.00× light")));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::WindowTest)
#include "window_test.moc"
