// Turns what the training threads wrote into records and hands them on. One thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "capture/recorder/event_log.h"
#include "capture/recorder/gpu_span_builder.h"
#include "capture/recorder/span_builder.h"
#include "capture/recorder/tensor_table.h"

namespace stepscope {

struct DrainOutput {
  std::function<void(const Definitions&)> definitions;
  std::function<void(Summary)> summary;
  std::function<bool(const Detail&)> detail;  // False if it was dropped.
};

class Drain {
 public:
  Drain(EventLog& log, DrainOutput output);

  // Reads every event written so far. Sends detail only when a frame's worth has gathered.
  void read_events();
  // Reads, then sends all that has gathered. `summary` is what the step tracker had just before this call.
  void flush(Summary summary);
  // While the step tracker is busy: sends all but its records, and vouches for no later time.
  void flush_spans() { flush({.until_ns = last_until_ns_}); }

 private:
  void read_until(std::int64_t cutoff_ns);
  void handle(const EventHeader& event, ThreadId thread);
  void note_allocation(const RawAllocationEvent& event, ThreadId thread);
  void note_out_of_memory(const OutOfMemoryEvent& event, ThreadId thread);
  void add_gpu_span(const Span& span, const Launch& launch);
  void bind(const BindingEvent& event);
  void note_drops(std::int64_t time_ns);
  bool is_summary_due(const Summary& summary);
  void send_definitions();
  void send_detail();

  EventLog& log_;
  DrainOutput output_;
  std::vector<std::shared_ptr<ThreadWriter>> writers_;
  TensorTable tensors_;
  Detail detail_;
  SpanBuilder spans_;
  LaunchCauses causes_;
  GpuSpanBuilder gpu_spans_;
  std::map<BindingKey, TensorUse> last_bound_;
  std::vector<Binding> bindings_;
  std::vector<Drop> drops_;
  std::int64_t last_read_ns_;
  std::int64_t last_until_ns_;
  std::int64_t last_summary_ns_ = 0;
  std::int64_t last_news_ns_ = 0;
  std::vector<SpanId> announced_open_;
  bool detail_since_summary_ = false;
};

}  // namespace stepscope
