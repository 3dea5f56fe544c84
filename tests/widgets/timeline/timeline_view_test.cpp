#include "widgets/timeline/timeline_view.h"

#include <QSignalSpy>
#include <QTextDocumentFragment>

#include <random>
#include <set>

#include "model/analysis/span_queries.h"
#include "model/format/observation_kind.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/ruler.h"

namespace stepscope {
namespace {

constexpr QPoint kInLanes{400, 200};

struct Fixture {
  explicit Fixture(const SyntheticOptions& options = {}) : feed(session, options) {
    show_at(view, {800, 330});
  }

  TimeRange shown() const { return *session.visible_range(); }
  TimeRange time_of(std::int64_t step) const { return session.process()->history.steps[step].time; }
  bool shows_just(std::int64_t step) const {
    return hull(shown(), time_of(step)) == shown() && shown().duration_ns() < 2 * time_of(step).duration_ns();
  }
  void go_to(std::int64_t step) {
    session.select_step(step);
    session.reveal_selection();
  }
  SpanView span_named(std::string_view name, std::int64_t step) const {
    const Process& process = *session.process();
    return *find_next(process, SpanMatcher(process.catalog, name), time_of(step).begin_ns,
                      SearchDirection::Forward);
  }
  QRect area_of(const Span& span) const {
    return view.scene().area_of(session.process()->stream, span).toAlignedRect();
  }
  Span selected() const { return session.process()->find_span(session.selection().span)->span; }

  Session session;
  Feed feed;
  TimelineView view{session};
};

}  // namespace

class TimelineViewTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void a_saved_run_opens_on_one_detailed_step() {
    Fixture at;
    QTest::keyClicks(&at.view, QStringLiteral("wsadfj0"));
    click_at(at.view, kInLanes);
    QVERIFY(!at.session.visible_range());
    at.feed.add_steps(300);
    const auto step = at.session.process()->history.step_at(at.view.scene().axis.time_at(400));
    QVERIFY(SyntheticOptions().is_detailed(*step) && at.shows_just(*step));
    at.session.select_step(7);
    QVERIFY(at.shows_just(7));
  }

  void a_rank_on_another_clock_is_drawn_and_picked_in_shared_time() {
    constexpr std::int64_t kLaterNs = 1'000'000'000;
    Fixture at({.ranks = 2});
    at.view.resize(800, 1200);
    at.feed.edit_definitions = [](Definitions& definitions) {
      if (!definitions.process || definitions.process->rank != 1) return;
      definitions.process->clock = "another";
      definitions.process->wall_clock_ns += kLaterNs;
    };
    at.feed.add_steps(4);
    const auto other = at.session.snapshot()->processes[1];
    const Span span = find_next(*other, SpanMatcher(other->catalog, "aten::addmm"),
                                other->history.steps[2].time.begin_ns, SearchDirection::Forward)
                          ->span;
    at.session.select_range({span.begin_ns + kLaterNs, span.end_ns + kLaterNs});
    at.session.reveal_selection();
    const TimeRange on_first_clock = at.shown();
    const QRect area = at.view.scene().area_of(other->stream, span).toAlignedRect();
    QVERIFY(area.width() > 600);

    click_at(at.view, area.center());
    QCOMPARE(at.selected().id, span.id);
    QCOMPARE(at.shown().begin_ns, on_first_clock.begin_ns - kLaterNs);
    QCOMPARE(at.area_of(span).left(), area.left());
  }

  void hover_click_and_double_click_work_on_a_span() {
    Fixture at;
    at.feed.add_steps(4);
    at.go_to(2);
    const Span span = at.span_named("aten::addmm", 2).span;
    const QString tooltip = tooltip_at(at.view, at.area_of(span).center());
    for (const char* part : {"aten::addmm", "blocks.0.linear", "f32[", "outputs", ".py:"})
      QVERIFY2(tooltip.contains(QLatin1String(part)), part);
    click_at(at.view, at.area_of(span).center());
    QCOMPARE(at.selected().id, span.id);
    QCOMPARE(at.session.selection().module, span.module);
    QTest::mouseDClick(&at.view, Qt::LeftButton, {}, at.area_of(span).center());
    QVERIFY(at.area_of(span).width() > 600);
    QTest::keyClick(&at.view, Qt::Key_Escape);
    QVERIFY(!at.session.selection().span);
  }

