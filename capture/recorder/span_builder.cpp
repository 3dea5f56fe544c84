#include "capture/recorder/span_builder.h"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

// The engine takes microseconds from one node to the next; after this long, the backward pass is over.
constexpr std::int64_t kBackwardIdleNs = 20'000'000;
// An open span is sent again and again, and a foreach operator takes every parameter of a model.
constexpr std::uint32_t kMostOpenInputs = 64;

// Spans made here count down from the top of the thread's range, and its own count up from the bottom.
SpanId made_span_id(ThreadId thread, std::uint64_t count) {
  return SpanId(((std::uint64_t{raw(thread)} + 1) << kSpanCountBits) - count);
}

bool is_backward(SpanKind kind) {
  return kind == SpanKind::BackwardWrapper || kind == SpanKind::BackwardNode;
}

Cause cause_of(const Span& op) { return {op.ref(), op.module, op.source}; }

}  // namespace

void SpanBuilder::OpenTrack::advance_to(std::int64_t time_ns) {
  if (time_ns <= last_event_ns) return;
  if (!spans.empty()) spans.back().span.self_ns += time_ns - last_event_ns;
  last_event_ns = time_ns;
}

SpanBuilder::OpenSpan& SpanBuilder::OpenTrack::push(Span span) {
  advance_to(span.begin_ns);
  span.begin_ns = last_event_ns;
  span.thread = thread_of(span.id);
  span.depth = spans.empty() ? 0 : spans.back().span.depth + 1;
  return spans.emplace_back(OpenSpan{.span = span, .first_input = inputs.size()});
}

SpanBuilder::Thread& SpanBuilder::thread_state(ThreadId id) {
  if (raw(id) >= threads_.size()) threads_.resize(raw(id) + 1);
  return threads_[raw(id)];
}

void SpanBuilder::begin(const SpanBeginEvent& event) {
  Thread& thread = thread_state(thread_of(event.id));
  if (event.kind != SpanKind::BackwardWrapper) close_backward_modules(thread, pinned_module_count(thread));
  if (event.kind == SpanKind::ModuleForward) {
    begin_module(thread, event);
  } else {
    begin_operator(thread, event);
    if (causes_) causes_->note_operator(cause_of(thread.operators.spans.back().span));
  }
  report_change(thread_of(event.id), event.header.time_ns);
}

void SpanBuilder::begin_module(Thread& thread, const SpanBeginEvent& event) {
  const auto& open = thread.modules.spans;
  const CallStackId stack = stacks_.push(open.empty() ? CallStackId::None : open.back().stack, event.module);
  last_stack_of_module_[event.module] = stack;
  const Span span{
      .id = event.id, .begin_ns = event.header.time_ns, .kind = event.kind, .module = event.module};
  thread.modules.push(span).stack = stack;
}

void SpanBuilder::begin_operator(Thread& thread, const SpanBeginEvent& event) {
  Span span{.id = event.id,
            .begin_ns = event.header.time_ns,
            .kind = event.kind,
            .name = event.name,
            .schema = event.schema,
            .source = event.source,
            .parameter = event.parameter,
            .input_count = event.header.tensor_count,
            .true_arguments = event.true_arguments};
  CallStackId stack = CallStackId::None;
  if (is_backward(event.kind)) {
    if (const ForwardLink* link = links_.find(event.forward_thread, event.sequence)) {
      span.forward = link->span;
      span.source = link->source;
      stack = link->stack;
    } else if (event.module != ModuleId::None) {
      const auto called = last_stack_of_module_.find(event.module);
      stack = called != last_stack_of_module_.end() ? called->second : stacks_.push(stack, event.module);
    }
    if (event.kind == SpanKind::BackwardWrapper) enter_backward_modules(thread, event, stack);
  } else {
    if (!thread.modules.spans.empty()) stack = thread.modules.spans.back().stack;
    const auto& open = thread.operators.spans;
    if (span.source == StringId::None && !open.empty()) span.source = open.back().span.source;
  }
  span.module = stacks_.top(stack);

  OpenSpan& opened = thread.operators.push(span);
  opened.module_count = thread.modules.spans.size();
  if (event.kind == SpanKind::Operator && event.sequence >= 0) {
    links_.remember(event.forward_thread, event.sequence, {opened.span.ref(), stack, span.source});
  }
  const RawTensor* tensor = first_tensor(event);
  for (std::uint32_t i = 0; i < span.input_count; ++i, tensor = tensor->next()) {
    thread.operators.inputs.push_back(tensors_.identify(*tensor));
  }
}

