#include <algorithm>
#include <map>
#include <unordered_set>

#include "model/export/chrome/events.h"
#include "model/export/chrome/json_text.h"
#include "model/format/observation_kind.h"
#include "model/store/paging.h"

namespace stepscope::chrome {
namespace {

constexpr std::int64_t kSlices = 256;  // Of the recording, whose events are then not all copied at once.
constexpr int kThreadShift = 40;       // In a SpanId.

void describe_device(std::optional<std::int32_t> device, EventWriter& out) {
  out.argument("Device Type", device ? 1 : 0);
  out.argument("Device Id", device.value_or(-1));
}

class AllocatorEvents {
 public:
  AllocatorEvents(const Process& process, std::optional<std::int32_t> device, Rows& rows, EventWriter& out)
      : process_(process),
        device_(device),
        rows_(rows),
        out_(out),
        counter_name_(json_string(device ? "GPU " + std::to_string(*device) + " memory" : "CPU memory")) {
    const auto totals =
        device ? process.history.device_memory.find(*device) : process.history.device_memory.end();
    if (totals != process.history.device_memory.end()) totals_ = &totals->second;
  }

  void write(const AllocationLog& log, TimeRange window) {
    const TimeRange run = intersection(process_.time, window);
    const std::int64_t slice_ns = (run.duration_ns() / kSlices) + 1;
    for (std::int64_t slice = 0; slice < kSlices; ++slice) {
      const std::int64_t begin_ns = run.begin_ns + (slice * slice_ns);
      const std::int64_t end_ns = slice + 1 == kSlices ? window.end_ns : begin_ns + slice_ns;
      const TimeRange time{slice == 0 ? window.begin_ns : begin_ns, std::min(end_ns, window.end_ns) - 1};
      for (const AllocationEvent& event : log.events_in(time)) write(event);
    }
  }

 private:
  // Then the total is unknown until the next list of what is alive.
  bool follows_evicted_detail(std::int64_t time_ns) const {
    if (!process_.evicted) return false;
    const auto after = std::ranges::upper_bound(*process_.evicted, time_ns, {}, &TimeRange::end_ns);
    return after != process_.evicted->begin() && after[-1].end_ns > listed_at_ns_;
  }

  void write(const AllocationEvent& event) {
    if (event.kind == AllocationKind::LiveAtDetailStart) {
      // Each list of live blocks replaces all that was known.
      if (listed_.empty() || listed_.contains(event.id)) {
        listed_.clear();
        allocated_bytes_ = 0;
      }
      listed_.insert(event.id);
      listed_at_ns_ = event.time_ns;
      allocated_bytes_ += event.bytes;
      return;
    }
    if (!listed_.empty()) listed_ = {};
    const bool is_freed = event.kind == AllocationKind::Freed;
    allocated_bytes_ = is_freed ? allocated_bytes_ - std::min(allocated_bytes_, event.bytes)
                                : allocated_bytes_ + event.bytes;

    const ThreadId thread{static_cast<std::uint32_t>(raw(event.span) >> kThreadShift)};
    const Row row = rows_.of(thread != ThreadId::None ? thread : rows_.main_thread());
    const std::optional<std::uint64_t> reserved_bytes = reserved_at(event.time_ns);
    out_.instant(R"("[memory]")", row, event.time_ns);
    describe_device(device_, out_);
    out_.argument("Addr", raw(event.id));
    out_.argument("Bytes", (is_freed ? "-" : "") + std::to_string(event.bytes));
    if (follows_evicted_detail(event.time_ns)) return;
    out_.argument("Total Allocated", allocated_bytes_);
    if (reserved_bytes) out_.argument("Total Reserved", *reserved_bytes);
    out_.counter(counter_name_, row, event.time_ns);
    out_.argument("allocated bytes", allocated_bytes_);
    if (reserved_bytes) out_.argument("reserved bytes", *reserved_bytes);
  }

  std::optional<std::uint64_t> reserved_at(std::int64_t time_ns) {
    if (totals_ == nullptr) return std::nullopt;
    while (totals_passed_ < totals_->size() && (*totals_)[totals_passed_].time_ns <= time_ns)
      ++totals_passed_;
    return totals_passed_ > 0 ? std::optional((*totals_)[totals_passed_ - 1].reserved_bytes) : std::nullopt;
  }

  const Process& process_;
  std::optional<std::int32_t> device_;
  Rows& rows_;
  EventWriter& out_;
  std::string counter_name_;
  const AppendLog<DeviceMemory>* totals_ = nullptr;
  std::size_t totals_passed_ = 0;
  std::unordered_set<AllocationId> listed_;
  std::int64_t listed_at_ns_ = kAllTime.begin_ns;
  std::uint64_t allocated_bytes_ = 0;
};

}  // namespace

void write_memory(const Process& process, Rows& rows, EventWriter& out) {
  AllocatorEvents host(process, std::nullopt, rows, out);
  std::map<std::int32_t, AllocatorEvents> devices;
  for_each_window(process, kAllTime, {}, [&](const Process& in_window, TimeRange window) {
    host.write(in_window.allocations, window);
    for (const auto& [device, log] : in_window.device_allocations)
      devices.try_emplace(device, process, device, rows, out).first->second.write(log, window);
  });
  for (const Observation& seen : process.history.observations) {
    if (seen.kind != ObservationKind::OutOfMemory) continue;
    out.instant(R"("[OutOfMemory]")", rows.of(seen.span ? seen.span.thread : rows.main_thread()),
                seen.time_ns);
    const bool is_on_device = seen.value >= 0 && seen.value <= INT16_MAX;
    describe_device(is_on_device ? std::optional(static_cast<std::int32_t>(seen.value)) : std::nullopt, out);
    out.argument("Bytes", seen.count);
  }
}

}  // namespace stepscope::chrome
