// A real PyTorch script under `stepscope run`, watched by the real window over ZeroMQ.
#include <QProcess>
#include <QStatusBar>
#include <QTemporaryDir>
#include <QToolButton>

#include "model/analysis/units.h"
#include "model/format/detail_reason.h"
#include "tests/app/viewer/window_driver.h"

namespace stepscope {
namespace {

constexpr int kNormColumn = 5;

// Returns the norm that the script itself measured, as the window would write it.
QString train(QProcess& trainer, int steps) {
  trainer.write(QByteArray::number(steps) + '\n');
  if (!QTest::qWaitFor([&] { return trainer.canReadLine() || trainer.state() == QProcess::NotRunning; },
                       3 * kPatienceMs)) {
    return "no answer";
  }
  return QString::fromStdString(value_text(trainer.readLine().trimmed().toDouble()));
}

}  // namespace

class LiveTrainerTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void a_late_window_shows_the_whole_run_and_so_does_its_saved_capture() {
    const QTemporaryDir folder;
    const QString address = "ipc://" + folder.filePath("socket");
    QProcess trainer;
    trainer.setProcessChannelMode(QProcess::ForwardedErrorChannel);
    trainer.start("stepscope", {"run", "--no-gui", "--listen", address, "-o",
                                folder.filePath("run.stepscope"), TRAINER_SCRIPT});
    QVERIFY2(trainer.waitForStarted(kPatienceMs), "stepscope is not on PATH; run this under ./dev");
    const QString early_norm = train(trainer, 5);

    WindowDriver user(folder.filePath("settings.ini"));
    user.window.open({address});
    QVERIFY(user.shows("step", "5 steps"));
    QCOMPARE(user.header("state"), "Live");
    const ShownRows modules = user.rows("Modules");
    const auto shows_norm = [&](const QString& norm) {
      return eventually([&] { return modules.text("model/0/weight", kNormColumn) == norm; });
    };
    QVERIFY(shows_norm(early_norm));

    QVERIFY(shows_norm(train(trainer, 7)));
    QVERIFY(user.shows("step", "12 steps"));
    user.press(QKeySequence("Ctrl+8"));
    QVERIFY(eventually([&] { return user.rows("Operators").text("aten::linear", 1) == "24"; }));
    user.press(QKeySequence("Ctrl+9"));
    QVERIFY(eventually([&] { return user.rows("Autograd").caption().startsWith("Step 11,"); }));
    QCOMPARE(user.rows("Autograd").names().front(), "Executing: MeanBackward0 with grad_outputs: [f32[]]");

    trainer.closeWriteChannel();
    QVERIFY(user.finish_reading());
    QVERIFY(eventually([&] { return trainer.state() == QProcess::NotRunning; }));
    QCOMPARE(trainer.exitCode(), 0);
    QCOMPARE(user.header("state"), "Ended");
    QVERIFY(user.save(folder.filePath("saved.stepscope")));

    WindowDriver later(folder.filePath("other.ini"));
    QVERIFY(later.open({folder.filePath("saved.stepscope")}));
    QCOMPARE(later.header("state"), "Ended");
    for (WindowDriver* each : {&user, &later}) each->window.session().select_step(2);
    QTRY_COMPARE_WITH_TIMEOUT(later.everything(), user.everything(), kPatienceMs);
    for (WindowDriver* each : {&user, &later}) each->window.session().clear_selection();
    QTRY_COMPARE_WITH_TIMEOUT(later.everything(), user.everything(), kPatienceMs);
  }

  void the_window_switches_detail_and_pauses_the_recording() {
    const QTemporaryDir folder;
    const QString address = "ipc://" + folder.filePath("socket");
    QProcess trainer;
    trainer.start("stepscope", {"run", "--no-gui", "--listen", address, "-o",
                                folder.filePath("run.stepscope"), TRAINER_SCRIPT});
    QVERIFY(trainer.waitForStarted(kPatienceMs));
    train(trainer, 103);
    WindowDriver user(folder.filePath("settings.ini"));
    user.window.open({address});
    QVERIFY(user.shows("step", "103 steps"));
    Session& session = user.window.session();
    QString told;
    connect(user.window.statusBar(), &QStatusBar::messageChanged, this,
            [&](const QString& text) { told += text; });
    const auto train_until_told = [&](const char* words) {
      return eventually([&] { return train(trainer, 1) == "no answer" || told.contains(words); }) &&
             told.contains(words);
    };

    session.select_step(100);
    user.window.workspace().bring_up("Operators");
    auto* button = user.window.workspace().view("Operators")->findChild<QToolButton*>("record");
    QVERIFY(eventually([&] { return button->isVisible(); }));
    button->click();
    session.clear_selection();
    QVERIFY(train_until_told("Recorded 10 steps in full"));
    QCOMPARE(
        std::ranges::count(session.process()->history.steps.exact(), DetailReason::Viewer, &Step::reason),
        10);

    user.press(QKeySequence("Ctrl+Shift+P"));
    QVERIFY(train_until_told("Recording is paused"));
    QCOMPARE(user.header("state"), "Not recording");
    QVERIFY(!user.action("Record the Next 10 Steps in Full")->isEnabled());
    train(trainer, 5);
    QVERIFY(eventually([&] { return user.header("step").endsWith("not recorded"); }));
    user.action("Resume Recording")->trigger();
    QVERIFY(train_until_told("Recording again"));
    QCOMPARE(user.header("state"), "Live");

    user.action("Detail: All Steps")->trigger();
    QVERIFY(train_until_told("Every step is detailed"));
    QVERIFY(user.action("Detail: All Steps")->isChecked());
    train(trainer, 2);
    trainer.closeWriteChannel();
    QVERIFY(user.finish_reading());
    QCOMPARE(session.process()->history.steps.back().reason, DetailReason::All);
    QVERIFY(user.header("overhead").startsWith("Overhead "));
    QVERIFY(!user.action("Pause Recording")->isEnabled());
    QVERIFY(trainer.state() == QProcess::NotRunning || trainer.waitForFinished(kPatienceMs));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::LiveTrainerTest)
#include "live_trainer_test.moc"