// Module spans that are real calls, or that a running backward node lies in, as in a reentrant backward.
std::size_t SpanBuilder::pinned_module_count(const Thread& thread) {
  const auto& modules = thread.modules.spans;
  const std::size_t in_use = thread.operators.spans.empty() ? 0 : thread.operators.spans.back().module_count;
  std::size_t count = modules.size();
  while (count > in_use && modules[count - 1].span.kind == SpanKind::ModuleBackward) --count;
  return count;
}

// Makes the module track show the calls in which the node's forward operator ran.
void SpanBuilder::enter_backward_modules(Thread& thread, const SpanBeginEvent& event, CallStackId stack) {
  auto& open = thread.modules.spans;
  const std::size_t pinned = pinned_module_count(thread);
  const auto already_counted = [&](ModuleId module) {
    return std::any_of(open.begin(), open.begin() + pinned, [&](const OpenSpan& each) {
      return each.span.kind == SpanKind::ModuleBackward && each.span.module == module;
    });
  };
  wanted_stacks_.clear();
  for (; stack != CallStackId::None; stack = stacks_.pop(stack)) {
    if (!already_counted(stacks_.top(stack))) wanted_stacks_.push_back(stack);
  }

  std::size_t kept = pinned;
  if (event.header.time_ns - thread.last_backward_end_ns < kBackwardIdleNs) {
    for (; kept < open.size() && !wanted_stacks_.empty() && open[kept].stack == wanted_stacks_.back();
         ++kept) {
      wanted_stacks_.pop_back();
    }
  }
  close_backward_modules(thread, kept);
  for (; !wanted_stacks_.empty(); wanted_stacks_.pop_back()) {
    const Span span{.id = made_span_id(thread_of(event.id), ++thread.made_span_count),
                    .begin_ns = event.header.time_ns,
                    .kind = SpanKind::ModuleBackward,
                    .module = stacks_.top(wanted_stacks_.back())};
    thread.modules.push(span).stack = wanted_stacks_.back();
  }
}

void SpanBuilder::close_backward_modules(Thread& thread, std::size_t keep_count) {
  while (thread.modules.spans.size() > keep_count) {
    close(thread.modules, thread.modules.spans.size() - 1, thread.last_backward_end_ns, 0);
  }
}

void SpanBuilder::end(const SpanEndEvent& event) {
  Thread& thread = thread_state(thread_of(event.id));
  for (OpenTrack* track : {&thread.operators, &thread.modules}) {
    std::size_t index = track->spans.size();
    while (index > 0 && track->spans[index - 1].span.id != event.id) --index;
    if (index == 0) continue;

    Span& span = track->spans[index - 1].span;
    if (span.kind == SpanKind::BackwardWrapper || track == &thread.modules) {
      close_backward_modules(thread, pinned_module_count(thread));  // Those of a backward pass inside it.
    }
    if (span.kind == SpanKind::BackwardWrapper) thread.last_backward_end_ns = event.header.time_ns;
    span.output_count = event.header.tensor_count;
    close(*track, index - 1, event.header.time_ns, event.flags);
    track->last_event_ns += event.scan_ns;
    const RawTensor* tensor = first_tensor(event);
    for (std::uint32_t i = 0; i < event.header.tensor_count; ++i, tensor = tensor->next()) {
      output_.tensors.push_back(tensors_.identify(*tensor));
    }
    return report_change(thread_of(event.id), event.header.time_ns);
  }
}

