// Operator end to pixel: a real trainer under `stepscope run`, and the real window. For each outermost
// operator that the timeline shows, the time from its end to the end of the first paint that held it.
#include <QApplication>
#include <QProcess>
#include <QTemporaryDir>
#include <QTest>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "app/viewer/main_window.h"
#include "app/viewer/workspace.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr int kPatienceMs = 60'000;
constexpr int kWarmUpMs = 1500;
constexpr std::int64_t kWideViewNs = 1'000'000'000;

class LatencyMeter final : public QObject {
 public:
  LatencyMeter(const Session& session, QWidget& timeline) : session_(session) {
    timeline.installEventFilter(this);
  }

  void measure(const char* label, int duration_ms) {
    QTest::qWait(kWarmUpMs);
    latencies_ms_.clear();
    paints_ = 0;
    QTest::qWait(duration_ms);
    std::ranges::sort(latencies_ms_);
    if (latencies_ms_.empty()) qFatal("the timeline showed no new operator");
    const auto at = [&](std::size_t percent) {
      return latencies_ms_[(latencies_ms_.size() - 1) * percent / 100];
    };
    std::printf("  %-22s median %4.0f ms, 95%% %4.0f ms, longest %4.0f ms (%zu operators, %d paints)\n",
                label, at(50), at(95), at(100), latencies_ms_.size(), paints_);
  }

 private:
  bool eventFilter(QObject* timeline, QEvent* event) override {
    const auto process = session_.process();
    if (event->type() != QEvent::Paint || !process || !session_.visible_range()) return false;
    timeline->event(event);
    const std::chrono::nanoseconds painted = std::chrono::steady_clock::now().time_since_epoch();
    ++paints_;
    const TimeRange view = *session_.visible_range();
    const TimeRange fresh{std::max(view.begin_ns, shown_until_ns_), view.end_ns};
    for (const auto& [key, lane] : process->lanes) {
      if (key.track != Track::Operators || key.depth != 0 || fresh.duration_ns() <= 0) continue;
      lane.for_each(fresh, [&](const SpanView& shown) {
        if (shown.span.begin_ns < fresh.begin_ns || shown.span.end_ns > fresh.end_ns) return true;
        latencies_ms_.push_back(static_cast<double>(painted.count() - shown.span.end_ns) / 1e6);
        shown_until_ns_ = std::max(shown_until_ns_, shown.span.end_ns);
        return true;
      });
    }
    return true;
  }

  const Session& session_;
  std::int64_t shown_until_ns_ = 0;
  std::vector<double> latencies_ms_;
  int paints_ = 0;
};

void run(int duration_ms) {
  const QTemporaryDir folder;
  const QString address = "ipc://" + folder.filePath("socket");
  QProcess trainer;
  trainer.start("stepscope",
                {"run", "--no-gui", "--detail", "all", "--listen", address, "-o",
                 folder.filePath("run.stepscope"), WORKLOAD_SCRIPT, "mlp", "--steps", "1000000"});
  if (!trainer.waitForStarted(kPatienceMs)) qFatal("stepscope is not on PATH; run this under ./dev");
  MainWindow window(nullptr);
  window.resize(1920, 1080);
  window.show();
  window.open({address});
  Session& session = window.session();
  if (!QTest::qWaitFor([&] { return session.current_step() > 20; }, kPatienceMs)) qFatal("no step was shown");

  std::printf("Operator end to pixel, mlp with --detail all, 1920x1080\n");
  TimelineView& timeline = window.workspace().timeline();
  LatencyMeter meter(session, timeline);
  meter.measure("following each step", duration_ms);
  for (int i = 0; i < 100 && session.visible_range()->duration_ns() < kWideViewNs; ++i) timeline.zoom_out();
  meter.measure("the last second", duration_ms);
  trainer.terminate();
  trainer.waitForFinished(kPatienceMs);
}

}  // namespace
}  // namespace stepscope

// The argument is the seconds for each of the two views.
int main(int count, char** arguments) {
  if (!qEnvironmentVariableIsSet("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(count, arguments);
  stepscope::run(1000 * (count > 1 ? std::max(1, QString(arguments[1]).toInt()) : 8));
}
