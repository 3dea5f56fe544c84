// A whole trace between parsing and linking. Events come in no order, so all are held, in small records.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/sources/trace/block_queue.h"
#include "model/sources/trace/collectives.h"
#include "model/sources/trace/names.h"
#include "model/sources/trace/repairs.h"
#include "model/sources/trace/shapes.h"
#include "model/store/time_range.h"

namespace stepscope::trace {

struct RawSpan {
  static constexpr std::int64_t kNoLink = -1;

  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t link = kNoLink;  // An operator's sequence number, or a launch's correlation.
  StringId name{};
  // An operator's or Python call's source, a launch's arguments, a module's path, or else the category.
  StringId text{};
  // An operator's ShapeId, a module's model, or the place of a device's work in Collected::transfers, from 1.
  std::uint32_t extra = 0;
  std::int16_t forward_thread = -1;  // Not a thread's ID. It is 0 in forward operators.
  SpanKind kind{};
};
using RawSpans = BlockQueue<RawSpan>;

// What only some of a device's work has.
struct Transfer {
  std::uint64_t bytes = 0;
  std::uint64_t graph_node = 0;
  std::uint32_t graph = 0;
};

// One end of an arrow from a forward operator to its backward node.
struct FlowEnd {
  std::uint64_t id = 0;
  std::int64_t time_ns = 0;
  std::uint32_t row = 0;
  bool is_start = false;
};

struct MemoryEvent {
  static constexpr std::int64_t kUnknown = -1;
  static constexpr std::int16_t kCpu = -1;

  std::int64_t time_ns = 0;
  std::int64_t bytes = 0;  // Negative for a free.
  std::int64_t address = kUnknown;
  std::int64_t total_allocated = kUnknown;
  std::int64_t total_reserved = kUnknown;
  std::uint32_t row = 0;
  std::int16_t device = kCpu;
  bool is_refused = false;  // Out of memory.
};

// One pid and tid. A GPU's pid is a small number, so a row can be both a thread and a stream.
struct Row {
  std::string process;
  std::string thread;
  std::string process_name;
  std::string thread_name;
  std::optional<std::int64_t> device;
  std::optional<std::int64_t> stream;
  // Each by begin, and the longer first.
  RawSpans operators;
  RawSpans modules;
  RawSpans python;
  RawSpans runtime;
  RawSpans other;
  RawSpans device_work;
  RawSpans device_notes;
  // Given once all rows are known.
  ThreadId thread_id{};
  ThreadId stream_id{};

  RawSpans& list_for(SpanKind kind);
  bool has_host_spans() const {
    return !(operators.empty() && modules.empty() && python.empty() && runtime.empty() && other.empty());
  }
  bool has_device_spans() const { return !device_work.empty() || !device_notes.empty(); }
};

struct Collected {
  Names names;
  Shapes shapes;
  std::deque<Row> rows;
  BlockQueue<Transfer> transfers;
  std::vector<FlowEnd> flows;
  BlockQueue<MemoryEvent> memory;  // In time order.
  Collectives collectives;
  std::vector<CategoryCount> categories;
  std::optional<TimeRange> time;
  std::uint64_t fingerprint = 0;  // Of the spans, whatever their order.
  Faults faults;
};

inline RawSpans& Row::list_for(SpanKind kind) {
  switch (track_of(kind)) {
    case Track::Modules:
      return modules;
    case Track::Operators:
      return operators;
    case Track::Runtime:
      return runtime;
    case Track::Device:
      return device_work;
    case Track::DeviceNotes:
      return device_notes;
    case Track::Python:
      return python;
    case Track::Other:
      break;
  }
  return other;
}

}  // namespace stepscope::trace