  void the_wheel_zooms_about_the_pointer_down_to_nanoseconds() {
    Fixture at;
    at.feed.add_steps(12);
    const std::int64_t anchor_ns = at.view.scene().axis.time_at(kInLanes.x());
    for (int turn = 0; turn < 30; ++turn) {
      turn_wheel(at.view, kInLanes, 2);
      at.view.repaint();
    }
    QVERIFY(at.shown().duration_ns() <= 20);
    QVERIFY(std::abs(at.view.scene().axis.time_at(kInLanes.x()) - anchor_ns) <= 2);  // Each turn rounds.
    turn_wheel(at.view, kInLanes, -100);
    QVERIFY(hull(at.shown(), at.session.snapshot()->time) == at.shown());
  }

  void drag_shift_wheel_and_keys_pan_and_end_following() {
    const std::vector<std::function<void(QWidget&)>> pans{
        [](QWidget& view) { drag(view, kInLanes, kInLanes + QPoint(90, 0)); },
        [](QWidget& view) { turn_wheel(view, kInLanes, 1, Qt::ShiftModifier); },
        [](QWidget& view) { QTest::keyClick(&view, Qt::Key_A); }};
    for (const auto& pan : pans) {
      Fixture at;
      at.session.set_live(true);
      at.feed.add_steps(3);
      const TimeRange before = at.shown();
      pan(at.view);
      QVERIFY(!at.session.following());
      const TimeRange after = at.shown();
      QVERIFY(after.begin_ns < before.begin_ns);
      QCOMPARE(after.duration_ns(), before.duration_ns());
      at.feed.add_steps(2);
      QVERIFY(at.shown() == after);
      at.session.set_following(true);
      QVERIFY(at.shows_just(4));
    }
  }

  void following_keeps_the_zoom_and_the_newest_detailed_step() {
    Fixture at;
    at.session.set_live(true);
    at.feed.add_steps(2);
    at.feed.add_steps(2);
    QVERIFY(eventually([&] { return at.shows_just(3); }));
    QVERIFY(at.view.notice().isEmpty());
    at.feed.add_steps(5);
    QVERIFY(eventually([&] { return at.shows_just(5); }));
    QVERIFY(at.view.notice().contains(u"step 5") && at.view.notice().contains(u"step 8"));

    QTest::keyClicks(&at.view, QStringLiteral("www"));
    const TimeRange zoomed = at.shown();
    at.feed.add_steps(4);
    QVERIFY(eventually([&] { return at.shown().touches(at.time_of(10)); }));
    QCOMPARE(at.shown().duration_ns(), zoomed.duration_ns());
    QCOMPARE(at.shown().begin_ns - at.time_of(10).begin_ns, zoomed.begin_ns - at.time_of(5).begin_ns);

    at.view.zoom_to_fit();
    at.feed.add_steps(20);
    QVERIFY(eventually([&] { return hull(at.shown(), at.session.snapshot()->time) == at.shown(); }));
  }

  void following_rolls_with_work_between_steps() {
    Process process = *synthetic_snapshot(3)->processes.front();
    process.time.end_ns += 60'000'000'000;
    Camera camera;
    camera.set_bounds(process.time);
    camera.follow(process);
    QCOMPARE(camera.followed_step(), 2);
    const Span validation{
        .id = SpanId{1}, .begin_ns = process.time.end_ns - 900, .end_ns = process.time.end_ns};
    process.lanes.begin()->second.insert({{validation}});
    camera.follow(process);
    QVERIFY(camera.view().contains(validation.begin_ns));
  }

