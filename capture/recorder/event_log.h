// Everything that the training threads of one recording write to and the drain thread reads from.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/recorder/allocation_table.h"
#include "capture/recorder/collective_log.h"
#include "capture/recorder/definition_table.h"
#include "capture/recorder/event_buffer.h"
#include "capture/recorder/gpu_activity.h"
#include "capture/recorder/lost_ends.h"
#include "capture/recorder/name_cache.h"
#include "capture/recorder/observation_queue.h"
#include "capture/recorder/operator_scan.h"
#include "capture/recorder/settings.h"
#include "capture/recorder/storage_table.h"

namespace stepscope {

class EventLog;

// A running autograd.Function; see ss_function_begin().
struct FunctionCall {
  StringId name{};
  ss_span span{};
};

// One thread's way into the log. No call waits: an event that does not fit is dropped and counted.
class ThreadWriter : public std::enable_shared_from_this<ThreadWriter> {
 public:
  ThreadWriter(EventLog& log, ThreadId id, std::uint64_t earlier_spans = 0);

  std::uint64_t span_count() const { return last_span_id_ & ((std::uint64_t{1} << kSpanCountBits) - 1); }

  // Fills in the header and the ID. None if the span was dropped.
  SpanId begin_span(SpanBeginEvent event, std::span<const ss_tensor_view> inputs);
  // With `scan_since_ns`, the span's begin, looks for NaN and Inf in the outputs.
  void end_span(SpanId id, std::span<const ss_tensor_view> outputs, std::optional<std::int64_t> scan_since_ns,
                std::uint8_t flags);
  void write_allocation(Allocation allocation, AllocationKind kind, std::uint16_t device = 0);
  void write_out_of_memory(OutOfMemoryEvent event);
  void write_binding(BindingEvent event, const ss_tensor_view& tensor);

  const ThreadId thread;
  const bool is_autograd_worker;  // It runs the nodes of a device, for whichever thread called backward().
  EventBuffer buffer;
  NameCache names;
  OperatorScan scan;
  std::int64_t last_begin_ns = 0;
  int operator_depth = 0;
  std::vector<FunctionCall> functions;
  std::atomic<bool> exited{false};

 private:
  template <typename Event>
  Event* prepare(const Event& event, std::span<const ss_tensor_view> tensors, Priority priority);
  void commit(EventHeader& header, std::int64_t time_ns);

  EventLog& log_;
  std::uint64_t last_span_id_;
};

class EventLog {
 public:
  EventLog(const ss_torch& torch, ProcessInfo process, std::size_t buffer_limit_bytes,
           RecordingSettings asked = {});

  std::shared_ptr<ThreadWriter> add_this_thread();
  std::vector<std::shared_ptr<ThreadWriter>> take_new_writers();
  void retire(const ThreadWriter& writer);       // Its thread has ended, and all that it wrote has been read.
  ThreadId thread_with(std::int64_t system_id);  // Which may never run an operator, as NCCL's do not.
  ThreadId add_stream(ThreadDefinition stream);

  const RecordingSettings settings;
  const std::int64_t begin_ns;
  BlockPool pool;
  DefinitionTable definitions;
  StorageTable storages;
  AllocationTable allocations;
  std::atomic<bool> detailed{false};
  std::atomic<bool> paused{false};
  std::atomic<std::uint64_t> dropped_spans{0};
  std::atomic<std::uint64_t> dropped_others{0};
  std::atomic<std::uint64_t> drained_spans{0};
  std::atomic<std::size_t> known_tensors{0};
  std::atomic<bool> interrupted{false};
  LostEnds lost_ends;
  ObservationQueue observations{dropped_others};
  CollectiveLog collectives{definitions, dropped_others};
  GpuActivity gpu{*this};

 private:
  struct KnownThread {
    ThreadId id{};
    bool has_writer = false;
  };

  // Past a limit, a new thread takes over the ID of one that has ended.
  struct SharedThread {
    ThreadId id{};
    std::uint64_t spans = 0;
    std::int64_t system_id = 0;  // 0 while it is free.
  };

  bool has_room_for_thread();
  ThreadId define_shared_thread();
  SharedThread& take_shared_thread();

  std::mutex mutex_;
  std::vector<SharedThread> shared_threads_;
  ThreadId other_threads_{};                               // For those past the limit that never write.
  std::unordered_map<std::int64_t, KnownThread> threads_;  // The last to have each system ID.
  std::vector<std::shared_ptr<ThreadWriter>> new_writers_;
  std::uint32_t last_thread_id_ = 0;
};

}  // namespace stepscope
