#include "widgets/shared/memory_feed.h"

#include <algorithm>
#include <ranges>

#include "model/format/digest.h"

namespace stepscope {
namespace {

Extent bytes_point(std::optional<std::uint64_t> bytes, std::size_t index) {
  const auto step = static_cast<std::int64_t>(index);
  return bytes ? Extent::of_value(step, static_cast<double>(*bytes)) : Extent::of_mark(step, 0);
}

void update_series(ProcessMemory& memory) {
  const StepLog& steps = memory.process->history.steps;
  // The series keep the readers, and `memory` keeps the history that they read.
  const auto update = [&](Series& series, std::optional<std::uint64_t> StepBytes::* field, bool light_only) {
    const auto read = [=, history = &memory.process->history,
                       allocator = memory.allocator()](const Step& step) {
      const bool is_left_out = light_only && step.detail == StepDetail::Full;
      return bytes_point(
          is_left_out ? std::nullopt : AllocatorCounts(*history, allocator).of_step(step).*field,
          step.number);
    };
    series.update(steps, read, [field, counts = memory.counts()](const CompactedSteps& bucket) {
      const ValueDigest* bytes = counts.of_bucket(bucket, field);
      return bytes != nullptr ? Extent::of_digest(*bytes) : Extent();
    });
  };
  update(memory.live_bytes, &StepBytes::live, false);
  update(memory.peak_bytes, &StepBytes::peak, false);
  update(memory.light_peak_bytes, &StepBytes::peak, true);
  if (memory.allocator().is_cpu()) return;
  update(memory.reserved_bytes, &StepBytes::reserved, false);
  memory.reserved_records.update(memory.counts().records(), [](const DeviceMemory& record, std::size_t at) {
    return bytes_point(record.reserved_bytes, at);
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

  ProcessMemoryPtr analyse(const std::shared_ptr<const Process>& process, Allocator allocator,
                           const std::stop_token& stop) {
    auto& [analysis, last] =
        followed.try_emplace({process->stream, allocator}, Followed{MemoryAnalysis(allocator)}).first->second;
    if (last && last->process == process) return last;
    ProcessMemory next = last ? *last : ProcessMemory{};
    next.process = process;
    next.run = analysis.update(*process, stop);
    if (!next.run) return nullptr;
    next.growth = find_growth(*process, *next.run);
    next.refusals = refusals_of(process->history);
    update_series(next);
    return last = std::make_shared<ProcessMemory>(std::move(next));
  }

  Results analyse(const Snapshot& snapshot, const std::vector<StreamId>& in_view,
                  const std::stop_token& stop) {
    const auto is_out_of_view = [&](StreamId stream) { return std::ranges::count(in_view, stream) == 0; };
    std::erase_if(followed, [&](const auto& entry) { return is_out_of_view(entry.first.first); });
    Results results;
    for (const auto& process : snapshot.processes) {
      if (is_out_of_view(process->stream)) continue;
      for (const Allocator allocator : allocators_of(*process)) {
        if (!results[process->stream].emplace_back(analyse(process, allocator, stop))) return {};
      }
    }
    return results;
  }

  std::map<std::pair<StreamId, Allocator>, Followed> followed;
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
  connect(&session, &Session::processes_in_view_changed, this, &MemoryFeed::update);
  update();
}

ProcessMemoryPtr MemoryFeed::find(StreamId stream) const {
  const auto found = results_.find(stream);
  if (found == results_.end()) return nullptr;
  return *std::ranges::max_element(found->second, {}, [&](const ProcessMemoryPtr& memory) {
    const Allocator allocator = memory->allocator();
    return std::pair(allocator == chosen_, allocator.is_cpu() ? 0 : memory->run->peak_bytes.value_or(0));
  });
}

std::vector<Allocator> MemoryFeed::allocators(StreamId stream) const {
  std::vector<Allocator> all;
  if (const auto found = results_.find(stream); found != results_.end()) {
    for (const ProcessMemoryPtr& memory : found->second) all.push_back(memory->allocator());
  }
  return all;
}

void MemoryFeed::choose(Allocator allocator) {
  if (std::exchange(chosen_, allocator) != allocator) Q_EMIT changed();
}

ProcessMemoryPtr MemoryFeed::shown() const {
  const auto process = session_.process();
  return process ? find(process->stream) : nullptr;
}

void MemoryFeed::update() {
  const SnapshotPtr snapshot = session_.snapshot();
  if (snapshot == asked_ && session_.processes_in_view() == in_view_) return;
  const auto is_gone = [&](const auto& process) { return snapshot->find(process->stream) == nullptr; };
  if (asked_ && std::ranges::any_of(asked_->processes, is_gone)) {
    job_.cancel();
    results_.clear();
    chosen_.reset();
    analyser_ = std::make_shared<Analyser>();
  } else if (session_.live() && (job_.busy() || rest_.isActive())) {
    return;
  }
  asked_ = snapshot;
  in_view_ = session_.processes_in_view();
  job_.refresh([analyser = analyser_, snapshot, in_view = in_view_](
                   const std::stop_token& stop) { return analyser->analyse(*snapshot, in_view, stop); },
               [this, began = std::chrono::steady_clock::now()](Results results) {
                 results_ = std::move(results);
                 rest_.start(rest_after_work(began));
                 Q_EMIT changed();
               });
}

}  // namespace stepscope
