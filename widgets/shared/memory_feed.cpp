#include "widgets/shared/memory_feed.h"

#include <algorithm>
#include <ranges>

namespace stepscope {
namespace {

Extent bytes_point(std::optional<std::uint64_t> bytes, std::size_t index) {
  const auto step = static_cast<std::int64_t>(index);
  return bytes ? Extent::of_value(step, static_cast<double>(*bytes)) : Extent::of_mark(step, 0);
}

void update_series(ProcessMemory& memory) {
  const AppendLog<Step>& steps = memory.process->history.steps;
  memory.live_bytes.update(steps,
                           [](const Step& step, std::size_t at) { return bytes_point(step.live_bytes, at); });
  memory.peak_bytes.update(steps,
                           [](const Step& step, std::size_t at) { return bytes_point(step.peak_bytes, at); });
  memory.light_peak_bytes.update(steps, [](const Step& step, std::size_t at) {
    return bytes_point(step.detail == StepDetail::Full ? std::nullopt : step.peak_bytes, at);
  });
}

}  // namespace

StepMemoryPtr ProcessMemory::newest_complete_step() const {
  StepMemoryPtr unfinished;
  for (const StepMemoryPtr& step : run->steps | std::views::reverse) {
    if (!step->complete) continue;
    if (step->step >= 0 && step->step < std::ssize(process->history.steps)) return step;
    if (!unfinished) unfinished = step;
  }
  return unfinished;
}

struct MemoryFeed::Analyser {
  struct Followed {
    MemoryAnalysis analysis;
    ProcessMemoryPtr last;
  };

  Results analyse(const Snapshot& snapshot, const std::stop_token& stop) {
    Results results;
    for (const auto& process : snapshot.processes) {
      auto& [analysis, last] = followed[process->stream];
      if (!last || last->process != process) {
        ProcessMemory next = last ? *last : ProcessMemory{};
        next.process = process;
        next.run = analysis.update(*process, stop);
        if (!next.run) return {};
        next.growth = find_growth(*process, *next.run);
        update_series(next);
        last = std::make_shared<ProcessMemory>(std::move(next));
      }
      results[process->stream] = last;
    }
    return results;
  }

  std::map<StreamId, Followed> followed;
};

MemoryFeed& MemoryFeed::of(Session& session) {
  auto* found = session.findChild<MemoryFeed*>(QString(), Qt::FindDirectChildrenOnly);
  return found ? *found : *new MemoryFeed(session);
}

MemoryFeed::MemoryFeed(Session& session)
    : QObject(&session), session_(session), analyser_(std::make_shared<Analyser>()) {
  rest_.setSingleShot(true);
  connect(&rest_, &QTimer::timeout, this, &MemoryFeed::update);
  connect(&session, &Session::snapshot_changed, this, &MemoryFeed::update);
  connect(&session, &Session::live_state_changed, this, &MemoryFeed::update);
  update();
}

ProcessMemoryPtr MemoryFeed::find(StreamId stream) const {
  const auto found = results_.find(stream);
  return found == results_.end() ? nullptr : found->second;
}

ProcessMemoryPtr MemoryFeed::shown() const {
  const auto process = session_.process();
  return process ? find(process->stream) : nullptr;
}

void MemoryFeed::update() {
  const SnapshotPtr snapshot = session_.snapshot();
  if (snapshot == asked_) return;
  const auto is_gone = [&](const auto& process) { return snapshot->find(process->stream) == nullptr; };
  if (asked_ && std::ranges::any_of(asked_->processes, is_gone)) {
    job_.cancel();
    results_.clear();
    analyser_ = std::make_shared<Analyser>();
  } else if (session_.live() && (job_.busy() || rest_.isActive())) {
    return;
  }
  asked_ = snapshot;
  job_.refresh([analyser = analyser_,
                snapshot](const std::stop_token& stop) { return analyser->analyse(*snapshot, stop); },
               [this, began = std::chrono::steady_clock::now()](Results results) {
                 results_ = std::move(results);
                 rest_.start(rest_after_work(began));
                 Q_EMIT changed();
               });
}

}  // namespace stepscope
