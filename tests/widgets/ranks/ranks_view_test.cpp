// The Ranks view, and the rest of the window with many ranks.
#include "widgets/ranks/ranks_view.h"

#include <QSignalSpy>

#include <algorithm>

#include "model/store/store.h"
#include "tests/support/simulated_job.h"
#include "tests/widgets/tables/shown_rows.h"
#include "widgets/inspector/sheet.h"
#include "widgets/ranks/rank_chart.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/rows.h"

namespace stepscope {
namespace {

void settle() {
  QVERIFY(eventually([] { return !BackgroundJob::any_busy(); }));
}

struct Shown {
  explicit Shown(SnapshotPtr snapshot) : view(session) {
    session.set_snapshot(std::move(snapshot));
    view.resize(680, 280);  // As in a window of 1366 by 768.
    view.show();
    settle();
  }

  RankChart& chart() const { return *static_cast<RankChart*>(view.findChild<QWidget*>("chart")); }
  ShownRows page(const QString& name) {
    view.show_page(name);
    settle();
    return ShownRows(*view.findChild<QWidget*>(name));
  }
  QColor colour_at(QPointF point) const { return chart().grab().toImage().pixelColor(point.toPoint()); }

  QStringList inspected() const {
    QStringList lines;
    const Sheet sheet = describe(ViewState::of(session), {});
    for (const Fact& fact : sheet.at(0).facts) lines << fact.label + '|' + fact.text;
    return lines;
  }

  Session session;
  RanksView view;
};

}  // namespace

class RanksViewTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void two_ranks_are_bars_and_a_click_selects_the_rank_and_the_step() {
    Shown shown(simulated_job(12, {.ranks_per_host = 1, .stall_ns = stall(1, Stall::Loader, ms(40), 4)}));
    RankChart& chart = shown.chart();
    QCOMPARE(shown.colour_at(chart.area_of(0, 6).center()), RankChart::waiting_colour());
    QCOMPARE(shown.colour_at(chart.area_of(1, 6).center()), RankChart::late_colour());
    QCOMPARE(shown.colour_at(chart.area_of(1, 2).center()), theme().background);

    QTest::mouseClick(&chart, Qt::LeftButton, {}, chart.area_of(1, 6).center().toPoint());
    QCOMPARE(shown.session.selection().process, SimulatedJob::stream(1));
    QCOMPARE(shown.session.selection().step, 6);
    const ShownRows rows = shown.page("table");
    QCOMPARE(rows.caption(), "Step 6: rank 1 was 40.0 ms late, loading data");
    QCOMPARE(rows.text("rank 0", 2), "40.0 ms");
    QCOMPARE(rows.selected(), "rank 1");
    QVERIFY2(rows.text("rank 1", 4).startsWith("-16 min 40 s ± "), qPrintable(rows.text("rank 1", 4)));

    QTest::keyClick(&chart, Qt::Key_Up);
    QCOMPARE(shown.session.selection().process, SimulatedJob::stream(0));
    QCOMPARE(shown.session.selection().step, 6);
  }

  void a_collective_is_revealed_and_inspected_in_detailed_and_light_steps() {
    Shown shown(
        simulated_job(6, {.ranks = 3, .detailed_steps = 2, .stall_ns = stall(2, Stall::Loader, ms(40))}));
    for (const int step : {1, 4}) {
      shown.session.select_step_of(SimulatedJob::stream(0), step);
      const ShownRows rows = shown.page("collectives");
      const QString name = QString("all_reduce %1").arg((4 * step) + 1);
      QVERIFY2(rows.all().at(0).startsWith(name + "|4.00 KiB|40.0 ms|500 µs|2|"),
               qPrintable(rows.all().at(0)));
      const QSignalSpy reveals(&shown.session, &Session::reveal_requested);
      rows.click(rows.at(name));
      QVERIFY(!reveals.isEmpty());
      QCOMPARE(shown.session.selection().process, SimulatedJob::stream(2));
      QCOMPARE(shown.session.selection().step, step);
      QCOMPARE(static_cast<bool>(shown.session.selection().span), step == 1);
      QCOMPARE(shown.inspected(),
               QStringList({"Size|4.00 KiB", "State|completed after 500 µs",
                            "Group|0 (default_pg): 3 ranks, gloo", "Members|ranks 0 to 2", "Waited|0 ns",
                            "Transfer|500 µs", "Peers|rank 0, waited 40.0 ms", "|rank 1, waited 40.0 ms"}));
    }
  }

  void one_late_rank_of_256_shows_and_comes_into_view() {
    Shown shown(simulated_job(12, {.ranks = 256, .stall_ns = stall(137, Stall::Loader, ms(40))}));
    QCOMPARE(shown.session.processes_in_view(),
             (std::vector{SimulatedJob::stream(0), SimulatedJob::stream(1)}));
    const QPointF spot = shown.chart().area_of(137, 5).center();
    for (const ThemeChoice choice : {ThemeChoice::Dark, ThemeChoice::Light}) {
      apply_theme(choice);
      QCOMPARE(shown.colour_at(spot).rgb(), RankChart::late_colour().rgb());
    }
    QTest::mouseClick(&shown.chart(), Qt::LeftButton, {}, spot.toPoint());
    QCOMPARE(shown.session.processes_in_view(),
             (std::vector{SimulatedJob::stream(0), SimulatedJob::stream(137)}));

    for (const int rank : {9, 200, 3}) shown.session.select_process(SimulatedJob::stream(rank));
    Rows rows;
    rows.show_only(shown.session.processes_in_view());
    rows.build(shown.session.snapshot(), 16, 32);
    std::vector<int> laid_out;
    for (const Row& row : rows.all()) {
      if (row.kind == RowKind::Phases) laid_out.push_back(*row.process->info.rank);
    }
    QCOMPARE(laid_out, (std::vector{3, 9, 137, 200}));
  }

  void what_is_not_known_says_so() {
    Shown shown(simulated_job(6, {.ranks = 3}, /*unrecorded_rank=*/1));
    const ShownRows rows = shown.page("table");
    QCOMPARE(rows.text("rank 2", 2), "not known");
    QVERIFY(rows.caption().endsWith("no recording of rank 1"));
  }

  void a_live_job_grows_and_its_hang_comes_first() {
    Store store;
    SimulatedJob job({.ranks = 3}, [&](int /*rank*/) { return &store; });
    job.add_steps(2);
    Shown shown(store.snapshot());
    shown.session.set_live(true);
    const ShownRows rows = shown.page("collectives");
    rows.attach_testers();
    job.add_steps(3);
    job.hang_without(1);
    shown.session.set_snapshot(store.snapshot());
    QVERIFY(eventually([&] { return shown.chart().grid().columns.size() == 5; }));
    QVERIFY(eventually([&] { return rows.names().value(0) == "barrier 21"; }));
  }

  void without_a_job_it_says_why() {
    const Shown shown(simulated_job(3, {.ranks = 1}));
    QCOMPARE(shown.view.emptiness().title, "This process is not one of several ranks");
    QVERIFY(!shown.chart().isVisible());
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::RanksViewTest)
#include "ranks_view_test.moc"
