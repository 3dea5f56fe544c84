#include <QClipboard>
#include <QComboBox>
#include <QDockWidget>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QMessageBox>
#include <QMimeData>
#include <QProcess>
#include <QPushButton>
#include <QStatusBar>
#include <QTemporaryDir>
#include <QToolButton>

#include "app/viewer/notices.h"
#include "app/viewer/run_facts.h"
#include "app/viewer/start_page.h"
#include "capture/publish/publisher.h"
#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "model/export/pack.h"
#include "tests/app/viewer/window_driver.h"
#include "tests/support/synthetic_run.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

// A synthetic run behind a real publisher: real files, and a real socket if it has an address.
class Trainer final : public RecordSink {
 public:
  explicit Trainer(const QString& folder, const QString& address = {}, std::optional<int> rank_of_two = {})
      : run_({.ranks = rank_of_two ? 2 : 1}), only_(SyntheticRun::stream(rank_of_two.value_or(0))) {
    QDir().mkpath(folder);
    publisher_ = std::make_unique<Publisher>(PublisherOptions{folder.toStdString(), address.toStdString()});
  }

  Trainer& train(std::int64_t steps) {
    run_.add_steps(*this, steps);
    return *this;
  }

  void finish() {
    run_.finish(*this);
    publisher_.reset();
  }

 private:
  void add(StreamId stream, Definitions definitions) override {
    if (stream == only_) publisher_->publish(definitions);
  }
  void add(StreamId stream, Summary summary) override {
    if (stream == only_) publisher_->publish(std::move(summary));
  }
  void add(StreamId stream, Detail detail) override {
    QVERIFY(stream != only_ || publisher_->publish(detail));
  }
  void add(Repair /*repair*/) override {}

  SyntheticRun run_;
  StreamId only_;
  std::unique_ptr<Publisher> publisher_;
};

QByteArray contents_of(const QString& path) {
  QFile file(path);
  return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

void write_file(const QString& path, const QByteArray& contents) {
  QFile file(path);
  QVERIFY(file.open(QIODevice::WriteOnly));
  file.write(contents);
}

void click_cancel(const MainWindow& window, const char* progress) {
  window.findChild<ProgressItem*>(progress)->findChild<QToolButton*>()->click();
}

}  // namespace

class WindowTest : public QObject {
  Q_OBJECT

  QString path(const QString& name) const { return folder_->filePath(name); }
  QString settings() const { return path("settings.ini"); }
  QString address() const { return "ipc://" + path("socket"); }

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

  std::unique_ptr<QTemporaryDir> folder_;
  QString capture_;
  QString packed_;

 private Q_SLOTS:
  void init() {
    apply_theme(ThemeChoice::Light);
    folder_ = std::make_unique<QTemporaryDir>();
    qputenv("XDG_STATE_HOME", QFile::encodeName(path("state")));  // Other tests' runs are not listed.
    capture_ = path("run.stepscope");
    packed_ = path("packed.stepscope");
    Trainer(capture_).train(12).finish();
    pack_capture(capture_.toStdString(), packed_.toStdString(), Overwrite::Refuse);
  }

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
    click_cancel(user.window, "saving");
    QVERIFY(eventually([&] { return !user.window.saving(); }));
    // The save may have won the race; what the window says must be true either way.
    const bool saved = user.window.statusBar()->currentMessage().startsWith("Saved");
    QCOMPARE(QDir(path("out")).entryList(QDir::Files | QDir::Hidden).size(), saved ? 1 : 0);

    user.window.save_as(path("last"));
    QVERIFY(!user.window.close());
    QVERIFY(eventually([&] { return !user.window.isVisible(); }));
    QVERIFY(QFile::exists(path("last")));
  }

  void cancelling_a_load_keeps_what_was_read() {
    Trainer trainer(path("live"), address());
    trainer.train(2);
    WindowDriver user(settings());
    user.window.open({address()});
    QVERIFY(user.shows("step", "2 steps"));
    click_cancel(user.window, "loading");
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
    QVERIFY(user.finish_reading() && user.shows("step", "12 steps"));

    auto* processes = user.window.findChild<QComboBox*>("processes");
    QCOMPARE(processes->count(), 2);  // The packed file is the first capture again.
    QVERIFY(processes->isVisible());
    QTest::keyClick(processes, Qt::Key_Down);
    QVERIFY(user.shows("step", "5 steps"));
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

  void screenshots_have_the_size_asked_for_and_say_nothing() {
    QList<QImage> images;
    for (const QString& view : Workspace::view_titles() + QStringList("gradients/flow")) {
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

QTEST_MAIN(stepscope::WindowTest)
#include "window_test.moc"