  void the_ruler_and_shift_drag_select_a_range() {
    Fixture at;
    at.feed.add_steps(4);
    const TimeAxis axis = at.view.scene().axis;
    drag(at.view, {500, 8}, {300, 8});
    QVERIFY(at.session.selection().range == TimeRange(axis.time_at(300), axis.time_at(500)));
    drag(at.view, {200, 200}, {600, 220}, Qt::ShiftModifier);
    QVERIFY(at.session.selection().range == TimeRange(axis.time_at(200), axis.time_at(600)));
    QVERIFY(at.shown() == axis.view);
    QTest::keyClick(&at.view, Qt::Key_F);
    QVERIFY(at.view.scene().axis.width_of(*at.session.selection().range) > 650);
  }

  void search_marks_matches_and_walks_through_them() {
    Fixture at;
    at.feed.add_steps(4);
    at.go_to(1);
    const QSignalSpy messages(&at.view, &TimelineView::message);
    const Span first = at.span_named("aten::addmm", 1).span;
    at.session.set_search_text(QStringLiteral("ATEN::addmm"));
    finish_jobs();
    QVERIFY(pixels_of(at.view, theme().warning, at.area_of(first)) > 0);
    QCOMPARE(pixels_of(at.view, theme().warning, at.area_of(at.span_named("aten::embedding", 1).span)), 0);
    const auto after = [&](void (TimelineView::*find)()) {
      (at.view.*find)();
      finish_jobs();
      return at.selected();
    };
    QCOMPARE(after(&TimelineView::find_next).id, first.id);
    QVERIFY(after(&TimelineView::find_next).begin_ns > first.begin_ns);
    QCOMPARE(after(&TimelineView::find_previous).id, first.id);
    const Span earlier = after(&TimelineView::find_previous);
    QVERIFY(at.shown().contains(earlier.begin_ns));
    QCOMPARE(at.session.selection().step, 0);
    at.session.set_search_text(QStringLiteral("nothing like it"));
    after(&TimelineView::find_next);
    QVERIFY(messages.back().front().toString().startsWith(u"No recorded"));
  }

  void a_search_begins_in_the_selected_step_though_its_neighbour_shows() {
    Fixture at;
    at.feed.add_steps(4);
    at.go_to(2);
    for (int times = 0; times < 4; ++times) at.view.zoom_out();
    QVERIFY(eventually([&] { return at.shown().contains(at.span_named("aten::addmm", 1).span.begin_ns); }));
    at.session.set_search_text(QStringLiteral("aten::addmm"));
    at.view.find_next();
    finish_jobs();
    QVERIFY(at.time_of(2).contains(at.selected().begin_ns));
  }

  void compilations_show_over_the_phases_of_light_steps_and_a_recompile_is_amber() {
    Fixture at({.detailed_steps = 0, .detail_every = 0});
    std::uint64_t earlier = 0;
    at.feed.edit_summary = [&](Summary& summary) {
      const std::int64_t end_ns = summary.marks.back().time_ns;
      summary.observations.push_back(
          {.time_ns = end_ns,
           .kind = ObservationKind::Compilation,
           .count = static_cast<std::uint64_t>(end_ns - summary.marks.front().time_ns),
           .total = earlier++,
           .text = "forward"});
    };
    at.feed.add_steps(2);
    const SceneMetrics metrics;
    const QRect middle(430, metrics.phases_top(), 20, metrics.lane_height);
    at.go_to(0);
    QVERIFY(eventually([&] { return at.shows_just(0); }));
    QVERIFY(pixels_of(at.view, theme().muted_text, middle) >= middle.width());
    QCOMPARE(pixels_of(at.view, theme().warning, middle), 0);
    QVERIFY(tooltip_at(at.view, middle.center()).contains(QLatin1String("Compiling forward")));
    at.go_to(1);
    QVERIFY(eventually([&] { return at.shows_just(1); }));
    QVERIFY(pixels_of(at.view, theme().warning, middle) >= middle.width());
    const QString tooltip = tooltip_at(at.view, middle.center() + QPoint(1, 0));
    QVERIFY2(tooltip.contains(u"Recompiling forward") && tooltip.contains(u"TORCH_LOGS"),
             qPrintable(tooltip));
  }

