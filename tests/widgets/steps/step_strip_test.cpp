#include "widgets/steps/step_strip.h"

#include <QMenu>
#include <QSignalSpy>

#include "tests/widgets/shared/chart_driver.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"
#include "widgets/steps/step_bars.h"

namespace stepscope {
namespace {

struct Fixture {
  explicit Fixture(const SyntheticOptions& options = {}) : feed(session, options) {
    show_at(strip, {1000, 128});
  }
  QPoint bar_of(std::int64_t step) const {
    return {static_cast<int>(strip.axis().centre_of(step)), strip.bar_area().center().y()};
  }

  Session session;
  Feed feed;
  StepStrip strip{session};
};

}  // namespace

class StepStripTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void clicks_and_keys_select_steps_while_they_arrive() {
    Fixture at;
    click_at(at.strip, {300, 80});
    QTest::keyClick(&at.strip, Qt::Key_Left);
    QVERIFY(!at.session.selection().step);

    const QSignalSpy reveals(&at.session, &Session::reveal_requested);
    at.feed.add_steps(8);
    click_at(at.strip, at.bar_of(4));
    QCOMPARE(at.session.selection().step, 4);
    QCOMPARE(reveals.size(), 1);
    at.feed.add_steps(30);
    QTest::keyClick(&at.strip, Qt::Key_Right);
    QCOMPARE(at.session.selection().step, 5);
    QTest::keyClick(&at.strip, Qt::Key_End);
    QTest::keyClick(&at.strip, Qt::Key_Right);
    QCOMPARE(at.session.selection().step, 37);
    QTest::keyClick(&at.strip, Qt::Key_Home);
    QTest::keyClick(&at.strip, Qt::Key_Left);
    QCOMPARE(at.session.selection().step, 0);
  }

  void the_tooltip_describes_the_step() {
    Fixture at;
    at.feed.add_steps(12);
    const QString light = tooltip_at(at.strip, at.bar_of(7));
    for (const char* part : {"Step 7", "backward", "light", "loss", "accuracy"})
      QVERIFY2(light.contains(QLatin1String(part)), part);
    QVERIFY(tooltip_at(at.strip, at.bar_of(5)).contains(u"NaN"));
  }

  void the_wheel_zooms_about_the_pointer_and_a_drag_pans() {
    Fixture at;
    at.feed.add_steps(200);
    const double under_pointer = at.strip.axis().position_at(400);
    turn_wheel(at.strip, {400, 80}, 6);
    QVERIFY(at.strip.axis().last() - at.strip.axis().first() < 50);
    QCOMPARE(at.strip.axis().position_at(400), under_pointer);
    drag(at.strip, {400, 80}, {500, 80});
    at.feed.add_steps(5);
    QCOMPARE(at.strip.axis().position_at(500), under_pointer);
    QVERIFY(!at.session.selection().step);
    at.session.select_step(190);
    QVERIFY(at.strip.plot_area().contains(at.bar_of(190)));
  }

  void a_skipped_overflow_is_not_marked_as_a_nan() {
    Step step;
    step.gradient_norm = INFINITY;
    QVERIFY(step_duration_point(step).has(SeriesMarks::kNonFinite));
    step.skipped = true;
    QVERIFY(!step_duration_point(step).has(SeriesMarks::kNonFinite));
    step.loss = NAN;
    QVERIFY(step_duration_point(step).has(SeriesMarks::kNonFinite));
  }

  void one_nan_among_thousands_of_steps_shows_and_can_be_clicked() {
    Fixture at({.detail_every = 0, .nan_step = 3217});
    at.feed.add_steps(3000);
    QCOMPARE(pixels_of(at.strip, theme().non_finite, at.strip.plot_area()), 0);
    at.feed.add_steps(2000);
    QVERIFY(pixels_of(at.strip, theme().non_finite, at.strip.plot_area()) > 0);
    click_at(at.strip, at.bar_of(3217));
    QCOMPARE(at.session.selection().step, 3217);
  }

  void a_slow_first_step_does_not_flatten_the_rest() {
    std::vector<Extent> durations{Extent::of_value(0, 370e6)};
    QCOMPARE(bar_scale_ns(durations), 400'000'000);
    for (int step = 1; step < 30; ++step) {
      durations.push_back(Extent::of_value(step, 3.7e6));
      QCOMPARE(bar_scale_ns(durations), 4'000'000);
    }
  }

  void the_legend_hides_and_shows_a_series() {
    Fixture at;
    at.feed.add_steps(20);
    const auto accuracy_pixels = [&] { return pixels_of(at.strip, theme().series(1), at.strip.plot_area()); };
    QVERIFY(accuracy_pixels() > 0);
    click_at(at.strip, at.strip.curve_legend().area_of(1).center());
    at.feed.add_steps(1);
    QCOMPARE(accuracy_pixels(), 0);
    click_at(at.strip, at.strip.curve_legend().area_of(1).center());
    QVERIFY(accuracy_pixels() > 0);
  }

  void the_legend_gives_the_values_of_the_selected_step() {
    Fixture at;
    at.feed.add_steps(10);
    at.feed.edit_summary = [](Summary& summary) { summary.scalars.clear(); };
    at.feed.add_steps(1);
    const History& history = at.session.process()->history;
    const auto& [accuracy, values] = *history.logged.begin();
    QCOMPARE(at.strip.legend_value(accuracy), value_label(values.back().value));
    click_at(at.strip, at.bar_of(2));
    QCOMPARE(at.strip.legend_value(StringId::None), value_label(*history.steps[2].loss));
    QCOMPARE(at.strip.legend_value(accuracy), value_label(values[2].value));
    click_at(at.strip, at.bar_of(10));
    QCOMPARE(at.strip.legend_value(accuracy), QStringLiteral("–"));
  }

  void series_that_do_not_fit_the_legend_are_in_a_menu() {
    Fixture at;
    at.feed.add_steps(20);
    at.strip.resize(420, 128);
    click_at(at.strip, at.strip.curve_legend().overflow_area().center());
    auto* menu = at.strip.findChild<QMenu*>();
    QVERIFY(menu);
    QCOMPARE(menu->actions().size(), 2);
    click_at(*menu, menu->actionGeometry(menu->actions().back()).center());
    QCOMPARE(pixels_of(at.strip, theme().series(1), at.strip.plot_area()), 0);
  }

  void the_timelines_range_is_marked() {
    Fixture at;
    at.feed.add_steps(20);
    const auto above = [&](std::int64_t step) {
      return QRect(at.bar_of(step).x(), at.strip.plot_area().top() - 2, 1, 2);
    };
    at.session.set_visible_range(at.session.process()->history.steps[9].time);
    QVERIFY(pixels_of(at.strip, theme().selection, above(9)) > 0);
    QCOMPARE(pixels_of(at.strip, theme().selection, above(10)), 0);
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::StepStripTest)
#include "step_strip_test.moc"
