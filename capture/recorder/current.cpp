#include "capture/recorder/current.h"

#include <pthread.h>

#include <atomic>
#include <string>
#include <utility>

#include "capture/recorder/warning.h"
#include "model/format/error.h"

namespace stepscope {

std::atomic<std::uint64_t> current::recording{0};
constinit thread_local ThreadContext* current::context = nullptr;

namespace {

using current::context;
using current::recording;

// Never destroyed: tensors are freed, and threads end, after static destructors have run.
struct Shared {
  std::mutex mutex;
  std::shared_ptr<Recorder> recorder;
};

Shared* shared = new Shared;
std::uint64_t last_recording = 0;
pthread_key_t context_key;

thread_local bool exiting = false;

void on_thread_exit(void* /*unused*/) {
  exiting = true;
  ss_nursery_link.cut_for_this_thread();
  const std::unique_ptr<ThreadContext> ended(std::exchange(context, nullptr));
  if (ended && ended->writer) ended->writer->exited = true;
}

// The child has none of our threads, and any lock may have been held. It leaks all that it inherited.
void on_fork_in_child() {
  recording = 0;
  ss_nursery_link.cut();
  context = nullptr;
  shared = new Shared;
}

ThreadContext& join(std::shared_ptr<Recorder> recorder, std::uint64_t number) {
  if (context == nullptr) {
    context = new ThreadContext;
    pthread_setspecific(context_key, context);
  }
  context->writer = recorder->log.add_this_thread();  // First: the old writer needs the old recorder.
  context->recorder = std::move(recorder);
  context->recording = number;
  context->began_recording = false;
  return *context;
}

}  // namespace

void start_recording(const ss_options& options) {
  static std::once_flag handlers_installed;
  std::call_once(handlers_installed, [] {
    pthread_key_create(&context_key, on_thread_exit);
    pthread_atfork(nullptr, nullptr, on_fork_in_child);
  });

  const std::lock_guard lock(shared->mutex);
  if (shared->recorder) throw Error("this process is already being recorded; stop that capture first");
  const auto recorder = std::make_shared<Recorder>(options);
  recorder->start(*join(recorder, ++last_recording).writer);
  context->began_recording = true;
  ss_nursery_link.lead_this_thread_to(recorder->log.allocations.nursery);
  shared->recorder = recorder;
  recording = last_recording;
}

void stop_recording() {
  std::unique_lock lock(shared->mutex);
  const std::shared_ptr<Recorder> recorder = std::exchange(shared->recorder, nullptr);
  if (!recorder) return;
  ss_nursery_link.cut();
  if (context == nullptr || context->recorder != recorder) join(recorder, last_recording);
  lock.unlock();
  // Does nothing after a failure, which leaves the capture marked as incomplete.
  with_tracker([](StepTracker& tracker, ThreadWriter& writer) {
    tracker.stop(writer);
    recording = 0;
  });
  recorder->stop();
}

std::shared_ptr<Recorder> current_recorder() {
  if (current_recording() == 0) return nullptr;
  const std::lock_guard lock(shared->mutex);
  return shared->recorder;
}

ThreadContext* current::join_recording() {
  if (current_recording() == 0 || exiting) return nullptr;
  const std::lock_guard lock(shared->mutex);
  if (!shared->recorder) return nullptr;
  return context != nullptr && context->recorder == shared->recorder
             ? context
             : &join(shared->recorder, last_recording);
}

void abandon_recording(const char* cause) noexcept {
  recording = 0;
  try {
    warn_once(std::string("recording stopped, training goes on: ") + cause);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): no memory is left to say it with.
  }
}

}  // namespace stepscope
