// Memory in its own view, in the timeline and in the module tree.
#include "widgets/memory/memory_view.h"

#include <QComboBox>
#include <QMenu>
#include <QToolButton>

#include <random>
#include <set>

#include "tests/support/on_device.h"
#include "tests/widgets/shared/chart_driver.h"
#include "tests/widgets/tables/shown_rows.h"
#include "widgets/memory/category_totals.h"
#include "widgets/memory/step_memory_chart.h"
#include "widgets/modules/module_tree.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/row_view.h"
#include "widgets/timeline/memory_track.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

struct Run {
  explicit Run(const SyntheticOptions& options) : feed(session, options) {}

  void add_steps(std::int64_t count) {
    feed.add_steps(count);
    QVERIFY(eventually([&] { return memory() && memory()->process == session.process(); }));
    finish_jobs();
  }
  void run_on_device() {
    feed.edit_definitions = [](Definitions& records) { move_to_device(records); };
    feed.edit_summary = [](Summary& records) { move_to_device(records); };
    feed.edit_detail = [](Detail& records) { move_to_device(records); };
  }
  ProcessMemoryPtr memory() { return MemoryFeed::of(session).shown(); }
  const Step& step(std::int64_t number) const { return session.process()->history.steps[number]; }
  std::string selected_operator() const {
    const auto found = session.process()->find_span(session.selection().span);
    return found ? session.process()->span_name(found->span) : "";
  }

  Session session;
  Feed feed;
};

struct InView : Run {
  explicit InView(const SyntheticOptions& options = {}) : Run(options) {
    alive.attach_testers();
    piles.attach_testers();
    show_at(view, {900, 500});
    view.activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(&view, kPatienceMs));
  }

  void ask(int question) const {
    auto* box = view.findChild<QComboBox*>();
    QTest::keyClick(box, Qt::Key_Home);
    for (int press = 0; press < question; ++press) QTest::keyClick(box, Qt::Key_Down);
    finish_jobs();
  }
  void press(const char* button) const {
    QTest::mouseClick(view.findChild<QToolButton*>(button), Qt::LeftButton);
    finish_jobs();
  }
  std::vector<CategoryTotals::Line> totals() const { return view.findChild<CategoryTotals*>()->lines(); }
  const QLabel& notice() const { return *view.findChild<QLabel*>("growth notice"); }

  MemoryView view{session};
  ShownRows alive{*view.findChild<QWidget*>("alive")};
  ShownRows piles{*view.findChild<QWidget*>("growth")};
};

struct InTimeline : Run {
  explicit InTimeline(const SyntheticOptions& options = {}) : Run(options) { show_at(view, {800, 330}); }

  MemoryTrack track() const { return {view.scene(), *view.scene().rows.pinned()}; }
  QRect plot() const { return track().chart()->plot_area(); }
  void go_to(std::int64_t number) {
    session.select_step(number);
    session.reveal_selection();
  }

  TimelineView view{session};
};

const RowView& row_view(const ShownRows& rows) { return static_cast<const RowView&>(rows.view()); }

// Checks on the way that each row is the sum of its children, which come largest first.
double bytes_beneath(const ShownRows& rows, const QModelIndex& parent = {}) {
  const auto& model = *static_cast<const KeyedTreeModel*>(
      static_cast<QAbstractProxyModel*>(rows.view().model())->sourceModel());
  double sum = 0;
  double previous = std::numeric_limits<double>::max();
  for (int row = 0; row < model.rowCount(parent); ++row) {
    const double bytes = *model.cell(model.index(row, 1, parent)).rank;
    const QModelIndex name = model.index(row, 0, parent);
    if (bytes > std::exchange(previous, bytes) ||
        (model.hasChildren(name) && bytes_beneath(rows, name) != bytes))
      return -1;
    sum += bytes;
  }
  return sum;
}

}  // namespace

class MemoryViewTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void a_device_is_shown_apart_and_its_refusal_leads_to_what_was_alive() {
    InView at;
    at.run_on_device();
    at.add_steps(4);
    QCOMPARE(at.totals().at(0).label, "Alive on GPU 0");
    QCOMPARE(at.totals().at(1).bytes, kReservedBytes);
    QVERIFY(at.view.show_page("cpu"));
    QCOMPARE(at.totals().at(0).label, "Alive on the CPU");
    QCOMPARE(at.totals().at(0).bytes, 0U);

    const std::int64_t time_ns = at.step(3).time.begin_ns + (at.step(3).time.duration_ns() / 3);
    at.feed.add(SyntheticRun::stream(), Summary{.observations = {refusal_at(time_ns, 1 << 30)}});
    at.add_steps(0);
    QCOMPARE(at.notice().text(), "GPU 0 ran out of memory in step 3: 1.00 GiB was asked for");
    at.press("show growth");
    QCOMPARE(at.session.selection().moment_ns, time_ns);
    QCOMPARE(at.totals().at(0).bytes, at.memory()->run->at(time_ns)->bytes_at(time_ns).total());
    QVERIFY(at.totals().at(0).bytes > 0);
  }

  void the_track_draws_what_is_reserved_and_switches_between_allocators() {
    InTimeline at;
    at.run_on_device();
    at.add_steps(9);
    at.go_to(8);
    QVERIFY(pixels_of(at.view, theme().series(3), at.plot()) > at.plot().width() / 2);
    QCOMPARE(at.track().chart()->legend().front().label, "reserved");
    click_at(at.view, at.track().allocator_button().center());
    QVERIFY(at.memory()->allocator().is_cpu());
    QCOMPARE(at.track().chart()->highest_bytes(), 0U);
  }

  void every_grouping_adds_up_to_the_moment_while_steps_arrive() {
    InView at({.detail_every = 2});
    QVERIFY(eventually([&] { return row_view(at.alive).empty_title() == "Nothing is recorded here"; }));
    at.session.set_live(true);
    for (int round = 0; round < 6; ++round) {
      at.ask(round % 3);
      at.add_steps(round == 0 ? 1 : 2);
      const QString name = QString("Step %1").arg(2 * round);
      QVERIFY(eventually([&] { return at.alive.caption().startsWith(name + ','); }));
      const std::uint64_t peak = *at.step(2 * round).peak_bytes;
      QCOMPARE(at.totals().front().bytes, peak);
      QCOMPARE(bytes_beneath(at.alive), static_cast<double>(peak));
    }
    QVERIFY(at.alive.names().contains("optimizer state"));
    QVERIFY(!at.notice().isVisible());
    at.ask(3);
    QCOMPARE(row_view(at.piles).empty_title(), "Nothing piles up");
  }

  void a_row_selects_its_tensor_or_operator_and_the_rows_stay() {
    InView at({.leak = true});
    at.add_steps(6);
    at.session.select_step(4);
    at.ask(1);
    const QStringList before = at.alive.all();
    at.alive.click(at.alive.at("aten::sub"));
    QCOMPARE(at.selected_operator(), "aten::sub");
    QCOMPARE(at.alive.text("aten::sub", 2), "train.py:45");
    QTest::keyClick(&at.alive.view(), Qt::Key_Right);
    std::set<std::int64_t> steps;
    for (const QString& name : at.alive.names(at.alive.at("aten::sub"))) {
      QTest::keyClick(&at.alive.view(), Qt::Key_Down);
      finish_jobs();
      QVERIFY(name.startsWith(tensor_id_text(at.session.selection().tensor) + " f32["));
      QCOMPARE(at.alive.all(), before);
      steps.insert(*at.session.selection().step);
    }
    QVERIFY(steps.size() >= 4);
    at.session.select_step(5);
    QVERIFY(eventually([&] { return at.alive.caption().startsWith("Step 5"); }));
  }

  void the_chart_selects_a_moment_and_the_key_and_button_go_to_the_peak() {
    InView at({.leak = true});
    at.add_steps(6);
    const MemoryMoment peak = at.memory()->run->peak_step->peak;
    auto& chart = *at.view.findChild<StepMemoryChart*>();
    QVERIFY(pixels_of(chart, theme().category(MemoryCategory::Activation), chart.rect()) > 200);
    for (const bool by_key : {true, false}) {
      click_at(chart, {130, chart.height() / 2});
      finish_jobs();
      const std::int64_t moment_ns = *at.session.selection().moment_ns;
      QVERIFY(at.totals().front().bytes < peak.bytes.total());
      QCOMPARE(bytes_beneath(at.alive),
               static_cast<double>(at.memory()->run->at(moment_ns)->bytes_at(moment_ns).total()));
      by_key ? QTest::keyClick(&chart, Qt::Key_M) : at.press("peak");
      QCOMPARE(at.session.selection().moment_ns, peak.time_ns);
    }
  }

  void light_and_damaged_steps_show_only_what_is_known() {
    InView at;
    at.add_steps(10);
    at.feed.edit_summary = [](Summary& summary) {
      summary.drops.push_back({summary.marks.front().time_ns, summary.until_ns, 0, 3});
    };
    at.add_steps(1);
    at.session.select_step(10);
    finish_jobs();
    QVERIFY(at.alive.names().isEmpty() && row_view(at.alive).empty_title().contains("incomplete"));
    at.session.select_step(7);
    finish_jobs();
    QCOMPARE(row_view(at.alive).empty_title(), "Step 7 was recorded without allocations");
    QCOMPARE(at.totals().size(), 2);
    QCOMPARE(at.totals().back().bytes, *at.step(7).live_bytes);
    at.press("offer");
    QVERIFY(at.alive.caption().startsWith("Step 5"));
    at.session.set_snapshot(nullptr);
    finish_jobs();
    QVERIFY(at.totals().empty() && at.alive.names().isEmpty());
  }

  void growth_is_announced_and_leads_to_the_holder() {
    InView at({.leak = true});
    at.add_steps(2);
    at.ask(3);
    QCOMPARE(row_view(at.piles).empty_title(), "Too few detailed steps to tell");
    at.ask(0);
    at.add_steps(4);
    QVERIFY(at.notice().isVisible());
    QCOMPARE(at.notice().text(), "Memory grows 6.25 KiB a step: aten::pow at train.py:45 holds 6 tensors");
    at.press("show growth");
    QCOMPARE(at.selected_operator(), "aten::pow");
    QCOMPARE(at.piles.selected(), "aten::pow");
    at.add_steps(25);
    at.piles.click(at.piles.at("aten::pow/made by aten::sub"));
    QCOMPARE(at.selected_operator(), "aten::sub");
    QVERIFY(at.piles.names().contains("Made in light steps"));
  }

  void the_track_selects_moments_and_folds() {
    InTimeline at({.leak = true});
    at.add_steps(6);
    at.go_to(2);
    QCOMPARE(at.track().chart()->highest_bytes(), *at.step(2).peak_bytes);
    QVERIFY(tooltip_at(at.view, at.plot().center()).contains("optimizer state"));
    click_at(at.view, at.plot().center());
    QVERIFY(std::abs(at.view.scene().axis.x_of(*at.session.selection().moment_ns) - at.plot().center().x()) <
            5);
    const std::int64_t peak_ns = at.memory()->run->peak_step->peak.time_ns;
    for (const bool by_key : {true, false}) {
      at.go_to(1);
      by_key ? QTest::keyClick(&at.view, Qt::Key_M) : click_at(at.view, at.track().peak_button().center());
      QCOMPARE(at.session.selection().moment_ns, peak_ns);
      QVERIFY(at.session.visible_range()->contains(peak_ns));
    }
    const int lanes_bottom = at.view.scene().rows_bottom();
    click_at(at.view, {20, lanes_bottom + 5});
    at.add_steps(1);
    QVERIFY(!at.track().chart() && at.view.scene().rows_bottom() > lanes_bottom);
  }

  void the_track_keeps_one_light_peak_among_thousands_and_gives_it_no_category() {
    InTimeline at({.detail_every = 0});
    at.add_steps(1234);
    at.feed.edit_summary = [](Summary& summary) {
      for (Scalar& scalar : summary.scalars) scalar.value *= scalar.kind == ScalarKind::PeakBytes ? 3 : 1;
    };
    at.add_steps(1);
    at.feed.edit_summary = nullptr;
    at.add_steps(2000);
    at.view.zoom_to_fit();
    QCOMPARE(at.track().chart()->highest_bytes(), *at.step(1234).peak_bytes);
    click_at(at.view, {static_cast<int>(at.view.scene().axis.x_of(at.step(1234).time.end_ns)),
                       at.plot().center().y()});
    QCOMPARE(at.session.selection().step, 1234);
    at.go_to(50);
    for (const QColor& colour : theme().category_colours) QCOMPARE(pixels_of(at.view, colour, at.plot()), 0);
    QVERIFY(pixels_of(at.view, theme().muted_text, at.plot()) >= at.plot().width() / 2);
    QVERIFY(tooltip_at(at.view, at.plot().center()).contains(bytes_label(*at.step(50).live_bytes)));
  }

  void each_process_has_its_own_track() {
    InTimeline at({.ranks = 2});
    at.view.resize(800, 1200);
    at.add_steps(3);
    for (const Row& row : at.view.scene().rows.all()) {
      if (row.kind != RowKind::Memory) continue;
      click_at(at.view, MemoryTrack(at.view.scene(), row).chart()->plot_area().center());
      QVERIFY(at.session.selection().process == row.process->stream && at.session.selection().moment_ns);
    }
    QCOMPARE(at.session.selection().process, SyntheticRun::stream(1));
  }

  void the_bytes_axis_holds_any_value_in_its_upper_part() {
    std::mt19937_64 random(5);
    for (int round = 0; round < 2000; ++round) {
      const std::uint64_t bytes = 2 + (random() >> (14 + (random() % 50)));
      QVERIFY(round_up_bytes(bytes) >= bytes && round_up_bytes(bytes) <= bytes + (bytes / 2));
    }
  }

  void a_column_without_room_is_still_copied_after_another_is_chosen() {
    Run at({});
    ModuleTree tree(at.session);
    const ShownRows rows(tree);
    show_at(tree, {260, 500});
    at.add_steps(8);
    const RowView& view = row_view(rows);
    int squeezed = 1;
    while (!view.isColumnHidden(squeezed) || !view.is_column_wanted(squeezed))
      QVERIFY(++squeezed < view.model()->columnCount());
    view.column_menu()->actions().back()->trigger();
    QVERIFY(view.isColumnHidden(squeezed) && view.is_column_wanted(squeezed));
  }

  void the_module_tree_offers_and_sorts_by_memory_columns() {
    constexpr int kWeights = 8;
    constexpr int kState = 10;
    Run at({});
    ModuleTree tree(at.session);
    const ShownRows rows(tree);
    rows.attach_testers();
    show_at(tree, {900, 500});
    at.add_steps(8);
    QVERIFY(rows.view().isColumnHidden(kWeights));
    QMenu& menu = *row_view(rows).column_menu();
    Q_EMIT rows.view().header()->customContextMenuRequested({5, 5});
    click_at(menu, menu.actionGeometry(menu.actions()[kWeights - 1]).center());
    QVERIFY(!rows.view().isColumnHidden(kWeights));

    const Process& process = *at.session.process();
    const auto elements = process.catalog.element_count(
        process.catalog.parameter(parameter_named(process, "embed.weight"))->spec);
    QVERIFY(eventually([&] { return rows.text("TinyNet/embed", kWeights) == bytes_label(4 * elements); }));
    QCOMPARE(rows.text("TinyNet/embed", kState), bytes_label(8 * elements));
    rows.click_header(kWeights);
    QCOMPARE(rows.names(rows.at("TinyNet/blocks/0")), QStringList({"linear", "norm"}));
    at.session.select_step(7);
    QVERIFY(eventually([&] { return rows.text("TinyNet/embed", kWeights) == "–"; }));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::MemoryViewTest)
#include "memory_view_test.moc"
