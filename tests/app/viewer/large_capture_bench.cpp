// The viewer on captures of 1, 10 and 100 million spans, or of as many millions as the arguments say: how
// fast it takes spans, how soon and in how much memory the window opens, and what a frame costs.
#include <QApplication>
#include <QElapsedTimer>
#include <QPainter>
#include <QProcess>
#include <QTemporaryDir>
#include <QThread>
#include <QWheelEvent>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "app/viewer/main_window.h"
#include "model/sources/source.h"
#include "model/store/store.h"
#include "tests/support/large_capture.h"
#include "widgets/timeline/timeline_view.h"

namespace stepscope {
namespace {

constexpr QSize kScreen{1920, 1080};
constexpr double kFrameMs = 1000.0 / 60;
constexpr double kLargestPeerSpans = 10e6;  // Beyond this, the peers take gigabytes and minutes.

double milliseconds_of(const std::function<void()>& work) {
  QElapsedTimer timer;
  timer.start();
  work();
  return static_cast<double>(timer.nsecsElapsed()) / 1e6;
}

double peak_resident_mb() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1000;
}

void pass_events_until(const std::function<bool()>& is_done) {
  for (QCoreApplication::processEvents(); !is_done(); QCoreApplication::processEvents()) QThread::msleep(1);
}

// Takes every frame, as from a live job, and never an index. Without a store, only decodes.
class EveryFrame final : public RecordSink {
 public:
  explicit EveryFrame(Store* store) : store_(store) {}

  void add(StreamId stream, Definitions records) override { pass_on(stream, std::move(records)); }
  void add(StreamId stream, Summary records) override { pass_on(stream, std::move(records)); }
  void add(StreamId stream, Detail records) override { pass_on(stream, std::move(records)); }
  void add(Repair /*repair*/) override {}
  void add_placed(StreamId stream, Detail&& detail, const DetailPlace& place) override {
    if (store_ != nullptr) store_->add_placed(stream, std::move(detail), place);
  }

 private:
  void pass_on(StreamId stream, auto records) {
    if (store_ != nullptr) store_->add(stream, std::move(records));
  }

