// The charts over steps on a run that is mostly compacted.
#include <QLabel>

#include <cmath>
#include <random>

#include "model/store/store.h"
#include "tests/support/long_run.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/gradients/gradient_view.h"
#include "widgets/gradients/heatmap_page.h"
#include "widgets/gradients/norms_page.h"
#include "widgets/shared/colour_map.h"
#include "widgets/steps/step_strip.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSteps = 70'000;
constexpr std::int64_t kSpikeStep = 14'321;  // Too small for an island, so that only its bucket knows of it.
constexpr std::int64_t kSlowStep = 40'007;
constexpr std::int64_t kNanStep = 55'555;
constexpr ParameterId kSpiking{2};
constexpr double kSpikeNorm = 20;

SnapshotPtr week() {
  Store store;
  store.set_history_budget(std::size_t{3} << 20);
  LongRun(4, [](MadeStep& step) {
    if (step.number == kSpikeStep) step.gradients[1].statistics.sum_squares = kSpikeNorm * kSpikeNorm;
    if (step.number == kSpikeStep) step.loss = 9;
    if (step.number == kSlowStep) step.data_ns = 50'000'000;
    if (step.number == kNanStep) step.gradients[3].statistics.nans = 1;
  }).add_steps(store, kSteps);
  return store.snapshot();
}

QRect around(QPoint point) { return {point - QPoint(3, 2), QSize(7, 5)}; }

}  // namespace

class LongRunViewTest : public QObject {
  Q_OBJECT

  void show(GradientView& view, const QString& page) {
    show_at(view, {900, 300});
    session_.clear_selection();
    QVERIFY(view.show_page(page));
    QApplication::processEvents();
    finish_jobs();
  }

  Session session_;

 private Q_SLOTS:
  void initTestCase() {
    session_.set_snapshot(week());
    QVERIFY(session_.process()->history.steps[kSpikeStep].compacted);
  }

  void the_heatmap_shows_an_old_spike_at_full_zoom_out_and_a_click_finds_its_step() {
    GradientView view(session_);
    show(view, "heatmap");
    HeatmapPage& heatmap = *view.findChild<HeatmapPage*>();
    const HeatmapPicture& picture = *heatmap.picture();
    const auto row = std::ranges::find_if(picture.rows, [](const ParameterRow& each) {
      return std::ranges::count(each.parameters, kSpiking) > 0;
    });
    const std::int64_t column = (kSpikeStep - picture.columns.first_step) / picture.columns.width;
    const QPoint spike(static_cast<int>(heatmap.axis().centre_of(picture.columns, column)),
                       picture.top_of(static_cast<int>(row - picture.rows.begin())) + 3);
    const QColor hottest = ColourMap::sequential(theme().dark).at(picture.share_of(kSpikeNorm));
    QVERIFY(pixels_of(heatmap, hottest, around(spike)) > 0);
    QCOMPARE(pixels_of(heatmap, hottest, around(spike + QPoint(30, 0))), 0);
    const QString tooltip = tooltip_at(heatmap, spike);
    for (const char* part : {"14321", "20.00", "compacted"})
      QVERIFY2(tooltip.contains(part), qPrintable(tooltip));
    click_at(heatmap, spike);
    QCOMPARE(session_.selection().parameter, kSpiking);
    QCOMPARE(session_.selection().step, kSpikeStep);
    finish_jobs();
    QVERIFY(view.findChild<QLabel*>("caption")->toolTip().contains("only the extremes"));
  }

  void the_norms_page_draws_the_spike_and_a_click_finds_its_step() {
    GradientView view(session_);
    show(view, "norms");
    NormsPage& norms = *view.findChild<NormsPage*>();
    const QPoint spike(static_cast<int>(norms.axis().centre_of(kSpikeStep)),
                       static_cast<int>(norms.plot()->scale->y_of(0.8 * kSpikeNorm)));
    QVERIFY(pixels_of(norms, theme().text, around(spike)) > 0);
    QCOMPARE(pixels_of(norms, theme().text, around(spike + QPoint(30, 0))), 0);
    QVERIFY(tooltip_at(norms, spike).contains("compacted"));
    click_at(norms, spike);
    QCOMPARE(session_.selection().step, kSpikeStep);
  }

  void the_strip_leads_to_the_slow_step_the_loss_spike_and_the_nan() {
    StepStrip strip(session_);
    show_at(strip, {900, 140});
    const auto bar_of = [&](std::int64_t step) {
      return QPoint(static_cast<int>(strip.axis().centre_of(step)), strip.bar_area().center().y());
    };
    for (const std::int64_t step : {kSlowStep, kNanStep}) {
      click_at(strip, bar_of(step));
      QCOMPARE(session_.selection().step, step);
    }
    click_at(strip, {bar_of(kSpikeStep).x(), strip.plot_area().top() + 10});
    QCOMPARE(session_.selection().step, kSpikeStep);
    const QString tooltip = tooltip_at(strip, bar_of(kSlowStep));
    for (const char* part : {"Step 40007", "between", "only the extremes"})
      QVERIFY2(tooltip.contains(part), qPrintable(tooltip));
  }

  // A cell holds all of its own steps, and nothing beyond the buckets that it touches.
  void a_step_tree_follows_compactions() {
    std::mt19937 random(3);
    Store small;
    Store whole;
    small.set_history_budget(std::size_t{200} << 10);
    LongRun run(3);
    const std::vector parameters{ParameterId{1}, ParameterId{3}};
    StepTree tree(Metric::Norm, parameters, 8);
    for (int round = 0; round < 60; ++round) {
      const Summary summary = run.next_steps(1 + (random() % 60));
      small.add(StreamId{1}, summary);
      whole.add(StreamId{1}, summary);
      const History history = small.snapshot()->processes.front()->history;
      const History all = whole.snapshot()->processes.front()->history;
      const auto expected = [&](std::int64_t first_step, std::int64_t end_step) {
        if (const CompactedSteps* bucket = history.steps.bucket_of(first_step))
          first_step = bucket->first_step;
        if (const CompactedSteps* bucket = history.steps.bucket_of(end_step - 1)) end_step = bucket->end_step;
        Tally tally;
        for (const Step& step : all.steps.exact_in(first_step, end_step)) {
          for (const ParameterId id : parameters)
            tally.add(Tally::of(all.gradient_at(id, step.number)->statistics.norm()));
        }
        return tally;
      };
      QVERIFY(tree.update(history, {}));
      QVERIFY(tree.whole() == expected(0, std::ssize(all.steps)));
      const std::int64_t width = std::int64_t{1} << (random() % 9);
      const std::vector<Tally> cells = tree.reduce(history, 0, width, (std::ssize(all.steps) / width) + 1);
      for (std::int64_t cell = 0; cell < std::ssize(cells); ++cell)
        QVERIFY(cells[cell] == expected(cell * width, (cell + 1) * width));
    }
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::LongRunViewTest)
#include "long_run_view_test.moc"
