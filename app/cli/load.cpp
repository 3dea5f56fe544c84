#include "app/cli/load.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <stop_token>
#include <utility>

#include "app/cli/console.h"
#include "model/analysis/printable.h"
#include "model/sources/shared_sink.h"
#include "model/sources/source.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

class StopAtFirstRecord final : public RecordSink {
 public:
  // A run that answers is readable even if it has recorded nothing yet.
  ReadOptions options() {
    return {.follow = true, .stop = stop_.get_token(), .on_progress = [this](const SourceProgress& progress) {
              if (progress.state != SourceState::Loading || progress.has_events) stop_.request_stop();
            }};
  }

  void add(StreamId /*stream*/, Definitions /*definitions*/) override { stop_.request_stop(); }
  void add(StreamId /*stream*/, Summary /*summary*/) override { stop_.request_stop(); }
  void add(StreamId /*stream*/, Detail /*detail*/) override { stop_.request_stop(); }
  void add(Repair /*repair*/) override {}

 private:
  std::stop_source stop_;
};

// On a terminal, once a source has taken a second.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& source) : name_(printable(source.substr(0, kLongestName))) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  void show(const SourceProgress& progress) {
    if (!is_terminal_ || progress.bytes_total == 0 || std::chrono::steady_clock::now() < due_) return;
    const auto percent = static_cast<int>(100 * progress.bytes_done / progress.bytes_total);
    if (std::exchange(percent_, percent) != percent)
      std::fprintf(stderr, "\rstepscope: reading %s: %d%%", name_.c_str(), percent);
  }

 private:
  static constexpr std::size_t kLongestName = 50;  // A line that wraps cannot be overwritten.

  std::string name_;
  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point due_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  int percent_ = -1;
};

}  // namespace

SnapshotPtr load_sources(std::span<const std::string> sources, TensorValues values) {
  Store store;
  SharedSink shared(store);
  for (const std::string& source : sources) {
    SharedSink::Inlet sink(shared, &source - sources.data());
    ProgressLine line(source);
    read_source(source, sink,
                {.on_progress = [&](const SourceProgress& progress) { line.show(progress); },
                 .skips_tensors = values == TensorValues::Skip});
  }
  SnapshotPtr snapshot = store.snapshot();
  warn_of(snapshot->repairs);
  return snapshot;
}

void check_readable(const std::string& source) {
  StopAtFirstRecord sink;
  read_source(source, sink, sink.options());
}

void warn_of(std::span<const Repair> repairs) {
  for (const Repair& repair : repairs) print_warning(repair.message);
}

}  // namespace stepscope