  Store* store_;
};

void measure_ingest(const std::string& capture) {
  Store store;
  EveryFrame storing(&store);
  EveryFrame decoding(nullptr);
  QElapsedTimer since_snapshot;
  since_snapshot.start();
  const auto take_snapshot = [&](const SourceProgress& /*progress*/) {
    if (static_cast<double>(since_snapshot.elapsed()) < kFrameMs) return;
    store.snapshot();
    since_snapshot.restart();
  };
  const double decoding_ms = milliseconds_of([&] { read_source(capture, decoding); });
  const double storing_ms =
      milliseconds_of([&] { read_source(capture, storing, {.on_progress = take_snapshot}); });
  const auto spans = static_cast<double>(store.snapshot()->processes.at(0)->totals.spans);
  std::printf("  ingest     %.1fM spans/s; decoding alone %.1fM spans/s (%.2f of it)\n",
              spans / storing_ms / 1e3, spans / decoding_ms / 1e3, decoding_ms / storing_ms);
}

// Zooms from the whole run to single operators and back, about three places, and pans at every other notch.
// Each frame is the input, the events that are due and the painting, at 60 a second.
std::vector<double> zoom_and_pan(TimelineView& view, Session& session) {
  std::vector<double> frames_ms;
  const auto frame = [&](double x, QPoint notches) {
    frames_ms.push_back(milliseconds_of([&] {
      QWheelEvent event({x, 300}, {}, {}, notches * 120, Qt::NoButton, Qt::NoModifier, Qt::NoScrollPhase,
                        false);
      QCoreApplication::sendEvent(&view, &event);
      QCoreApplication::sendPostedEvents(nullptr, QEvent::MetaCall);
      QCoreApplication::processEvents();
    }));
    QThread::usleep(std::lround(1000 * std::max(0.0, kFrameMs - frames_ms.back())));
  };
  for (const double share : {0.3, 0.55, 0.85}) {
    view.zoom_to_fit();
    int notches = 0;
    for (; session.visible_range()->duration_ns() > 100'000; ++notches) {
      frame(share * view.width(), {0, 1});
      if (notches % 2 == 0) frame(share * view.width(), {-1, 0});
    }
    for (; notches > 0; --notches) frame(share * view.width(), {0, -1});
  }
  std::ranges::sort(frames_ms);
  return frames_ms;
}

double paint_each_span_ms(const Process& process) {
  QImage image(kScreen, QImage::Format_RGB32);
  QPainter painter(&image);
  const TimeAxis axis{process.time, 0, kScreen.width()};
  return milliseconds_of([&] {
    int top = 0;
    for (const auto& [key, lane] : process.lanes) {
      lane.for_each(kAllTime, [&](const SpanView& view) {
        painter.fillRect(axis.area_of({view.span.begin_ns, view.span.end_ns}, top, 18).adjusted(0, 0, 1, 0),
                         Qt::blue);
        return true;
      });
      top += 19;
    }
  });
}

void measure_frames(const std::string& capture) {
  Store store;
  read_source(capture, store);
  Session session;
  TimelineView view(session);
  view.resize(kScreen);
  view.show();
  session.set_snapshot(store.snapshot());
  pass_events_until([] { return !BackgroundJob::any_busy(); });
  const std::vector<double> frames_ms = zoom_and_pan(view, session);
  const double p95_ms = frames_ms[frames_ms.size() * 95 / 100];
  std::printf("  frame      p95 %.1f ms, median %.1f, longest %.1f of %zu; %zu lanes", p95_ms,
              frames_ms[frames_ms.size() / 2], frames_ms.back(), frames_ms.size(),
              session.process()->lanes.size());
  if (!session.process()->pages) {
    const double peer_ms = paint_each_span_ms(*session.process());
    std::printf("; a rectangle for each span %.0f ms (%.0f times)", peer_ms, peer_ms / p95_ms);
  }
  std::printf("\n");
}

// In a process of its own, so that the peak is the window's.
void measure_window(const QString& capture, const QElapsedTimer& since_start) {
  MainWindow window(nullptr);
  window.resize(kScreen);
  window.show();
  window.open({capture}, Loader::Follow::No);
  Session& session = window.session();
  pass_events_until([&] { return session.process() && !session.process()->lanes.empty(); });
  window.repaint();
  const double first_s = static_cast<double>(since_start.elapsed()) / 1000;
  pass_events_until([&] { return !window.reading(); });
  const double all_s = static_cast<double>(since_start.elapsed()) / 1000;
  zoom_and_pan(*window.findChild<TimelineView*>(), session);
  pass_events_until([&] { return session.diagnosis() && !BackgroundJob::any_busy(); });
  std::printf("  window     first picture %.2f s, all read %.2f s; peak %.0f MB after zooming and findings\n",
              first_s, all_s, peak_resident_mb());
}

void measure_whole_reading(const std::string& capture) {
  Store store;
  store.set_detail_budget(SIZE_MAX);
  const double reading_ms = milliseconds_of([&] { read_source(capture, store); });
  std::printf("  unpaged    reading all of it %.2f s, peak %.0f MB\n", reading_ms / 1000, peak_resident_mb());
}

void measure(double spans) {
  const QTemporaryDir folder;
  const std::string capture = folder.path().toStdString();
  const double writing_ms = milliseconds_of(
      [&] { LargeCapture({.capture_path = capture}).write_until(static_cast<std::uint64_t>(spans)); });
  std::printf("%gM spans (written in %.1f s)\n", spans / 1e6, writing_ms / 1000);
  for (const char* part : {"--window", "--frames", "--ingest", "--unpaged"}) {
    std::fflush(stdout);
    if (spans > kLargestPeerSpans && (part == std::string("--ingest") || part == std::string("--unpaged")))
      continue;
    if (QProcess::execute(QCoreApplication::applicationFilePath(), {part, folder.path()}) != 0)
      qFatal("%s failed", part);
  }
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  using namespace stepscope;
  QElapsedTimer since_start;
  since_start.start();
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string part = arguments.size() == 2 ? arguments[0] : "";
  if (part == "--window") {
    measure_window(QString::fromStdString(arguments[1]), since_start);
  } else if (part == "--frames") {
    measure_frames(arguments[1]);
  } else if (part == "--ingest") {
    measure_ingest(arguments[1]);
  } else if (part == "--unpaged") {
    measure_whole_reading(arguments[1]);
  } else if (part == "--write") {
    LargeCapture({.capture_path = arguments[1]}).write_until(10'000'000);
  } else {
    for (const std::string& millions :
         arguments.empty() ? std::vector<std::string>{"1", "10", "100"} : arguments)
      measure(std::stod(millions) * 1e6);
  }
  return 0;
}
