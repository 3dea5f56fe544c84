#include "capture/recorder/drain.h"

#include <algorithm>
#include <utility>

#include "capture/recorder/clock.h"
#include "model/format/observation_kind.h"

namespace stepscope {
namespace {

constexpr std::size_t kSpansInFrame = 8192;
constexpr std::size_t kOtherRowsInFrame = 65'536;
// With nothing else to say, a summary still shows that the process is alive: often enough that a kill loses
// under a quarter second, and seldom once nothing has happened for long.
constexpr std::int64_t kHeartbeatNs = 125'000'000;
constexpr std::int64_t kSlowHeartbeatNs = 1'000'000'000;
constexpr std::int64_t kSlowHeartbeatAfterNs = 600'000'000'000;
constexpr std::size_t kMostBindingsRemembered = 100'000;

template <typename Event>
const Event& as(const EventHeader& header) {
  return reinterpret_cast<const Event&>(header);
}

bool has_records(const Summary& summary) {
  return summary != Summary{.until_ns = summary.until_ns, .open_spans = summary.open_spans};
}

}  // namespace

Drain::Drain(EventLog& log, DrainOutput output)
    : log_(log),
      output_(std::move(output)),
      tensors_(log.definitions),
      spans_(tensors_, detail_),
      gpu_spans_(log, causes_,
                 {[this](const Span& span, const Launch& launch) { add_gpu_span(span, launch); },
                  [this](const Drop& drop) { drops_.push_back(drop); }}),
      last_read_ns_(now_ns()),
      last_until_ns_(log.begin_ns) {
  log.gpu.note_drain_thread();
}

void Drain::read_events() {
  const std::vector<StorageId> swept = log_.storages.take_swept();
  // Before the cutoff, so that the operators behind these records are read first.
  const std::vector<cupti::Batch> gpu_batches = log_.gpu.take_batches();
  const std::vector<SpanEndEvent> lost_ends = log_.lost_ends.take();
  const std::int64_t cutoff_ns = now_ns();
  if (log_.gpu.has_session()) spans_.report_to(causes_);
  for (auto& writer : log_.take_new_writers()) writers_.push_back(std::move(writer));
  for (const SpanEndEvent& end : lost_ends) {
    read_until(end.header.time_ns);
    spans_.end(end);
  }
  read_until(cutoff_ns);
  for (const cupti::Batch& batch : gpu_batches) gpu_spans_.add(batch);
  if (!gpu_batches.empty()) causes_.expire(cutoff_ns);
  std::erase_if(writers_, [this](const auto& writer) {
    const bool is_done = writer->exited && !writer->buffer.front();
    if (is_done) log_.retire(*writer);
    return is_done;
  });
  tensors_.forget(swept);
  log_.known_tensors = tensors_.size();
  spans_.close_idle(cutoff_ns);
  note_drops(cutoff_ns);
}

// In time order across threads, so that a backward node comes after its forward operator. An event that
// caused one before the cutoff was written before it too.
void Drain::read_until(std::int64_t cutoff_ns) {
  while (true) {
    ThreadWriter* earliest = nullptr;
    std::int64_t earliest_ns = cutoff_ns + 1;
    std::int64_t others_ns = cutoff_ns;
    for (const auto& writer : writers_) {
      const EventHeader* event = writer->buffer.front();
      if (event == nullptr) continue;
      if (event->time_ns < earliest_ns) {
        others_ns = std::min(others_ns, std::exchange(earliest_ns, event->time_ns));
        earliest = writer.get();
      } else {
        others_ns = std::min(others_ns, event->time_ns);
      }
    }
    if (earliest == nullptr) return;

    const EventHeader* event = nullptr;
    while ((event = earliest->buffer.front()) && event->time_ns <= others_ns) {
      handle(*event, earliest->thread);
      earliest->buffer.pop(*event);
      if (detail_.spans.size() >= kSpansInFrame ||
          detail_.tensors.size() + detail_.allocations.size() >= kOtherRowsInFrame) {
        send_detail();
      }
    }
  }
}

void Drain::handle(const EventHeader& event, ThreadId thread) {
  switch (event.type) {
    case EventType::SpanBegin:
      return spans_.begin(as<SpanBeginEvent>(event));
    case EventType::SpanEnd:
      return spans_.end(as<SpanEndEvent>(event));
    case EventType::Binding:
      return bind(as<BindingEvent>(event));
    case EventType::Allocation:
      return note_allocation(as<RawAllocationEvent>(event), thread);
    case EventType::OutOfMemory:
      return note_out_of_memory(as<OutOfMemoryEvent>(event), thread);
  }
}

void Drain::note_allocation(const RawAllocationEvent& event, ThreadId thread) {
  tensors_.follow(event);
  if (event.id == AllocationId::None) return;
  const bool inherited = event.kind == AllocationKind::LiveAtDetailStart ||
                         event.kind == AllocationKind::DeviceLiveAtDetailStart;
  detail_.allocations.push_back({event.header.time_ns, event.id, event.bytes,
                                 inherited ? SpanId::None : spans_.innermost_operator(thread), event.kind,
                                 event.device});
}

void Drain::note_out_of_memory(const OutOfMemoryEvent& event, ThreadId thread) {
  const Cause cause = spans_.cause_on(thread);
  log_.observations.push({.time_ns = event.header.time_ns,
                          .kind = ObservationKind::OutOfMemory,
                          .module = cause.module,
                          .source = cause.source,
                          .span = cause.op,
                          .count = event.bytes,
                          .total = event.free_bytes,
                          .value = static_cast<double>(event.device)});
}

void Drain::add_gpu_span(const Span& span, const Launch& launch) {
  detail_.spans.push_back(span);
  if (has_launch(span.kind)) detail_.launches.push_back(launch);
  if (detail_.spans.size() >= kSpansInFrame) send_detail();
}

void Drain::bind(const BindingEvent& event) {
  const TensorUse use = tensors_.identify(*first_tensor(event));
  if (last_bound_.size() >= kMostBindingsRemembered) last_bound_.clear();  // They are then sent again.
  if (std::exchange(last_bound_[{event.parameter, event.role, event.optimizer, event.name}], use) == use)
    return;
  bindings_.push_back({event.header.time_ns, event.parameter, event.role, event.optimizer, event.name,
                       use.spec, use.tensor, use.storage, use.offset, use.allocation, use.storage_bytes});
}

void Drain::note_drops(std::int64_t time_ns) {
  const Drop drop{std::exchange(last_read_ns_, time_ns), now_ns(), log_.dropped_spans.exchange(0),
                  log_.dropped_others.exchange(0)};
  if (drop.spans + drop.other_records > 0) drops_.push_back(drop);
}

void Drain::send_definitions() {
  const Definitions definitions = log_.definitions.take_new();
  if (definitions != Definitions{}) output_.definitions(definitions);
}

void Drain::send_detail() {
  if (detail_.spans.empty() && detail_.allocations.empty()) return;
  send_definitions();
  if (!output_.detail(detail_)) {
    Drop drop{now_ns(), 0, detail_.spans.size(), detail_.allocations.size()};
    const auto cover = [&](std::int64_t begin_ns, std::int64_t end_ns) {
      drop.begin_ns = std::min(drop.begin_ns, begin_ns);
      drop.end_ns = std::max(drop.end_ns, end_ns);
    };
    for (const Span& span : detail_.spans) cover(span.begin_ns, span.end_ns);
    for (const AllocationEvent& event : detail_.allocations) cover(event.time_ns, event.time_ns);
    drops_.push_back(drop);
  }
  log_.drained_spans += detail_.spans.size();
  detail_since_summary_ = true;
  detail_.spans.clear();
  detail_.tensors.clear();
  detail_.allocations.clear();
  detail_.launches.clear();
}

void Drain::flush(Summary summary) {
  read_events();
  if (summary.ended) {
    gpu_spans_.finish();
    spans_.close_all(summary.until_ns);
  }
  send_detail();

  summary.bindings = std::exchange(bindings_, {});
  summary.observations = log_.observations.take();
  if (spans_.stacks().is_full()) {
    log_.definitions.limits.reached("paths of module calls", CallStacks::kMostStacks,
                                    "on further ones, a module's backward time is not added to its callers'");
  }
  log_.definitions.limits.take(summary.observations);
  summary.collectives = log_.collectives.take(summary.until_ns, summary.ended);
  summary.device_memory = log_.gpu.allocations.take_levels();
  summary.drops = std::exchange(drops_, {});
  std::ranges::sort(summary.drops, {}, &Drop::begin_ns);
  summary.open_spans = spans_.long_open_spans(last_read_ns_);
  summary.interrupted = summary.ended && log_.interrupted;
  last_until_ns_ = summary.until_ns;
  if (!is_summary_due(summary)) return;
  last_summary_ns_ = last_read_ns_;
  send_definitions();
  output_.summary(std::move(summary));
}

bool Drain::is_summary_due(const Summary& summary) {
  std::vector<SpanId> open;
  open.reserve(summary.open_spans.spans.size());
  for (const Span& span : summary.open_spans.spans) open.push_back(span.id);
  const bool has_other_open_spans = std::exchange(announced_open_, open) != open;
  if (std::exchange(detail_since_summary_, false) || has_other_open_spans || has_records(summary)) {
    last_news_ns_ = last_read_ns_;
    return true;
  }
  const bool is_slow = last_read_ns_ - last_news_ns_ >= kSlowHeartbeatAfterNs;
  return last_read_ns_ - last_summary_ns_ >= (is_slow ? kSlowHeartbeatNs : kHeartbeatNs);
}

}  // namespace stepscope