void SpanBuilder::close(OpenTrack& track, std::size_t index, std::int64_t time_ns, std::uint8_t flags) {
  track.advance_to(time_ns);
  const OpenSpan& open = track.spans[index];
  Span& span = output_.spans.emplace_back(open.span);
  span.end_ns = track.last_event_ns;
  span.flags = flags;

  const auto first_input = track.inputs.begin() + open.first_input;
  output_.tensors.insert(output_.tensors.end(), first_input, first_input + span.input_count);
  track.inputs.erase(first_input, first_input + span.input_count);
  track.spans.erase(track.spans.begin() + index);
  for (; index < track.spans.size(); ++index) track.spans[index].first_input -= span.input_count;
}

SpanId SpanBuilder::innermost_operator(ThreadId thread) {
  const auto& open = thread_state(thread).operators.spans;
  return open.empty() ? SpanId::None : open.back().span.id;
}

// A module may launch a kernel or replay a graph itself, with no operator of its own around the call.
Cause SpanBuilder::cause_on(ThreadId thread) {
  const auto& operators = thread_state(thread).operators.spans;
  const auto& modules = thread_state(thread).modules.spans;
  Cause cause = operators.empty() ? Cause{} : cause_of(operators.back().span);
  const std::size_t outer_modules = operators.empty() ? 0 : operators.back().module_count;
  if (modules.size() > outer_modules && modules.back().span.kind == SpanKind::ModuleForward) {
    cause.module = modules.back().span.module;
  }
  return cause;
}

void SpanBuilder::report_to(LaunchCauses& causes) {
  if (std::exchange(causes_, &causes) != nullptr) return;
  for (std::uint32_t id = 0; id < threads_.size(); ++id) {
    const Thread& thread = threads_[id];
    for (const OpenSpan& open : thread.operators.spans) causes.note_operator(cause_of(open.span));
    report_change(ThreadId{id}, std::max(thread.operators.last_event_ns, thread.modules.last_event_ns));
  }
}

void SpanBuilder::report_change(ThreadId id, std::int64_t time_ns) {
  if (causes_ == nullptr) return;
  const auto& open = thread_state(id).operators.spans;
  const auto tagged = std::find_if(open.rbegin(), open.rend(),
                                   [](const OpenSpan& each) { return each.span.kind != SpanKind::Range; });
  causes_->note_change(id, time_ns, cause_on(id), tagged != open.rend() ? tagged->span.id : SpanId::None);
}

void SpanBuilder::close_idle(std::int64_t time_ns) {
  for (Thread& thread : threads_) {
    if (time_ns - thread.last_backward_end_ns >= kBackwardIdleNs) {
      close_backward_modules(thread, pinned_module_count(thread));
    }
  }
}

Detail SpanBuilder::long_open_spans(std::int64_t time_ns) const {
  Detail open;
  for (const Thread& thread : threads_) {
    for (const OpenTrack* track : {&thread.modules, &thread.operators}) {
      for (const OpenSpan& each : track->spans) {
        if (time_ns - each.span.begin_ns < kLongOpenNs || open.spans.size() == kMostOpenSpans) break;
        Span& span = open.spans.emplace_back(each.span);
        span.end_ns = time_ns;
        span.flags = SpanFlags::kUnfinished;
        if (&each == &track->spans.back())
          span.self_ns += std::max<std::int64_t>(0, time_ns - track->last_event_ns);
        span.input_count = std::min(span.input_count, kMostOpenInputs);
        const auto first_input = track->inputs.begin() + each.first_input;
        open.tensors.insert(open.tensors.end(), first_input, first_input + span.input_count);
      }
    }
  }
  return open;
}

void SpanBuilder::close_all(std::int64_t time_ns) {
  for (Thread& thread : threads_) {
    close_backward_modules(thread, pinned_module_count(thread));
    for (OpenTrack* track : {&thread.operators, &thread.modules}) {
      while (!track->spans.empty()) close(*track, track->spans.size() - 1, time_ns, SpanFlags::kUnfinished);
    }
  }
}

}  // namespace stepscope
