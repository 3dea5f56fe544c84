#include <QPainter>
#include <QSemaphore>
#include <QSignalSpy>
#include <QTextDocument>
#include <QThread>

#include <cmath>
#include <random>

#include "model/format/names.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/shared/sparkline.h"
#include "widgets/shared/step_axis.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

Extent logged_point(const LoggedValue& logged, std::size_t /*index*/) {
  return Extent::of_norm(logged.step, logged.value);
}

QString as_shown(const QString& html) {
  QTextDocument document;
  document.setHtml(html);
  return document.toPlainText();
}

}  // namespace

class SharedTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void a_parameter_at_a_step_brings_its_module_group_and_accumulation() {
    Session session;
    session.set_snapshot(synthetic_snapshot());
    const Process& process = *session.process();
    const ParameterId bias = parameter_named(process, "blocks.1.linear.bias");
    session.select_parameter(bias, 2);
    const Selection chosen = session.selection();
    QCOMPARE(chosen.module, module_named(process, "blocks.1.linear"));
    QCOMPARE(chosen.group, 1U);
    QVERIFY(process.span_name(process.find_span(chosen.span)->span) == kAccumulateGradName);

    session.clear_selection();
    session.select_span(process.stream, chosen.span);
    QVERIFY(session.selection() == chosen);

