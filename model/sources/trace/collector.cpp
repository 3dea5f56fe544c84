#include "model/sources/trace/collector.h"

#include <algorithm>

#include "model/sources/trace/json_cursor.h"

namespace stepscope::trace {
namespace {

std::uint64_t hash_of_row(std::string_view process, std::string_view thread) {
  return hash_of(thread, hash_of(process));
}

constexpr auto kComesBefore = [](const RawSpan& left, const RawSpan& right) {
  return left.begin_ns != right.begin_ns ? left.begin_ns < right.begin_ns : left.end_ns > right.end_ns;
};

// Profilers write long runs that are in order but for a span here and there, which costs a full sort dearly.
void sort_spans(RawSpans& spans) {
  constexpr int kFurthestMove = 16;
  std::vector<std::ptrdiff_t> run_begins{0};
  auto run_begin = spans.begin();
  for (auto at = spans.begin(); at != spans.end(); ++at) {
    auto place = at;
    int moved = 0;
    for (; place != run_begin && moved <= kFurthestMove && kComesBefore(*at, *std::prev(place)); ++moved)
      --place;
    if (moved > kFurthestMove) {
      run_begin = at;
      run_begins.push_back(at - spans.begin());
    } else if (moved > 0) {
      std::rotate(place, at, std::next(at));
    }
  }
  const auto begin_of = [&](std::size_t run) {
    return run < run_begins.size() ? spans.begin() + run_begins[run] : spans.end();
  };
  for (std::size_t width = 1; width < run_begins.size(); width *= 2) {
    for (std::size_t run = 0; run + width < run_begins.size(); run += 2 * width)
      std::inplace_merge(begin_of(run), begin_of(run + width), begin_of(run + (2 * width)), kComesBefore);
  }
}

}  // namespace

void Collector::add(const Event& event) {
  switch (event.phase.front()) {
    case 'X':
      return add_complete(event);
    case 'B':
    case 'E':
      return add_edge(event);
    case 's':
    case 'f':
      return add_flow(event);
    case 'i':
    case 'I':
      return add_memory(event);
    case 'M':
      return add_name(event);
    default:
      return;
  }
}

std::uint32_t Collector::row_of(const Event& event) {
  return row_ids_.find_or_make(hash_of_row(event.process, event.thread), [&] {
    trace_.rows.push_back({std::string(event.process), std::string(event.thread)});
    return static_cast<std::uint32_t>(trace_.rows.size() - 1);
  });
}

std::uint32_t Collector::category_of(std::string_view name) {
  return category_ids_.find_or_make(hash_of(name), [&] {
    categories_.push_back({{std::string(name)}, kind_of_category(name)});
    return static_cast<std::uint32_t>(categories_.size() - 1);
  });
}

std::optional<std::int64_t> Collector::time_of(const Event& event) {
  const auto time_ns = microseconds_to_ns(event.time_us);
  if (time_ns && *time_ns > kAllTime.begin_ns) return time_ns;
  trace_.faults.count(Fault::InvalidTimestamp);
  return std::nullopt;
}

Collector::Pending Collector::begin_span(const Event& event, std::int64_t begin_ns) {
  Pending pending{{begin_ns, begin_ns}, row_of(event), category_of(event.category)};
  RawSpan& span = pending.span;
  span.name = trace_.names.intern(event.name);
  span.kind = categories_[pending.category].kind;
  if (span.kind == SpanKind::Other && event.process == kLegacyOperatorProcess) span.kind = SpanKind::Operator;
  arguments_.read(event, trace_.rows[pending.row], span);
  return pending;
}

void Collector::add_complete(const Event& event) {
  const auto begin_ns = time_of(event);
  if (!begin_ns) return;
  Pending pending = begin_span(event, *begin_ns);
  if (!event.duration_us.empty()) {
    const std::int64_t duration_ns = microseconds_to_ns(event.duration_us).value_or(-1);
    if (duration_ns >= 0 && duration_ns < kAllTime.end_ns - *begin_ns) {
      pending.span.end_ns += duration_ns;
    } else {
      trace_.faults.count(Fault::InvalidDuration);
    }
  }
  trace_.collectives.add(event, {pending.span.begin_ns, pending.span.end_ns}, pending.row);
  keep_unless_at_zero(pending);
}

void Collector::add_edge(const Event& event) {
  const auto time_ns = time_of(event);
  if (!time_ns) return;
  const Pending edge = event.phase.front() == 'B' ? begin_span(event, *time_ns)
                                                  : Pending{{*time_ns}, row_of(event), kEndOfSpan};
  edges_[edge.row].push_back(edge);
}

// The arrows from launches to kernels repeat their correlation, and are often half there.
void Collector::add_flow(const Event& event) {
  if (event.category != "fwdbwd" && event.category != "forward_backward") return;
  const auto time_ns = time_of(event);
  if (!time_ns) return;
  const auto number = to_integer(event.id);
  trace_.flows.push_back(
      {number ? *number : hash_of(event.id), *time_ns, row_of(event), event.phase.front() == 's'});
}

void Collector::add_memory(const Event& event) {
  const bool is_refused = event.name == "[OutOfMemory]";
  if (!is_refused && event.name != "[memory]") return;
  const auto time_ns = time_of(event);
  if (!time_ns) return;
  MemoryEvent memory{.time_ns = *time_ns, .row = row_of(event), .is_refused = is_refused};
  std::int64_t device_type = 0;
  std::int64_t device = 0;
  for (const auto& [key, json] : event.arguments) {
    if (key == "Bytes") {
      memory.bytes = integer_in(json).value_or(0);
    } else if (key == "Addr") {
      // Only told apart, and some devices' are beyond 63 bits.
      memory.address = static_cast<std::int64_t>(hash_of(json) >> 1U);
    } else if (key == "Total Allocated") {
      memory.total_allocated = integer_in(json).value_or(MemoryEvent::kUnknown);
    } else if (key == "Total Reserved") {
      memory.total_reserved = integer_in(json).value_or(MemoryEvent::kUnknown);
    } else if (key == "Device Type") {
      device_type = integer_in(json).value_or(0);
    } else if (key == "Device Id") {
      device = integer_in(json).value_or(0);
    }
  }
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 50;
  if (memory.bytes == 0 || std::abs(memory.bytes) > kMostBytes) return;
  if (device_type != 0 && device >= 0 && device <= INT16_MAX)
    memory.device = static_cast<std::int16_t>(device);
  if (memory.time_ns <= 0) return memory_at_zero_.push_back(memory);
  note_time({memory.time_ns, memory.time_ns});
  trace_.memory.push_back(memory);
}

void Collector::add_name(const Event& event) {
  const bool names_thread = event.name == "thread_name";
  if (!names_thread && event.name != "process_name") return;
  const std::string_view json = event.argument("name");
  if (!json.starts_with('"')) return;
  std::string& name = names_thread ? thread_names_[hash_of_row(event.process, event.thread)]
                                   : process_names_[std::string(event.process)];
  if (json.find('\\') == std::string_view::npos) {
    name = json.substr(1, json.size() - 2);
  } else {
    name = JsonCursor(json).value();
  }
  while (name.ends_with(' ')) name.pop_back();
}

void Collector::keep_unless_at_zero(const Pending& pending) {
  if (pending.span.begin_ns > 0) return keep(pending);
  spans_at_zero_.push_back(pending);
}

void Collector::keep(const Pending& pending) {
  const RawSpan& span = pending.span;
  ++categories_[pending.category].count.spans;
  note_time({span.begin_ns, span.end_ns});
  trace_.fingerprint +=
      static_cast<std::uint64_t>(span.begin_ns) * static_cast<std::uint64_t>(span.end_ns | 1);
  trace_.rows[pending.row].list_for(span.kind).push_back(span);
}

void Collector::pair_edges(BlockQueue<Pending>& edges) {
  const auto time_of_edge = [](const Pending& edge) { return edge.span.begin_ns; };
  if (!std::ranges::is_sorted(edges, {}, time_of_edge)) std::ranges::stable_sort(edges, {}, time_of_edge);
  std::vector<Pending> open;
  for (; !edges.empty(); edges.pop_front()) {
    const Pending& edge = edges.front();
    if (edge.category != kEndOfSpan) {
      open.push_back(edge);
    } else if (open.empty()) {
      trace_.faults.count(Fault::UnmatchedBeginEnd);
    } else {
      open.back().span.end_ns = edge.span.begin_ns;
      keep_unless_at_zero(open.back());
      open.pop_back();
    }
  }
  trace_.faults.count(Fault::UnmatchedBeginEnd, open.size());
}

// A profiler writes 0, or 0 less its base, for a time that it failed to get. But some traces do begin there.
bool Collector::is_zero_far_off() const {
  constexpr std::int64_t kSecondNs = 1'000'000'000;
  if (!trace_.time) return false;
  const std::int64_t gap_ns = trace_.time->begin_ns;
  return gap_ns >= 3600 * kSecondNs || (gap_ns >= kSecondNs && gap_ns / 10 > trace_.time->duration_ns());
}

void Collector::settle_events_at_zero() {
  if (is_zero_far_off())
    return trace_.faults.count(Fault::ZeroTimestamp, spans_at_zero_.size() + memory_at_zero_.size());
  for (const Pending& pending : spans_at_zero_) keep(pending);
  for (const MemoryEvent& memory : memory_at_zero_) {
    note_time({memory.time_ns, memory.time_ns});
    trace_.memory.push_back(memory);
  }
}

void Collector::finish() {
  for (auto& [row, edges] : edges_) pair_edges(edges);
  settle_events_at_zero();
  for (Row& row : trace_.rows) {
    for (RawSpans* spans : {&row.operators, &row.modules, &row.python, &row.runtime, &row.other,
                            &row.device_work, &row.device_notes}) {
      sort_spans(*spans);
    }
    row.process_name = process_names_[row.process];
    row.thread_name = thread_names_[hash_of_row(row.process, row.thread)];
  }
  if (!std::ranges::is_sorted(trace_.memory, {}, &MemoryEvent::time_ns))
    std::ranges::stable_sort(trace_.memory, {}, &MemoryEvent::time_ns);
  for (const Category& category : categories_) {
    if (category.count.spans > 0) trace_.categories.push_back(category.count);
  }
  std::ranges::sort(trace_.categories, {}, &CategoryCount::category);
}

}  // namespace stepscope::trace
