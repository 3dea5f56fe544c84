// Writes a trace's events as they come, a line each, through a buffer of bounded size.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "model/export/output_file.h"
#include "model/store/clocks.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace stepscope::chrome {

struct ExportStopped {};

struct Row {
  std::int64_t process = 0;
  std::int64_t thread = 0;
};

// For times from a damaged capture, which may be anything.
inline std::int64_t wrapping_sum(std::int64_t left, std::int64_t right) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) + static_cast<std::uint64_t>(right));
}

// Categories, names and values are JSON already; keys are plain words. Members throw Error, or ExportStopped.
class EventWriter {
 public:
  // The clock's offset and `offset_ns` are added to every time.
  EventWriter(OutputFile& file, bool gzip, const Clock& clock, std::int64_t offset_ns, std::stop_token stop);
  ~EventWriter();

  void open(std::string_view top_level_members);
  void close();

  // Each begins an event, which lasts until the next one.
  void span(std::string_view category, std::string_view name, Row row, TimeRange time);
  void instant(std::string_view name, Row row, std::int64_t time_ns);
  void counter(std::string_view name, Row row, std::int64_t time_ns);
  void metadata(std::string_view name, Row row, std::int64_t time_ns);
  void arrow(std::string_view category, Row from, std::int64_t from_ns, Row to, std::int64_t to_ns);

  void argument(std::string_view key, std::string_view json);
  void argument(std::string_view key, std::integral auto number) { argument(key, std::to_string(number)); }
  void arguments(std::string_view members);  // As between the braces of an object.

 private:
  void begin_event(char phase, std::string_view category, std::string_view name, Row row,
                   std::int64_t time_ns);
  void end_event();
  void begin_argument();
  void append_microseconds(std::int64_t time_ns);
  void flush(bool is_last);

  OutputFile& file_;
  std::unique_ptr<z_stream_s> gzip_;
  const Clock& clock_;
  std::int64_t offset_ns_;
  std::stop_token stop_;
  std::string buffer_;
  std::string compressed_;
  bool has_event_ = false;
  bool has_arguments_ = false;
  std::uint64_t arrows_ = 0;
};

}  // namespace stepscope::chrome