    session.select_parameter(bias, 7);
    QCOMPARE(session.selection().step, 7);
    QVERIFY(!session.selection().span);  // A light step has none.
  }

  void back_and_forward_retrace_the_selections() {
    Session session;
    session.set_snapshot(synthetic_snapshot());
    const ModuleId head = module_named(*session.process(), "head");
    QCOMPARE(session.current_step(), 11);
    session.select_step(3);
    session.select_step(3);
    session.select_step(12);
    session.select_module(head);
    QCOMPARE(session.selection().step, 3);
    session.go_back();
    QCOMPARE(session.selection().module, ModuleId::None);
    session.go_forward();
    QCOMPARE(session.selection().module, head);
    session.go_back();
    session.go_back();
    QVERIFY(!session.can_go_back());
    session.select_step(1);
    QVERIFY(!session.can_go_forward());
  }

  void a_range_and_a_module_are_kept_in_either_order() {
    Session session;
    session.set_snapshot(synthetic_snapshot());
    const ModuleId head = module_named(*session.process(), "head");
    const TimeRange range = session.process()->history.steps[2].time;
    session.select_module(head);
    session.select_range(range);
    const Selection both = session.selection();
    QVERIFY(both.module == head && both.range == range);
    session.clear_selection();
    session.select_range(range);
    session.select_module(head);
    QVERIFY(session.selection() == both);
    session.select_step(1);
    QVERIFY(!session.selection().range);
  }

  void a_moment_brings_its_step_and_stays_until_that_is_left() {
    Session session;
    session.set_snapshot(synthetic_snapshot());
    const std::int64_t moment_ns = session.process()->history.steps[2].time.begin_ns + 1;
    session.select_moment(moment_ns);
    QCOMPARE(session.selection().step, 2);
    session.select_tensor(TensorId{1});
    session.select_tensor_in(2, TensorId{2});
    QCOMPARE(session.selection().moment_ns, moment_ns);
    session.select_tensor_in(3, TensorId{2});
    QCOMPARE(session.selection().step, 3);
    QVERIFY(!session.selection().moment_ns);
  }

  void a_pause_holds_snapshots_back() {
    Session session;
    Feed feed(session);
    feed.add_steps(2);
    const QSignalSpy changes(&session, &Session::snapshot_changed);
    session.set_paused(true);
    feed.add_steps(1);
    feed.add_steps(1);
    QCOMPARE(session.current_step(), 1);
    session.set_paused(false);
    QCOMPARE(session.current_step(), 3);
    QCOMPARE(changes.size(), 1);
  }

  void another_run_forgets_the_selection() {
    Session session;
    session.set_snapshot(synthetic_snapshot(4, {.ranks = 2}));
    session.select_step(2);
    session.select_process(SyntheticRun::stream(1));
    QCOMPARE(session.process()->info.rank, 1);
    QCOMPARE(session.selection().step, 2);
    session.set_snapshot(nullptr);
    QVERIFY(session.selection() == Selection{});
    QVERIFY(!session.can_go_back() && !session.process() && !session.current_step());
  }

  void a_growing_series_reduces_like_brute_force() {
    std::mt19937 random(5);
    AppendLog<LoggedValue> log;
    Series series;
    std::int64_t step = 0;
    for (int round = 0; round < 40; ++round) {
      if (round == 30) log = {};  // Replaced, as when steps are renumbered.
      for (auto count = random() % (round == 30 ? 20'000 : 500); count > 0; --count) {
        step += random() % 8 == 0 ? random() % 4 : 1;
        const auto draw = random() % 400;
        log.push_back({step, draw == 1 ? std::nan("") : static_cast<double>(draw)});
      }
      if (round % 3 == 1) {  // Corrected, as when the last rank's shard arrives.
        const std::size_t index = random() % log.size();
        log.replace(index, {log[index].step, 1000.0 + round});
      }
      series.update(log, logged_point);
      Extent whole;
      for (const LoggedValue& logged : log) whole.add(logged_point(logged, 0));
      QVERIFY(series.extent(0, step + 1) == whole);
      const StepBuckets buckets{static_cast<std::int64_t>(random() % (step + 1)),
                                1 + static_cast<std::int64_t>(random() % 700), 9};
      std::vector<Extent> expected(buckets.count);
      for (const LoggedValue& logged : log) {
        if (logged.step < buckets.first_step || logged.step >= buckets.end_step()) continue;
        expected[(logged.step - buckets.first_step) / buckets.width].add(logged_point(logged, 0));
      }
      QVERIFY(series.reduce(buckets) == expected);
    }
  }

  void a_series_costs_buckets_and_not_steps() {
    AppendLog<LoggedValue> log;
    for (std::int64_t step = 0; step < 200'000; ++step) log.push_back({step, 1});
    int reads = 0;
    const auto read = [&](const LoggedValue& logged, std::size_t index) {
      ++reads;
      return logged_point(logged, index);
    };
    Series series;
    series.update(log, read);
    reads = 0;
    log.push_back({200'000, 9});
    series.update(log, read);
    QCOMPARE(series.reduce({0, 2001, 100}).back().maximum_step, 200'000);
    QVERIFY(reads < 100 * 40);
  }

  void the_step_axis_grows_until_zoomed_and_then_keeps_its_width() {
    StepAxis axis;
    axis.set_pixels(0, 500);
    axis.set_step_count(1000);
    QCOMPARE(axis.last(), 1000.0);
    axis.zoom(10, 500);
    axis.set_step_count(2000);
    QCOMPARE(axis.first(), 1900.0);
    axis.pan(-500);
    axis.set_step_count(3000);
    QCOMPARE(axis.first(), 1800.0);
    axis.set_step_count(1);
    QCOMPARE(axis.buckets().count, 1);
  }

  void a_sparkline_keeps_one_nan_among_many_steps() {
    const SnapshotPtr snapshot = synthetic_snapshot(600, {.detail_every = 0, .nan_step = 301});
    const Process& process = *snapshot->processes.front();
    std::vector<Extent> norms;
    for (const GradientSample& sample :
         process.history.gradients.at(parameter_named(process, "blocks.0.linear.bias")))
      norms.push_back(Extent::of_norm(sample.step, sample.statistics.norm()));
    QImage image(60, 16, QImage::Format_RGB32);
    image.fill(Qt::white);
    QPainter painter(&image);
    paint_sparkline(painter, image.rect(), norms, Qt::black);
    QCOMPARE(image.pixelColor(30, 1), theme().non_finite);
    QCOMPARE(image.pixelColor(40, 1), QColor(Qt::white));
  }

  void the_newest_job_wins_and_stops_the_one_before() {
    QSemaphore started;
    std::vector<int> delivered;
    const auto keep = [&](int result) {
      QCOMPARE(QThread::currentThread(), qApp->thread());
      delivered.push_back(result);
    };
    BackgroundJob job;
    job.start(
        [&](std::stop_token stop) {
          started.release();
          while (!stop.stop_requested()) QThread::yieldCurrentThread();
          return 1;
        },
        keep);
    started.acquire();
    job.start([](std::stop_token) { return 2; }, keep);
    finish_jobs();
    for (const int result : {3, 4, 5}) job.refresh([=](std::stop_token) { return result; }, keep);
    finish_jobs();
    BackgroundJob().start([](std::stop_token) { return 6; }, keep);
    QCoreApplication::processEvents();
    QCOMPARE(delivered, std::vector<int>({2, 3, 5}));
    QVERIFY(!BackgroundJob::any_busy());
  }

  void untrusted_names_are_shown_as_they_are() {
    const std::string name = "<img src=x>&amp; %1 %2";
    QCOMPARE(as_shown(tooltip_text(display_text(name))), QString::fromStdString(name));
    const QString table = as_shown(TooltipTable(display_text(name)).row(display_text(name), name).html());
    QCOMPARE(table.count(QString::fromStdString(name)), 3);
    QCOMPARE(display_text("a\xff\n\x1b"), QStringLiteral("a\ufffd\ufffd\ufffd"));
    QVERIFY(display_text(std::string(1'000'000, 'x')).size() < 5000);
  }

  void no_span_has_the_colour_of_nan() {
    for (const ThemeChoice choice : {ThemeChoice::Dark, ThemeChoice::Light}) {
      apply_theme(choice);
      QCOMPARE(theme().dark, choice == ThemeChoice::Dark);
      QCOMPARE(QApplication::palette().color(QPalette::Base), theme().background);
      for (std::uint8_t kind = 0; kind <= raw(SpanKind::ModuleBackward); ++kind) {
        for (std::uint32_t hash = 0; hash < 100; ++hash) {
          const int distance = std::abs(theme().span(SpanKind{kind}, hash).hue() - theme().non_finite.hue());
          QVERIFY(std::min(distance, 360 - distance) > 40);
        }
      }
    }
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::SharedTest)
#include "shared_test.moc"
