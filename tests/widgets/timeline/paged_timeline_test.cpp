#include <QTemporaryDir>

#include "model/analysis/span_queries.h"
#include "model/sources/source.h"
#include "model/store/page_directory.h"
#include "model/store/paging.h"
#include "tests/support/large_capture.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/shared/memory_feed.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr std::size_t kBudgetBytes = std::size_t{3} << 20;

struct Fixture {
  Fixture() {
    const std::string capture = folder.path().toStdString();
    LargeCapture(finely_paged(capture), {.blocks = 2, .steps_in_frame = 1}).write_until(40'000);
    Store store;
    store.set_detail_budget(kBudgetBytes);
    read_source(capture, store);
    session.set_snapshot(store.snapshot());
    show_at(view, {800, 400});
  }

  bool shows_detail() const { return !is_paged_out(*session.process(), *session.visible_range()); }
  TimeRange time_of(std::int64_t step) const { return session.process()->history.steps[step].time; }

  // Of the pixels in the outermost operators' lane.
  double painted_share() {
    const Scene scene = view.scene();
    const Row* row = scene.rows.of_lane(session.process()->stream, {ThreadId{1}, Track::Operators, 0});
    const QImage image = view.grab().toImage();
    int painted = 0;
    for (int x = 150; x < 750; ++x)
      painted += image.pixelColor(x, scene.top_of(*row) + 1) != theme().background;
    return painted / 600.0;
  }

  QTemporaryDir folder;
  Session session;
  TimelineView view{session};
};

}  // namespace

class PagedTimelineTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void the_whole_run_is_an_overview_and_zooming_reads_operators() {
    Fixture at;
    at.view.zoom_to_fit();
    finish_jobs();
    QVERIFY(!at.shows_detail());
    QVERIFY(at.painted_share() > 0.9);
    for (int notch = 0; notch < 12; ++notch) at.view.zoom_in();
    QVERIFY(eventually([&] { return at.shows_detail(); }));
    QVERIFY(totals_in(*at.session.process(), *at.session.visible_range()).spans > 0);
  }

  void what_is_on_show_stays_within_the_budget_even_in_a_pause() {
    Fixture at;
    const SnapshotPtr as_read = at.session.snapshot_as_read();
    at.session.set_paused(true);
    for (std::int64_t step = 5; step < std::ssize(at.session.process()->history.steps); step += 17) {
      at.session.select_step(step);
      at.session.reveal_selection();
      QVERIFY(eventually([&] { return at.shows_detail(); }));
      QVERIFY(!backward_nodes_in(*at.session.process(), at.time_of(step)).empty());
      std::size_t bytes = 0;
      for (const auto& [key, lane] : at.session.process()->lanes) bytes += lane.memory_bytes();
      QVERIFY(bytes < kBudgetBytes / 2);
    }
    QCOMPARE(at.session.snapshot_as_read(), as_read);
  }

  void a_span_that_is_paged_out_can_be_selected_and_has_its_memory() {
    Fixture at;
    const auto process = at.session.snapshot_as_read()->processes[0];
    const Span span = find_next(*process, SpanMatcher(process->catalog, "addmm"), at.time_of(77).begin_ns,
                                SearchDirection::Forward)
                          ->span;
    QVERIFY(!process->find_span(span.ref()));
    at.session.select_span(process->stream, span.ref());
    QCOMPARE(at.session.selection().step, 77);
    QCOMPARE(at.session.selection().module, span.module);
    QVERIFY(eventually([&] {
      const ProcessMemoryPtr memory = MemoryFeed::of(at.session).shown();
      return memory && memory->run->of_step(77) && memory->run->of_step(77)->complete;
    }));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::PagedTimelineTest)
#include "paged_timeline_test.moc"
