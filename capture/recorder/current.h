// The one recording of this process, as each thread reaches it.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <type_traits>

#include "capture/recorder/recorder.h"

namespace stepscope {

struct ThreadContext {
  std::uint64_t recording = UINT64_MAX;  // Until it has joined one.
  std::shared_ptr<Recorder> recorder;
  std::shared_ptr<ThreadWriter> writer;
  bool began_recording = false;  // So it owns the nursery.
};

void start_recording(const ss_options& options);  // Throws Error.
void stop_recording();

// Only for the next functions, which are inline because every operator calls them several times.
namespace current {
extern std::atomic<std::uint64_t> recording;
// A plain value, because the destructors of other thread-locals still free tensors.
extern constinit thread_local ThreadContext* context;
ThreadContext* join_recording();
}  // namespace current

inline std::uint64_t current_recording() { return current::recording.load(std::memory_order_acquire); }

// Null while nothing records, in a forked child, and on a thread that is exiting.
inline ThreadContext* thread_context() {
  ThreadContext* context = current::context;
  if (context != nullptr && context->recording == current_recording()) [[likely]]
    return context;
  return current::join_recording();
}

std::shared_ptr<Recorder> current_recorder();  // For a thread that is exiting. Takes a lock.

// Says why, once, and records nothing further. Training goes on.
void abandon_recording(const char* cause) noexcept;

// Returns a zeroed result if `function` throws.
template <typename Function>
auto without_exceptions(Function function) noexcept {
  using Result = decltype(function());
  try {
    return function();
  } catch (const std::exception& error) {
    abandon_recording(error.what());
  }
  return Result();
}

// Calls `function(context)` if this thread is recording.
template <typename Function>
auto while_recording(Function function) noexcept {
  using Result = std::invoke_result_t<Function, ThreadContext&>;
  return without_exceptions([&] {
    ThreadContext* context = thread_context();
    return context ? function(*context) : Result();
  });
}

// Calls `function(tracker, writer)` under the tracker's lock, and counts the time as the recorder's own.
template <typename Function>
auto with_tracker(Function function) noexcept {
  return while_recording([&](ThreadContext& context) {
    const std::lock_guard lock(context.recorder->tracker_mutex);
    const OwnTime::Scope timed(context.recorder->tracker.journal.own_time, !context.recorder->log.paused);
    return function(context.recorder->tracker, *context.writer);
  });
}

}  // namespace stepscope
