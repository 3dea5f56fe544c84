// What the window writes: captures, exports, tables and images.
#include <QClipboard>
#include <QComboBox>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QMessageBox>
#include <QPushButton>
#include <QStatusBar>

#include "tests/app/viewer/scratch_runs.h"
#include "tests/app/viewer/window_driver.h"

namespace stepscope {

class SavingTest : public QObject, ScratchRuns {
  Q_OBJECT

 private Q_SLOTS:
  void init() { begin_afresh(); }

  void saves_a_live_run_and_again_after_its_address_has_gone() {
    Trainer trainer(path("live"), address());
    trainer.train(4);
    WindowDriver user(settings());
    user.press(QKeySequence("Ctrl+L"));
    user.answer(address());
    QVERIFY(user.shows("step", "4 steps"));
    QVERIFY(user.save(path("early")));
    trainer.train(2).finish();
    QVERIFY(user.finish_reading() && user.shows("step", "6 steps"));
    QVERIFY(user.save(path("late")));

    WindowDriver later(settings());
    QVERIFY(later.open({path("early.stepscope")}) && later.shows("step", "4 steps"));
    QCOMPARE(later.header("state"), "Incomplete");
    QVERIFY(later.open({path("late.stepscope")}) && later.shows("step", "6 steps"));
    QTRY_COMPARE_WITH_TIMEOUT(later.everything(), user.everything(), kPatienceMs);
  }

  void saving_asks_before_it_replaces_a_file() {
    const QString precious = path("precious.stepscope");
    write_file(precious, "precious");
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    for (const auto answer : {QMessageBox::Cancel, QMessageBox::Yes}) {
      QVERIFY(user.save(path("precious")));
      QVERIFY(user.dialog<QMessageBox>());
      QTest::mouseClick(user.dialog<QMessageBox>()->button(answer), Qt::LeftButton);
      QVERIFY(eventually([&] { return !user.window.saving(); }));
      QCOMPARE(contents_of(precious), answer == QMessageBox::Yes ? contents_of(packed_) : "precious");
    }
    for (const QString& unwritable : {path("no/such/folder"), capture_}) {
      user.window.save_as(unwritable);
      QVERIFY(eventually([&] { return !user.window.saving(); }));
      QCOMPARE(user.window.errors().size(), 1);
    }
  }

  void a_cancelled_save_leaves_no_file_and_closing_waits_for_a_save() {
    Trainer(path("long")).train(3000).finish();
    WindowDriver user(settings());
    QVERIFY(user.open({path("long")}));
    QDir().mkdir(path("out"));
    user.window.save_as(path("out/saved"));
    user.cancel("saving");
    QVERIFY(eventually([&] { return !user.window.saving(); }));
    // The save may have won the race; what the window says must be true either way.
    const bool saved = user.window.statusBar()->currentMessage().startsWith("Saved");
    QCOMPARE(QDir(path("out")).entryList(QDir::Files | QDir::Hidden).size(), saved ? 1 : 0);

    user.window.save_as(path("last"));
    QVERIFY(!user.window.close());
    QVERIFY(eventually([&] { return !user.window.isVisible(); }));
    QVERIFY(QFile::exists(path("last")));
  }