  void a_low_view_folds_the_memory_track_to_show_the_lanes() {
    Fixture at;
    at.feed.add_steps(2);
    QVERIFY(!at.view.scene().rows.pinned()->folded);
    at.view.resize(800, 140);
    QVERIFY(eventually([&] { return at.view.scene().rows.pinned()->folded; }));
  }

  void a_memory_track_that_was_folded_stays_so_in_a_low_view() {
    Fixture at;
    at.feed.add_steps(2);
    QTest::mouseClick(&at.view, Qt::LeftButton, {}, {20, at.view.scene().rows_bottom() + 5});
    QVERIFY(at.view.scene().rows.pinned()->folded);
    at.view.resize(800, 140);
    QVERIFY(eventually([&] { return at.view.scene().rows.pinned()->group->is_cramped; }));
    QVERIFY(at.view.scene().rows.pinned()->folded);
  }

  void the_jump_key_goes_between_forward_and_backward() {
    Fixture at;
    at.feed.add_steps(4);
    const Span forward = at.span_named("aten::addmm", 2).span;
    at.session.select_span(SyntheticRun::stream(), forward.ref());
    at.view.zoom_to_selection();
    finish_jobs();
    QTest::keyClick(&at.view, Qt::Key_J);
    QVERIFY(at.selected().forward == forward.ref());
    QVERIFY(at.shown().contains(at.selected().begin_ns));
    finish_jobs();
    QTest::keyClick(&at.view, Qt::Key_J);
    QCOMPARE(at.selected().id, forward.id);
  }

  void the_selected_module_or_tensor_is_highlighted() {
    Fixture at;
    at.feed.add_steps(4);
    at.go_to(2);
    const SpanView addmm = at.span_named("aten::addmm", 2);
    const SpanView embedding = at.span_named("aten::embedding", 2);
    const auto is_marked = [&](const SpanView& view) {
      finish_jobs();
      return pixels_of(at.view, theme().selection, at.area_of(view.span).adjusted(2, 0, -2, 0)) > 0;
    };
    at.session.select_module(module_named(*at.session.process(), "blocks.0"));
    QVERIFY(is_marked(addmm) && !is_marked(embedding));
    at.session.select_tensor(embedding.inputs.front().tensor);
    QVERIFY(!is_marked(addmm) && is_marked(embedding));
  }

  void groups_fold_and_revealing_unfolds_and_scrolls() {
    Fixture at({.ranks = 4});
    at.feed.add_steps(3);
    const Rows& rows = at.view.scene().rows;
    const int full_height = rows.height();
    click_at(at.view, {300, at.view.scene().top_of(rows.all().front()) + 5});
    QVERIFY(rows.all().front().folded && rows.height() < full_height);
    at.feed.add_steps(1);
    QVERIFY(rows.all().front().folded);
    turn_wheel(at.view, {20, 200}, -2);
    QVERIFY(at.view.scene().scroll_px > 0);
    for (const int rank : {3, 0}) {
      at.session.select_process(SyntheticRun::stream(rank));
      const Span span = at.span_named("aten::addmm", 1).span;
      at.session.select_span(SyntheticRun::stream(rank), span.ref());
      at.session.reveal_selection();
      QCOMPARE(at.view.scene().span_at(at.area_of(span).center())->view.span.id, span.id);
    }
    QCOMPARE(rows.height(), full_height);
  }

  void light_and_dropped_time_never_look_idle() {
    Fixture at;
    at.feed.add_steps(10);
    at.feed.edit_detail = [](Detail& detail) { detail = {}; };
    at.feed.edit_summary = [](Summary& summary) {
      summary.drops.push_back({summary.marks.front().time_ns, summary.until_ns, 70});
    };
    at.feed.add_steps(1);
    const QRect middle(200, at.view.scene().rows_bottom() - 30, 400, 30);
    const QPoint in_first_lane(400, at.view.scene().top_of(at.view.scene().rows.all()[1]) + 5);
    at.go_to(2);
    QCOMPARE(pixels_of(at.view, theme().hatching, middle), 0);
    at.go_to(8);
    QVERIFY(pixels_of(at.view, theme().hatching, middle) > 0);
    QVERIFY(tooltip_at(at.view, in_first_lane).contains(u"not recorded"));
    at.go_to(10);
    QVERIFY(tooltip_at(at.view, in_first_lane).contains(u"lost"));
  }

