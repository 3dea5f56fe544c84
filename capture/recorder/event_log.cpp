#include "capture/recorder/event_log.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "capture/recorder/clock.h"

namespace stepscope {
namespace {

constexpr std::uint32_t kMostThreads = 1000;

std::string this_thread_name() {
  if (gettid() == getpid()) return "main";
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

std::string name_of_thread(std::int64_t system_id) {
  if (system_id == getpid()) return "main";
  std::string name;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(system_id) + "/comm"), name);
  return name.empty() ? "thread" : name;
}

}  // namespace

ThreadWriter::ThreadWriter(EventLog& log, ThreadId id, std::uint64_t earlier_spans)
    : thread(id),
      is_autograd_worker(this_thread_name().starts_with("pt_autograd_")),
      buffer(log.pool),
      scan(log.observations, log.settings.watch_nan),
      log_(log),
      last_span_id_((std::uint64_t{raw(thread)} << kSpanCountBits) + earlier_spans) {}

template <typename Event>
Event* ThreadWriter::prepare(const Event& event, std::span<const ss_tensor_view> tensors, Priority priority) {
  std::size_t size_bytes = sizeof(Event);
  for (const ss_tensor_view& view : tensors) size_bytes += RawTensor::size_for(view);
  std::byte* at = buffer.reserve(size_bytes, priority);
  if (at == nullptr) return nullptr;

  auto* written = new (at) Event(event);
  written->header = {0, std::uint32_t(size_bytes), std::uint32_t(tensors.size()), Event::kType};
  at += sizeof(Event);
  for (const ss_tensor_view& view : tensors) {
    RawTensor* tensor = RawTensor::write(at, view);
    tensor->storage = log_.storages.identify(view.storage);
    at += sizeof(RawTensor) + tensor->extent_bytes();
  }
  return written;
}

void ThreadWriter::commit(EventHeader& header, std::int64_t time_ns) {
  header.time_ns = time_ns;
  buffer.commit(header.size_bytes);
}

SpanId ThreadWriter::begin_span(SpanBeginEvent event, std::span<const ss_tensor_view> inputs) {
  event.id = SpanId(++last_span_id_);
  SpanBeginEvent* written = prepare(event, inputs, Priority::Normal);
  if (written == nullptr) {
    ++log_.dropped_spans;
    scan.note_unseen_operators();
    return SpanId::None;
  }
  scan.begin(*written, inputs);
  commit(written->header,
         last_begin_ns = now_ns());  // Last, and first in end_span(), to leave our work out of the span.
  return event.id;
}

void ThreadWriter::end_span(SpanId id, std::span<const ss_tensor_view> outputs,
                            std::optional<std::int64_t> scan_since_ns, std::uint8_t flags) {
  const std::int64_t time_ns = now_ns();
  const SpanEndEvent event{.id = id, .flags = flags};
  SpanEndEvent* written = prepare(event, outputs, Priority::Reserve);
  scan.end(id, written, outputs, scan_since_ns, time_ns);
  if (written == nullptr) {
    if (!outputs.empty()) ++log_.dropped_others;
    log_.lost_ends.push(id, time_ns, flags);
    return;
  }
  commit(written->header, time_ns);
}

void ThreadWriter::write_allocation(Allocation allocation, AllocationKind kind, std::uint16_t device) {
  const RawAllocationEvent event{.id = allocation.id,
                                 .address = allocation.address,
                                 .bytes = allocation.bytes,
                                 .kind = kind,
                                 .device = device};
  if (auto* written = prepare(event, {}, Priority::Normal)) {
    commit(written->header, now_ns());
  } else {
    ++log_.dropped_others;
  }
}

void ThreadWriter::write_out_of_memory(OutOfMemoryEvent event) {
  if (auto* written = prepare(event, {}, Priority::Reserve)) {
    commit(written->header, now_ns());
  } else {
    ++log_.dropped_others;
  }
}

void ThreadWriter::write_binding(BindingEvent event, const ss_tensor_view& tensor) {
  if (auto* written = prepare(event, {&tensor, 1}, Priority::Normal)) {
    commit(written->header, now_ns());
  } else {
    ++log_.dropped_others;
  }
}

EventLog::EventLog(const ss_torch& torch, ProcessInfo process, std::size_t buffer_limit_bytes,
                   RecordingSettings asked)
    : settings(std::move(asked)),
      begin_ns(process.begin_ns),
      pool(buffer_limit_bytes),
      definitions(torch, std::move(process)),
      storages(torch) {}

bool EventLog::has_room_for_thread() {
  if (last_thread_id_ < kMostThreads) return true;
  definitions.limits.reached("threads", kMostThreads, "later ones share rows");
  return false;
}

ThreadId EventLog::define_shared_thread() {
  const ThreadId id{++last_thread_id_};
  definitions.define(ThreadDefinition{id, 0, "later threads"});
  return id;
}

EventLog::SharedThread& EventLog::take_shared_thread() {
  const auto free = std::ranges::find(shared_threads_, 0, &SharedThread::system_id);
  SharedThread& shared = free != shared_threads_.end()
                             ? *free
                             : shared_threads_.emplace_back(SharedThread{define_shared_thread()});
  shared.system_id = gettid();
  return shared;
}

void EventLog::retire(const ThreadWriter& writer) {
  const std::lock_guard lock(mutex_);
  const auto shared = std::ranges::find(shared_threads_, writer.thread, &SharedThread::id);
  if (shared == shared_threads_.end()) return;
  const auto known = threads_.find(std::exchange(shared->system_id, 0));
  if (known != threads_.end() && known->second.id == writer.thread) threads_.erase(known);
  shared->spans = writer.span_count();
}

std::shared_ptr<ThreadWriter> EventLog::add_this_thread() {
  const std::lock_guard lock(mutex_);
  KnownThread& known = threads_[gettid()];
  if (!has_room_for_thread()) {
    const SharedThread& shared = take_shared_thread();
    known = {shared.id, true};
    return new_writers_.emplace_back(std::make_shared<ThreadWriter>(*this, shared.id, shared.spans));
  }
  if (known.id == ThreadId::None || known.has_writer) known.id = ThreadId{++last_thread_id_};
  known.has_writer = true;
  const ThreadId thread = known.id;
  definitions.define(ThreadDefinition{thread, gettid(), this_thread_name()});
  return new_writers_.emplace_back(std::make_shared<ThreadWriter>(*this, thread));
}

ThreadId EventLog::thread_with(std::int64_t system_id) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = threads_.find(system_id); known != threads_.end()) return known->second.id;
    if (!has_room_for_thread()) {
      if (other_threads_ == ThreadId::None) other_threads_ = define_shared_thread();
      return other_threads_;
    }
  }
  std::string name = name_of_thread(system_id);
  const std::lock_guard lock(mutex_);
  ThreadId& id = threads_[system_id].id;
  if (id != ThreadId::None) return id;
  id = ThreadId{++last_thread_id_};
  definitions.define(ThreadDefinition{id, system_id, std::move(name)});
  return id;
}

ThreadId EventLog::add_stream(ThreadDefinition stream) {
  const std::lock_guard lock(mutex_);
  const ThreadId id = stream.id = ThreadId{++last_thread_id_};
  definitions.define(std::move(stream));
  return id;
}

std::vector<std::shared_ptr<ThreadWriter>> EventLog::take_new_writers() {
  const std::lock_guard lock(mutex_);
  return std::exchange(new_writers_, {});
}

}  // namespace stepscope