  void a_trace_opens_with_its_repairs_and_can_be_saved_and_exported() {
    QDir().mkdir(path("ranks"));
    for (const int rank : {0, 1}) {
      const auto event = [](const char* name, int begin_us, int duration_us) {
        return QJsonObject{{"ph", "X"}, {"cat", "cpu_op"}, {"name", name},      {"pid", 1},
                           {"tid", 1},  {"ts", begin_us},  {"dur", duration_us}};
      };
      const QJsonObject trace{{"distributedInfo", QJsonObject{{"rank", rank}}},
                              {"traceEvents", QJsonArray{event("aten::mm", 100, 50),
                                                         event("aten::add", 200, 10), event("cut", 300, 1)}}};
      write_file(path(QString("ranks/rank%1.json").arg(rank)),
                 QJsonDocument(trace).toJson(QJsonDocument::Compact).chopped(40));
    }
    WindowDriver user(settings());
    user.press(QKeySequence("Ctrl+Shift+O"));
    user.answer(path("ranks"));
    QVERIFY(user.shows("name", "ranks") && user.finish_reading());
    QCOMPARE(user.window.findChild<QComboBox*>("processes")->count(), 2);
    user.press(QKeySequence::Open);
    user.answer(path("ranks/rank0.json"));
    QVERIFY(user.shows("name", "rank0") && user.finish_reading());
    QVERIFY(user.window.findChild<QWidget*>("repairs")->isVisible());
    const QStringList operators{"aten::mm", "aten::add"};
    QVERIFY(eventually([&] { return user.rows("Operators").names() == operators; }));  // Its tab came up.

    QVERIFY(user.save(path("kept")));
    for (const char* name : {"out.csv", "out.json.gz", "out.txt"}) {
      user.press(QKeySequence("Ctrl+Shift+S"));
      user.answer(path(name));
      QVERIFY(eventually([&] { return !user.window.saving(); }));
    }
    QCOMPARE(user.window.errors().size(), 1);
    QVERIFY(!QFile::exists(path("out.txt")));
    QCOMPARE(contents_of(path("out.csv")).count("aten::"), 2);
    for (const char* name : {"kept.stepscope", "out.json.gz"}) {
      WindowDriver later(path("later.ini"));
      QVERIFY(later.open({path(name)}));
      QVERIFY(eventually([&] { return later.rows("Operators").names() == operators; }));
    }
  }

  void a_table_is_copied_and_saved_and_a_view_becomes_an_image() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    QWidget* modules = user.window.workspace().view("Modules");
    auto* table = modules->findChild<QTreeView*>();
    table->setFocus();
    user.press(QKeySequence::Copy);
    const QString copied = QGuiApplication::clipboard()->text();
    QVERIFY2(copied.startsWith("Level\tModule\t") && copied.contains("\n3\tlinear (Linear)\t"),
             qPrintable(copied));

    table->actions().back()->trigger();
    user.answer(path("modules.csv"));
    QVERIFY(eventually([&] { return QFile::exists(path("modules.csv")); }));
    QCOMPARE(QString(contents_of(path("modules.csv"))), QString(copied).replace('\t', ','));

    user.press(QKeySequence("Ctrl+Shift+I"));
    user.answer(path("modules.png"));
    QVERIFY(eventually([&] { return QImage(path("modules.png")).size() == modules->size(); }));

    table->actions().back()->trigger();
    user.answer("/proc/modules.csv");
    QVERIFY(eventually([&] { return user.dialog<QMessageBox>() != nullptr; }));
    QVERIFY(user.dialog<QMessageBox>()->text().contains("modules.csv"));
  }

  void every_view_is_saved_as_an_image() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    for (const QString& title : Workspace::view_titles()) {
      user.press(user.action(title)->shortcut());
      const QWidget& view = *user.window.workspace().view(title);
      QVERIFY(eventually([&] { return view.isVisible(); }) && user.settle());
      user.press(QKeySequence("Ctrl+Shift+I"));
      QCOMPARE(user.dialog<QDialog>()->windowTitle(), "Save an image: " + title);
      user.answer(path(title + ".png"));
      QVERIFY(eventually([&] { return QFile::exists(path(title + ".png")); }));
      QCOMPARE(QImage(path(title + ".png")).size(), view.size());
    }
  }

  void every_table_is_copied_with_the_columns_that_did_not_fit() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    for (const QTreeView* table : user.window.findChildren<QTreeView*>()) {
      QCOMPARE(table->contextMenuPolicy(), Qt::ActionsContextMenu);
      QVERIFY(table->actions().back()->text().contains("CSV"));
      table->actions().front()->trigger();
      const QString first_title = table->model()->headerData(0, Qt::Horizontal).toString();
      QVERIFY(QGuiApplication::clipboard()->text().startsWith("Level\t" + first_title + '\t'));
    }
    const QTreeView& modules = user.rows("Modules").view();
    QVERIFY(modules.isColumnHidden(modules.model()->columnCount() - 1));
    modules.actions().front()->trigger();
    QVERIFY(QGuiApplication::clipboard()->text().contains("\tParams\tActivations\n"));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::SavingTest)
#include "saving_test.moc"
