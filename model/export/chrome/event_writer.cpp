#include "model/export/chrome/event_writer.h"

#include <zlib.h>

#include <array>
#include <charconv>
#include <new>
#include <utility>

namespace stepscope::chrome {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{256} << 10;
constexpr int kGzipLevel = 3;  // The default takes three times as long, for a file that is a fifth smaller.
constexpr int kGzipWindowBits = MAX_WBITS + 16;
constexpr int kGzipMemoryLevel = 8;

void append_number(std::integral auto number, std::string& text) {
  std::array<char, 24> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

EventWriter::EventWriter(OutputFile& file, bool gzip, const Clock& clock, std::int64_t offset_ns,
                         std::stop_token stop)
    : file_(file), clock_(clock), offset_ns_(offset_ns), stop_(std::move(stop)) {
  if (!gzip) return;
  compressed_.resize(kBufferBytes);
  gzip_ = std::make_unique<z_stream>();
  if (deflateInit2(gzip_.get(), kGzipLevel, Z_DEFLATED, kGzipWindowBits, kGzipMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
}

EventWriter::~EventWriter() {
  if (gzip_) deflateEnd(gzip_.get());
}

void EventWriter::open(std::string_view top_level_members) {
  buffer_.append("{\n").append(top_level_members).append("\"traceEvents\": [\n");
}

void EventWriter::close() {
  end_event();
  buffer_ += "\n]}\n";
  flush(true);
}

void EventWriter::span(std::string_view category, std::string_view name, Row row, TimeRange time) {
  begin_event('X', category, name, row, time.begin_ns);
  buffer_ += ",\"dur\":";
  // With the clock's drift, so that nested spans stay nested.
  append_microseconds(
      wrapping_sum(time.duration_ns(), clock_.offset_ns(time.end_ns) - clock_.offset_ns(time.begin_ns)));
}

void EventWriter::instant(std::string_view name, Row row, std::int64_t time_ns) {
  begin_event('i', R"("cpu_instant_event")", name, row, time_ns);
  buffer_ += R"(,"s":"t")";
}

void EventWriter::counter(std::string_view name, Row row, std::int64_t time_ns) {
  begin_event('C', {}, name, row, time_ns);
}

void EventWriter::metadata(std::string_view name, Row row, std::int64_t time_ns) {
  begin_event('M', {}, name, row, time_ns);
}

void EventWriter::arrow(std::string_view category, Row from, std::int64_t from_ns, Row to,
                        std::int64_t to_ns) {
  begin_event('s', category, category, from, from_ns);
  append_number(++arrows_, buffer_ += ",\"id\":");
  begin_event('f', category, category, to, to_ns);
  append_number(arrows_, buffer_ += R"(,"bp":"e","id":)");
}

void EventWriter::argument(std::string_view key, std::string_view json) {
  begin_argument();
  buffer_.append("\"").append(key).append("\":").append(json);
}

void EventWriter::arguments(std::string_view members) {
  if (members.empty()) return;
  begin_argument();
  buffer_ += members;
}

void EventWriter::begin_event(char phase, std::string_view category, std::string_view name, Row row,
                              std::int64_t time_ns) {
  end_event();
  if (std::exchange(has_event_, true)) buffer_ += ",\n";
  if (buffer_.size() >= kBufferBytes) flush(false);
  buffer_.append(R"({"ph":")").append(1, phase) += '"';
  if (!category.empty()) buffer_.append(",\"cat\":").append(category);
  buffer_.append(",\"name\":").append(name);
  append_number(row.process, buffer_ += ",\"pid\":");
  append_number(row.thread, buffer_ += ",\"tid\":");
  buffer_ += ",\"ts\":";
  append_microseconds(wrapping_sum(time_ns, wrapping_sum(clock_.offset_ns(time_ns), offset_ns_)));
}

void EventWriter::end_event() {
  if (has_event_) buffer_ += std::exchange(has_arguments_, false) ? "}}" : "}";
}

void EventWriter::begin_argument() { buffer_ += std::exchange(has_arguments_, true) ? "," : ",\"args\":{"; }

// As a decimal, so that no nanosecond is lost.
void EventWriter::append_microseconds(std::int64_t time_ns) {
  auto magnitude_ns = static_cast<std::uint64_t>(time_ns);
  if (time_ns < 0) {
    buffer_ += '-';
    magnitude_ns = 0 - magnitude_ns;
  }
  append_number(magnitude_ns / 1000, buffer_);
  if (magnitude_ns % 1000 == 0) return;
  append_number(1000 + (magnitude_ns % 1000), buffer_);
  buffer_[buffer_.size() - 4] = '.';
}

void EventWriter::flush(bool is_last) {
  if (stop_.stop_requested()) throw ExportStopped{};
  if (gzip_) {
    gzip_->next_in = reinterpret_cast<Bytef*>(buffer_.data());
    gzip_->avail_in = static_cast<uInt>(buffer_.size());
    do {
      gzip_->next_out = reinterpret_cast<Bytef*>(compressed_.data());
      gzip_->avail_out = static_cast<uInt>(compressed_.size());
      deflate(gzip_.get(), is_last ? Z_FINISH : Z_NO_FLUSH);
      file_.write({compressed_.data(), compressed_.size() - gzip_->avail_out});
    } while (gzip_->avail_out == 0);
  } else {
    file_.write(buffer_);
  }
  buffer_.clear();
}

}  // namespace stepscope::chrome
