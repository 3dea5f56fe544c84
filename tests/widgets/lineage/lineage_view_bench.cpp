// From a selection to the painted lineage picture, in a step of 50,000 operators or in a capture's last.
#include <QApplication>
#include <QElapsedTimer>

#include <algorithm>
#include <cstdio>

#include "model/analysis/span_queries.h"
#include "model/format/error.h"
#include "model/sources/source.h"
#include "model/store/store.h"
#include "tests/support/synthetic_run.h"
#include "widgets/lineage/graph_cache.h"
#include "widgets/lineage/graph_canvas.h"
#include "widgets/lineage/lineage_view.h"

namespace stepscope {
namespace {

constexpr std::size_t kRounds = 15;

SnapshotPtr read_capture(const char* path) {
  Store store;
  read_source(path, store);
  return store.snapshot();
}

void finish_jobs() {
  while (BackgroundJob::any_busy()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
}

void measure(const char* title, GraphCanvas& canvas, const std::function<void(std::size_t)>& select) {
  std::vector<double> times_ms;
  for (std::size_t round = 0; round < kRounds; ++round) {
    QElapsedTimer timer;
    timer.start();
    select(round);
    finish_jobs();
    canvas.repaint();
    times_ms.push_back(static_cast<double>(timer.nsecsElapsed()) / 1e6);
    if (!canvas.picture()) throw Error("no picture: " + canvas.message().toStdString());
  }
  std::ranges::sort(times_ms);
  std::printf("  %-34s median %6.1f ms, worst %6.1f ms\n", title, times_ms[kRounds / 2], times_ms.back());
}

void run(const SnapshotPtr& snapshot) {
  Session session;
  session.set_snapshot(snapshot);
  const auto process = session.process();
  const auto step =
      process ? process->history.nearest_detailed_step(std::ssize(process->history.steps) - 1) : std::nullopt;
  if (!step) throw Error("the capture has no detailed step");
  const TimeRange time = process->history.steps[*step].time;
  std::vector<SpanRef> operators;  // From the loss back.
  std::vector<ParameterId> parameters;
  for (const SpanView& node : backward_nodes_in(*process, time)) {
    if (node.span.forward) operators.push_back(node.span.forward);
    if (node.span.parameter != ParameterId::None) parameters.push_back(node.span.parameter);
  }
  if (parameters.size() < kRounds || operators.size() < kRounds) throw Error("the model is too small");

  LineageView view(session);
  view.resize(700, 220);
  view.show();
  finish_jobs();
  GraphCanvas& canvas = *view.findChild<GraphCanvas*>();
  std::printf("Lineage, selection to picture, in a step of %s spans\n",
              std::to_string(totals_in(*process, time).spans).c_str());
  const auto select_parameter = [&](std::size_t round) {
    session.select_parameter(parameters[round * parameters.size() / kRounds]);
  };
  measure("a parameter, first in its step", canvas, [&](std::size_t round) {
    forget_cached_lineage();
    select_parameter(round);
  });
  measure("another parameter", canvas, select_parameter);
  measure("a forward operator", canvas, [&](std::size_t round) {
    session.select_span(process->stream, operators[(kRounds - 1 - round) * operators.size() / kRounds]);
  });
  measure("one more expansion upstream", canvas, [&](std::size_t /*round*/) {
    Q_EMIT canvas.expansion_requested(canvas.marked_node()->key, Side::Upstream);
  });
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  try {
    stepscope::run(argc > 1 ? stepscope::read_capture(argv[1])
                            : stepscope::synthetic_snapshot(2, {.blocks = 2650}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
