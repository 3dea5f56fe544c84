#include "model/sources/trace/description.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "model/sources/trace/json_cursor.h"

namespace stepscope::trace {
namespace {

// Any clock that reads more than this counts from 1970: it is the year 2001.
constexpr std::int64_t kEpochTimesFromNs = 1'000'000'000'000'000'000;
constexpr std::size_t kLongestListedMetadataBytes = std::size_t{32} << 10;

std::string padded_metadata(const ParsedTrace& parsed, std::string_view key) {
  const auto found = parsed.metadata.find(key);
  return (found != parsed.metadata.end() ? found->second : "") + std::string(kTextPadding, '\0');
}

std::string text_of(const ParsedTrace& parsed, std::string_view key) {
  const std::string json = padded_metadata(parsed, key);
  return json.starts_with("null") ? "" : std::string(JsonCursor(json).value());
}

std::map<std::string, std::string> read_object(JsonCursor& cursor) {
  std::map<std::string, std::string> members;
  cursor.members([&](std::string_view key) { members[std::string(key)] = cursor.value(); });
  return members;
}

std::optional<std::int32_t> to_index(std::optional<std::int64_t> number) {
  return number && *number >= 0 && *number <= INT32_MAX ? std::optional<std::int32_t>(*number) : std::nullopt;
}

std::optional<std::int32_t> distributed_number(const ParsedTrace& parsed, const char* key) {
  const std::string json = padded_metadata(parsed, "distributedInfo");
  JsonCursor cursor(json);
  return to_index(to_integer(read_object(cursor)[key]));
}

std::map<std::int64_t, std::string> device_names(const ParsedTrace& parsed) {
  const std::string json = padded_metadata(parsed, "deviceProperties");
  std::map<std::int64_t, std::string> names;
  JsonCursor cursor(json);
  cursor.elements([&] {
    if (cursor.peek() != '{') return void(cursor.value());  // A log line.
    auto properties = read_object(cursor);
    if (const auto id = to_integer(properties["id"])) names[*id] = properties["name"];
  });
  return names;
}

// 7 for "7" and for "stream 7".
std::int64_t number_in(std::string_view label) {
  return to_integer(label.substr(label.rfind(' ') + 1)).value_or(0);
}

const Row* busiest_row(const Collected& trace) {
  return &*std::ranges::max_element(trace.rows, {}, [](const Row& row) {
    return std::tuple(row.operators.size(), row.runtime.size(), row.python.size(), row.other.size());
  });
}

ThreadDefinition define_thread(const Row& row, std::string_view main_process) {
  std::string name = row.thread_name;
  if (name.empty()) name = to_integer(row.thread) || row.thread.empty() ? "thread " + row.thread : row.thread;
  if (row.process != main_process && !row.process_name.empty() && row.operators.empty() && row.python.empty())
    name = row.process_name + ": " + name;
  return {.id = row.thread_id, .system_id = number_in(row.thread), .name = name};
}

ThreadDefinition define_stream(const Row& row, std::map<std::int64_t, std::string>& names) {
  const std::int64_t device = row.device.value_or(number_in(row.process));
  std::int64_t stream = row.stream.value_or(number_in(row.thread));
  if (stream == UINT32_MAX) stream = -1;
  const std::string plain_name = stream < 0 ? "whole device" : "stream " + std::to_string(stream);
  const bool is_named = !row.thread_name.empty() && stream >= 0 && !row.thread_name.starts_with("thread ");
  return {row.stream_id, stream, is_named ? row.thread_name : plain_name, to_index(device).value_or(0),
          names[device]};
}

std::vector<TracePart> missing_parts(const Collected& trace) {
  std::set<TracePart> held;
  for (const Row& row : trace.rows) {
    if (!row.operators.empty()) held.insert(TracePart::Operators);
    if (!row.modules.empty()) held.insert(TracePart::Modules);
    if (!row.device_work.empty()) held.insert(TracePart::Gpu);
  }
  if (!trace.shapes.specs().empty()) held.insert(TracePart::Shapes);
  if (!trace.memory.empty()) held.insert(TracePart::Memory);
  if (trace.names.has(NameRole::Step)) held.insert(TracePart::Steps);
  if (trace.names.has(NameRole::BackwardWrapper) || trace.names.has(NameRole::BackwardNode))
    held.insert(TracePart::Backward);
  std::vector<TracePart> missing;
  for (std::size_t number = 0; number < kTraceGaps.size(); ++number) {
    if (const auto part = static_cast<TracePart>(number); !held.contains(part)) missing.push_back(part);
  }
  return missing;
}

std::string metadata_json(const Collected& trace, const ParsedTrace& parsed) {
  std::string json(kTraceGapsOpening);
  for (const TracePart part : missing_parts(trace)) {
    if (!json.ends_with('[')) json += ',';
    append_quoted(kTraceGaps.at(raw(part)).key, json);
  }
  json += ']';
  for (const auto& [key, value] : parsed.metadata) {
    if (value.size() > kLongestListedMetadataBytes || key.starts_with("stepscope_")) continue;
    json += ',';
    append_quoted(key, json);
    json.append(":").append(value);
  }
  return json + '}';
}

}  // namespace

std::int64_t base_time_ns(const ParsedTrace& parsed, TimeRange time) {
  const std::int64_t base_ns = to_integer(text_of(parsed, "baseTimeNanoseconds")).value_or(0);
  const bool fits =
      base_ns > 0 && time.begin_ns < kEpochTimesFromNs && time.end_ns < kAllTime.end_ns - base_ns;
  return fits ? base_ns : 0;
}

std::vector<ThreadDefinition> define_threads(Collected& trace, const ParsedTrace& parsed) {
  const std::string main_process = busiest_row(trace)->process;
  std::vector<Row*> rows;
  rows.reserve(trace.rows.size());
  for (Row& row : trace.rows) rows.push_back(&row);
  // The training's own threads first, and its main thread first of those.
  std::ranges::sort(rows, {}, [&](const Row* row) {
    return std::tuple(row->process != main_process, row->operators.empty(), row->thread != row->process,
                      number_in(row->process), number_in(row->thread), std::string_view(row->process),
                      std::string_view(row->thread));
  });
  std::vector<ThreadDefinition> threads;
  const auto next_id = [&] { return ThreadId{static_cast<std::uint32_t>(threads.size() + 1)}; };
  for (Row* row : rows) {
    if (!row->has_host_spans()) continue;
    row->thread_id = next_id();
    threads.push_back(define_thread(*row, main_process));
  }
  std::map<std::int64_t, std::string> names = device_names(parsed);
  for (Row* row : rows) {
    if (!row->has_device_spans()) continue;
    row->stream_id = next_id();
    threads.push_back(define_stream(*row, names));
  }
  return threads;
}

ProcessInfo describe_process(const Collected& trace, const ParsedTrace& parsed, const std::string& path) {
  const Row& row = *busiest_row(trace);
  const std::int64_t begin_ns = trace.time->begin_ns + base_time_ns(parsed, *trace.time);
  return {.host = text_of(parsed, "host_name"),
          .command = row.process_name,
          .pid = to_integer(row.process).value_or(0),
          .rank = distributed_number(parsed, "rank"),
          .begin_ns = begin_ns,
          .wall_clock_ns = begin_ns >= kEpochTimesFromNs ? begin_ns : 0,
          .detail = DetailMode::All,
          .trace = TraceOrigin{std::filesystem::path(path).filename(), trace.categories,
                               metadata_json(trace, parsed)},
          .world_size = distributed_number(parsed, "world_size").value_or(0)};
}

StreamId stream_of(const Collected& trace, const ProcessInfo& process) {
  const std::string identity = std::to_string(trace.fingerprint) + ' ' + std::to_string(process.pid) + ' ' +
                               std::to_string(process.rank.value_or(-1)) + ' ' +
                               std::to_string(process.begin_ns) + ' ' + process.host;
  return StreamId{hash_of(identity) | 1U};
}

}  // namespace stepscope::trace
