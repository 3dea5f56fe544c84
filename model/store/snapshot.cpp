#include "model/store/snapshot.h"

#include <algorithm>
#include <array>

#include "model/format/digest.h"
#include "model/store/open_work.h"
#include "model/store/page_directory.h"

namespace stepscope {
namespace {

// Gives `availability` to whatever lies in `ranges`, which are sorted by begin and may overlap. With `only`,
// changes just the parts that have that availability now.
std::vector<Coverage> overlay(const std::vector<Coverage>& parts, std::span<const TimeRange> ranges,
                              Availability availability, std::optional<Availability> only = std::nullopt) {
  std::vector<Coverage> result;
  const auto emit = [&](std::int64_t begin_ns, std::int64_t end_ns, Availability value) {
    if (begin_ns >= end_ns) return;
    if (!result.empty() && result.back().availability == value) {
      result.back().time.end_ns = end_ns;
    } else {
      result.push_back({{begin_ns, end_ns}, value});
    }
  };
  for (const Coverage& part : parts) {
    TimeRange rest = part.time;
    const Availability covered = !only || only == part.availability ? availability : part.availability;
    for (; !ranges.empty() && ranges.front().begin_ns < rest.end_ns; ranges = ranges.subspan(1)) {
      const TimeRange common = intersection(rest, ranges.front());
      emit(rest.begin_ns, common.begin_ns, part.availability);
      emit(common.begin_ns, common.end_ns, covered);
      rest.begin_ns = common.end_ns;
      if (ranges.front().end_ns > rest.end_ns) break;  // It reaches into the next part.
    }
    emit(rest.begin_ns, rest.end_ns, part.availability);
  }
  return result;
}

std::vector<TimeRange> span_drops_in(const History& history, TimeRange range) {
  std::vector<TimeRange> ranges;
  for (const Drop& drop : history.drops) {
    // An instant would otherwise not show.
    const TimeRange time{drop.begin_ns, std::max(drop.end_ns, drop.begin_ns + 1)};
    if (drop.spans > 0 && time.touches(range)) ranges.push_back(time);
  }
  std::ranges::sort(ranges, {}, &TimeRange::begin_ns);
  return ranges;
}

// A bucket may have forgotten which of its steps were detailed, so none of them may pass for never recorded.
std::vector<TimeRange> evicted_in_buckets(const StepLog& steps, std::span<const TimeRange> evicted,
                                          TimeRange range) {
  std::vector<TimeRange> ranges;
  for (const TimeRange time : evicted) {
    if (!time.touches(range)) continue;
    const TimeRange common = intersection(time, range);
    for (const CompactedSteps& bucket :
         steps.compacted_in(steps.first_ending_after(common.begin_ns), std::ssize(steps))) {
      if (bucket.stand_in.time.begin_ns >= common.end_ns) break;
      if (bucket.digest->detailed_steps > 0) ranges.push_back(intersection(bucket.stand_in.time, common));
    }
  }
  std::ranges::sort(ranges, {}, &TimeRange::begin_ns);
  return ranges;
}

}  // namespace

std::string Process::label() const {
  return info.rank ? "rank " + std::to_string(*info.rank) : "pid " + std::to_string(info.pid);
}

std::optional<SpanView> Process::find_span(const SpanRef& ref) const {
  std::optional<SpanView> found;
  if (!ref) return found;
  const std::int64_t begin_ns = clamp_time(ref.begin_ns);
  for (auto lane = lanes.lower_bound({ref.thread});
       !found && lane != lanes.end() && lane->first.thread == ref.thread; ++lane) {
    lane->second.for_each({begin_ns, begin_ns + 1}, [&](const SpanView& view) {
      if (view.span.id == ref.id) found = view;
      return !found;
    });
  }
  return found || !open ? found : open->find(ref);
}

std::string Process::span_name(const Span& span) const {
  return track_of(span.kind) == Track::Modules ? catalog.module_label(span.module)
                                               : std::string(catalog.text(span.name));
}

std::vector<Coverage> Process::coverage(TimeRange range) const {
  range = intersection(range, time);
  std::vector<Coverage> parts{{range, Availability::NotRecorded}};
  parts = overlay(parts, history.detail_within(range),
                  missing_detail ? missing_detail->availability : Availability::Ready);
  if (evicted) {
    parts = overlay(parts, *evicted, Availability::Evicted,
                    missing_detail ? missing_detail->availability : Availability::Ready);
    parts = overlay(parts, evicted_in_buckets(history.steps, *evicted, range), Availability::Evicted,
                    Availability::NotRecorded);
  }
  if (missing_detail) {
    parts = overlay(parts, missing_detail->arrived, Availability::Ready, missing_detail->availability);
  }
  if (pages) {
    if (!ended) {
      parts = overlay(parts, std::array{TimeRange{pages->summarised_until_ns, kAllTime.end_ns}},
                      Availability::Loading, Availability::NotRecorded);
    }
    parts = overlay(parts, pages->absent, Availability::PagedOut, Availability::Ready);
    parts = overlay(parts, pages->unreadable, Availability::Dropped, Availability::Ready);
  }
  return overlay(parts, span_drops_in(history, range), Availability::Dropped);
}

const Process* Snapshot::find(StreamId stream) const {
  const auto found =
      std::ranges::find(processes, stream, [](const auto& process) { return process->stream; });
  return found == processes.end() ? nullptr : found->get();
}

}  // namespace stepscope
