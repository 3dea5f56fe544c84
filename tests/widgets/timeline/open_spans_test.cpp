// Spans and phases that have not ended, in the timeline.
#include "model/store/open_work.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;

// A live run that hangs after its third step, on a thread that has finished no span.
struct Fixture {
  Fixture() {
    show_at(view, {800, 900});
    session.set_live(true);
    run.add_steps(store, 3);
    const std::int64_t begin_ns = store.snapshot()->processes.front()->time.end_ns + 1000;
    hung = {.id = SpanId{1ULL << 60},
            .begin_ns = begin_ns,
            .end_ns = begin_ns + (5 * kSecondNs),
            .thread = ThreadId{77},
            .flags = SpanFlags::kUnfinished,
            .name = StringId{1}};
    add(Summary{.until_ns = hung.end_ns,
                .marks = {{begin_ns, MarkKind::ForwardBegin}},
                .open_spans = {.spans = {hung}}});
  }

  void add(auto records) {
    store.add(SyntheticRun::stream(), std::move(records));
    session.set_snapshot(store.snapshot());
  }

  QRect area() const { return view.scene().area_of(SyntheticRun::stream(), hung).toAlignedRect(); }

  Store store;
  SyntheticRun run;
  Session session;
  TimelineView view{session};
  Span hung;
};

}  // namespace

class OpenSpansTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void a_live_view_moves_to_a_hang_which_can_be_hovered_and_selected() {
    Fixture at;
    QVERIFY(eventually([&] { return at.session.visible_range()->end_ns >= at.hung.end_ns; }));
    QVERIFY(at.area().width() > 300);
    QVERIFY(pixels_of(at.view, theme().warning, at.area()) > 0);
    const SceneMetrics metrics;
    QVERIFY(pixels_of(at.view, theme().warning, {700, metrics.phases_top(), 100, metrics.lane_height}) > 0);
    QVERIFY(tooltip_at(at.view, at.area().center()).contains(QLatin1String("still open")));
    click_at(at.view, at.area().center());
    QVERIFY(at.session.selection().span == at.hung.ref());
  }

  void a_span_that_has_ended_is_no_longer_open_and_only_then_counts() {
    Fixture at;
    const std::uint64_t spans = at.session.process()->totals.spans;
    at.session.select_span(SyntheticRun::stream(), at.hung.ref());
    Span ended = at.hung;
    ended.flags = 0;
    at.add(Detail{.spans = {ended}});  // Before the summary that would withdraw it.
    QVERIFY(at.session.process()->open->lanes.empty());
    QCOMPARE(at.session.process()->totals.spans, spans + 1);
    QVERIFY(at.session.selection().span == at.hung.ref());
    at.add(Summary{.until_ns = ended.end_ns + 1, .marks = {{ended.end_ns, MarkKind::ForwardEnd}}});
    QVERIFY(!at.session.process()->open);
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::OpenSpansTest)
#include "open_spans_test.moc"
