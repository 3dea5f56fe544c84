// The viewer as a program: its arguments, and screenshots.
#include <QImage>
#include <QProcess>

#include "app/viewer/workspace.h"
#include "tests/app/viewer/scratch_runs.h"
#include "tests/widgets/tables/shown_rows.h"

namespace stepscope {

class CommandLineTest : public QObject, ScratchRuns {
  Q_OBJECT

  // Its exit code, then what it wrote.
  QString run_viewer(const QStringList& arguments) const {
    QProcess viewer;
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    for (const char* name : {"QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"}) environment.remove(name);
    environment.insert("XDG_CONFIG_HOME", path("config"));
    viewer.setProcessEnvironment(environment);
    viewer.setWorkingDirectory(folder_->path());
    viewer.setProcessChannelMode(QProcess::MergedChannels);
    viewer.start(VIEWER_PROGRAM, arguments);
    viewer.waitForFinished(kPatienceMs);
    return QString::number(viewer.exitCode()) + ' ' + viewer.readAll();
  }

 private Q_SLOTS:
  void init() { begin_afresh(); }

  void screenshots_have_the_size_asked_for_and_say_nothing() {
    QList<QImage> images;
    for (const QString& view : Workspace::view_titles() + QStringList{"gradients/flow", "memory/growth"}) {
      QCOMPARE(run_viewer({"--screenshot", "a.png", "--view", view.toLower(), "--size", "701x333", packed_}),
               "0 ");
      const QImage image(path("a.png"));
      QCOMPARE(image.size(), QSize(701, 333));
      QVERIFY(!images.contains(image));
      images << image;
    }
    Trainer trainer(path("live"), address());
    trainer.train(3);
    QCOMPARE(run_viewer({"--screenshot", "a.png", "--theme", "dark", address()}), "0 ");
    QCOMPARE(QImage(path("a.png")).size(), QSize(1366, 768));
    QVERIFY(QImage(path("a.png")).pixelColor(700, 2).lightness() < 128);
    QVERIFY(!QFile::exists(path("config")));
  }

  void bad_arguments_get_one_line_and_change_nothing() {
    const QByteArray capture = contents_of(packed_);
    const QList<QStringList> cases = {
        {"--screenshot", "a.png", "--view", "nothing", packed_},
        {"--screenshot", "a.png", "--view", "tensor/nothing", packed_},
        {"--screenshot", "a.png", "--view", "steps/flow", packed_},
        {"--screenshot", "a.png", "--select", "no.such.weight", packed_},
        {"--screenshot", "a.png", "--select", "#99999999", packed_},
        {"--screenshot", "a.png", "--size", "0x10", packed_},
        {"--screenshot", "a.png", "--size", "wide", packed_},
        {"--screenshot", "a.png", "--theme", "sepia", packed_},
        {"--screenshot", "a.png", "--step", "12", packed_},
        {"--screenshot", "a.png", "missing\nfile"},
        {"--screenshot", "a.png"},
        {"--screenshot", "no/folder/a.png", packed_},
        {"--screenshot", packed_, packed_},
        {"--frobnicate"},
        {packed_},  // There is no display.
    };
    for (const QStringList& arguments : cases) {
      const QString said = run_viewer(arguments);
      QVERIFY2(said.startsWith("2 stepscope: ") && said.count('\n') == 1, qPrintable(said));
    }
    QCOMPARE(QDir(folder_->path()).entryList(QDir::Files | QDir::Hidden), QStringList("packed.stepscope"));
    QCOMPARE(contents_of(packed_), capture);
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::CommandLineTest)
#include "command_line_test.moc"
