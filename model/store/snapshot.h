// Everything read so far, immutable. Any thread may hold and read one without a lock.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/format/record_sink.h"
#include "model/store/allocation_log.h"
#include "model/store/catalog.h"
#include "model/store/history.h"
#include "model/store/lane.h"
#include "model/store/totals.h"

namespace stepscope {

class TensorShelf;
struct OpenWork;
struct PageDirectory;
struct Clocks;
struct Distributed;

enum class Availability : std::uint8_t {
  Ready,
  Loading,
  NotRecorded,
  Dropped,
  PagedOut,  // In the capture and in `totals`, but not in `lanes`: see paging.h.
  Evicted,   // Removed from the capture to keep it within its size.
};

struct Coverage {
  TimeRange time;
  Availability availability{};
};

// Some detail frames that the summaries announce are not here; only `arrived` can be vouched for.
struct MissingDetail {
  Availability availability = Availability::Loading;  // Dropped once a source has reported a loss.
  std::vector<TimeRange> arrived;                     // By begin.
};

struct Process {
  StreamId stream{};
  ProcessInfo info;
  TimeRange time;      // From the start of recording to the last sign of life.
  bool ended = false;  // Stopped in good order.
  Catalog catalog;
  History history;
  std::map<LaneKey, Lane> lanes;
  Totals totals;
  AllocationLog allocations;
  std::map<std::int32_t, AllocationLog> device_allocations;  // Their events have the host's kinds.
  std::shared_ptr<const TensorShelf> tensors;                // Null while there is no copy.
  std::shared_ptr<const MissingDetail> missing_detail;       // Null when nothing is missing.
  std::shared_ptr<const std::vector<TimeRange>> evicted;     // By begin. Null when nothing was.
  // Null while the lanes and the allocation logs hold all the detail that was read.
  std::shared_ptr<const PageDirectory> pages;
  std::shared_ptr<const Distributed> distributed;  // Null without a collective or a shared gradient.
  std::shared_ptr<const OpenWork> open;  // Null when nothing had long been open at the last sign of life.
  bool interrupted = false;              // Ended, in good order, by Ctrl-C.

  std::string label() const;                                    // "rank 1", or "pid 4242" without a rank.
  std::optional<SpanView> find_span(const SpanRef& ref) const;  // Among the open ones too.
  std::string span_name(const Span& span) const;

  // Splits the part of `range` within `time` by whether its operators can be shown, in time order.
  std::vector<Coverage> coverage(TimeRange range) const;
};

struct Snapshot {
  // Those with a span, a step or a logged value, by rank and then by start. Unchanged ones keep their
  // pointer.
  std::vector<std::shared_ptr<const Process>> processes;
  TimeRange time;                        // Of all of them, in shared time. Views show times from its begin.
  std::vector<Repair> repairs;           // One of each kind.
  bool complete = false;                 // Every stream ended in good order, and nothing was lost on the way.
  std::shared_ptr<const Clocks> clocks;  // Null while all share one clock. See clocks.h.

  const Process* find(StreamId stream) const;
};

using SnapshotPtr = std::shared_ptr<const Snapshot>;

}  // namespace stepscope