  void a_non_finite_output_shows_from_any_distance() {
    Fixture at({.nan_step = -1});
    at.feed.add_steps(400);
    at.view.zoom_to_fit();
    QCOMPARE(pixels_of(at.view, theme().non_finite, at.view.rect()), 0);
    at.feed.edit_detail = [](Detail& detail) { detail.spans.front().flags |= SpanFlags::kNonFiniteOutput; };
    at.feed.add_steps(1);
    at.view.zoom_to_fit();
    QVERIFY(pixels_of(at.view, theme().non_finite, at.view.rect()) > 0);
  }

  void no_sequence_of_input_loses_the_run_from_view() {
    Fixture at({.ranks = 2, .detail_every = 3});
    at.session.set_live(true);
    at.feed.add_steps(1);
    std::mt19937 random(11);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const auto point = [&] { return QPoint(1 + below(at.view.width() - 1), below(at.view.height())); };
    const std::vector<std::function<void()>> actions{
        [&] { at.feed.add_steps(1); },
        [&] { click_at(at.view, point()); },
        [&] { QTest::mouseDClick(&at.view, Qt::LeftButton, {}, point()); },
        [&] { drag(at.view, point(), point()); },
        [&] { turn_wheel(at.view, point(), below(61) - 30); },
        [&] { QTest::keyClick(&at.view, "wsadfj0"[below(7)]); },
        [&] { at.session.set_following(true); },
        [&] { at.session.go_back(); },
        [&] { at.view.resize(260 + below(600), 130 + below(300)); }};
    for (int round = 0; round < 400; ++round) {
      actions[random() % actions.size()]();
      QCoreApplication::processEvents();
      const TimeRange run = at.session.snapshot()->time;
      const std::int64_t margin_ns = run.duration_ns() / 40;
      QVERIFY(at.shown().duration_ns() > 0);
      QVERIFY(at.shown().touches({run.begin_ns - margin_ns, run.end_ns + margin_ns}));
    }
  }

  void markup_in_a_name_has_no_effect() {
    Fixture at;
    at.feed.edit_definitions = [](Definitions& definitions) {
      for (StringDefinition& string : definitions.strings) string.text += "<h1>x</h1>\xff\n";
    };
    at.feed.add_steps(2);
    at.go_to(1);
    const QString tooltip = tooltip_at(at.view, at.area_of(at.span_named("aten::addmm", 1).span).center());
    QVERIFY(QTextDocumentFragment::fromHtml(tooltip).toPlainText().contains(u"aten::addmm<h1>x</h1>"));
  }

  void ruler_labels_are_short_and_distinct_at_any_zoom() {
    QCOMPARE(exact_time_text(3'723'000'000'004), QStringLiteral("1 h 2 min 3.000000004 s"));
    QCOMPARE(exact_time_text(345'678'000), QStringLiteral("345.678 ms"));
    const Ruler deep = ruler_for({{3'000'001'150, 3'000'001'550}, 0, 700}, 0);
    QCOMPARE(deep.base + deep.ticks.front().label, QStringLiteral("3.000001 s+150 ns"));
    std::mt19937_64 random(3);
    for (std::int64_t duration_ns = 20; duration_ns < 2'000'000'000'000'000; duration_ns += duration_ns / 2) {
      const auto begin_ns = static_cast<std::int64_t>(random() >> (14 + (random() % 40)));
      const Ruler ruler = ruler_for({{begin_ns, begin_ns + duration_ns}, 0, 700}, 0);
      std::set<QString> labels;
      for (const RulerTick& tick : ruler.ticks) {
        QVERIFY2(tick.label.size() <= 16, qPrintable(tick.label));
        QVERIFY(labels.insert(tick.label).second);
      }
      QVERIFY(labels.size() >= 2 && labels.size() <= 10);
    }
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::TimelineViewTest)
#include "timeline_view_test.moc"
