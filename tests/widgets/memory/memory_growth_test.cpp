// A real capture of a script that leaks its validation graphs, in the real window.
#include <QProcess>
#include <QTabBar>
#include <QTemporaryDir>
#include <QToolButton>

#include "tests/app/viewer/window_driver.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

QString line_that_holds(const QByteArray& code) {
  QFile script(GROWTH_SCRIPT);
  const QByteArray text = script.open(QIODevice::ReadOnly) ? script.readAll() : QByteArray();
  return QString("memory_growth.py:%1").arg(text.left(text.indexOf(code)).count('\n') + 1);
}

bool click_tab(const QWidget& window, const QString& title) {
  for (QTabBar* bar : window.findChildren<QTabBar*>()) {
    for (int tab = 0; bar->isVisible() && tab < bar->count(); ++tab) {
      if (bar->tabText(tab) != title || !bar->rect().contains(bar->tabRect(tab).center())) continue;
      QTest::mouseClick(bar, Qt::LeftButton, {}, bar->tabRect(tab).center());
      return true;
    }
  }
  return false;
}

}  // namespace

class MemoryGrowthTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void two_clicks_lead_to_the_operator_whose_saved_tensors_pile_up() {
    const QTemporaryDir folder;
    const QString capture = folder.filePath("run.stepscope");
    QCOMPARE(QProcess::execute("stepscope", {"run", "--no-gui", "-o", capture, GROWTH_SCRIPT}), 0);
    const QString source = line_that_holds(".pow(2)");
    WindowDriver user(folder.filePath("settings.ini"));
    user.window.resize(1366, 768);
    QVERIFY(user.open({capture}));
    const QWidget& view = *user.window.workspace().view("Memory");
    const ShownRows piles(*view.findChild<QWidget*>("growth"));
    piles.attach_testers();

    QVERIFY(click_tab(user.window, "Memory"));
    auto* button = view.findChild<QToolButton*>("show growth");
    QVERIFY(eventually([&] { return button->isVisible(); }));
    QVERIFY(view.findChild<QLabel*>("growth notice")->text().contains("aten::pow at " + source));
    QTest::mouseClick(button, Qt::LeftButton);

    const Scene scene = user.window.findChild<TimelineView*>()->scene();
    const auto selected = scene.selected_span();
    QVERIFY(selected);
    QCOMPARE(selected->process->span_name(selected->view.span), "aten::pow");
    const QPoint centre = scene.area_of(selected->process->stream, selected->view.span).center().toPoint();
    QVERIFY(scene.lanes_area().contains(centre));
    QCOMPARE(scene.span_at(centre)->view.span.id, selected->view.span.id);
    const QWidget& inspector = *user.window.workspace().view("Inspector");
    QVERIFY(eventually([&] {
      const QString text = inspector.property("plainText").toString().remove(QChar(0x200B));
      return inspector.isVisible() && text.contains("aten::pow") && text.contains(source);
    }));
    QVERIFY(eventually([&] { return piles.selected() == "aten::pow"; }));
    // One f32[512, 512] for each of the 29 steps that follow a validation.
    QCOMPARE(piles.all().front(), "aten::pow|1.00 MiB|29|" + source + "|29.0 MiB");
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::MemoryGrowthTest)
#include "memory_growth_test.moc"
