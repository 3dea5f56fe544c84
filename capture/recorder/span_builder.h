// Pairs beginnings with ends and works out each span's depth, self time, module and forward operator, so
// that a finished span stands alone. Takes the events of all threads in time order. Drain thread only.
#pragma once

#include <unordered_map>
#include <vector>

#include "capture/recorder/events.h"
#include "capture/recorder/forward_links.h"
#include "capture/recorder/launch_causes.h"
#include "capture/recorder/tensor_table.h"

namespace stepscope {

class SpanBuilder {
 public:
  SpanBuilder(TensorTable& tensors, Detail& output) : tensors_(tensors), output_(output) {}

  void begin(const SpanBeginEvent& event);
  void end(const SpanEndEvent& event);
  SpanId innermost_operator(ThreadId thread);
  Cause cause_on(ThreadId thread);

  // From now on, tells `causes` what each thread is doing.
  void report_to(LaunchCauses& causes);

  // A module's backward span has no end event, so one that has been quiet is closed here.
  void close_idle(std::int64_t time_ns);
  void close_all(std::int64_t time_ns);

  // As in Summary::open_spans. Every event up to `time_ns` has been given.
  Detail long_open_spans(std::int64_t time_ns) const;
  const CallStacks& stacks() const { return stacks_; }

 private:
  struct OpenSpan {
    Span span;
    CallStackId stack{};
    std::size_t first_input = 0;   // In OpenTrack::inputs.
    std::size_t module_count = 0;  // Module spans open as it began, which must stay open while it is.
  };

  // Ranges can end out of order, so this is a stack only for the most part.
  struct OpenTrack {
    std::vector<OpenSpan> spans;
    std::vector<TensorUse> inputs;
    std::int64_t last_event_ns = 0;

    void advance_to(std::int64_t time_ns);
    OpenSpan& push(Span span);
  };

  struct Thread {
    OpenTrack modules;
    OpenTrack operators;
    std::int64_t last_backward_end_ns = 0;
    std::uint64_t made_span_count = 0;
  };

  void begin_module(Thread& thread, const SpanBeginEvent& event);
  void begin_operator(Thread& thread, const SpanBeginEvent& event);
  void enter_backward_modules(Thread& thread, const SpanBeginEvent& event, CallStackId stack);
  void close_backward_modules(Thread& thread, std::size_t keep_count);
  static std::size_t pinned_module_count(const Thread& thread);
  void close(OpenTrack& track, std::size_t index, std::int64_t time_ns, std::uint8_t flags);
  Thread& thread_state(ThreadId id);
  void report_change(ThreadId id, std::int64_t time_ns);

  TensorTable& tensors_;
  Detail& output_;
  LaunchCauses* causes_ = nullptr;
  std::vector<Thread> threads_;
  CallStacks stacks_;
  ForwardLinks links_;
  std::unordered_map<ModuleId, CallStackId> last_stack_of_module_;
  std::vector<CallStackId> wanted_stacks_;
};

}  // namespace stepscope
