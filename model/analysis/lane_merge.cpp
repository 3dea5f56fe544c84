#include "model/analysis/lane_merge.h"

#include <queue>

#include <utility>

#include "model/store/clocks.h"

namespace stepscope {

bool LaneMerge::Cursor::has_span() {
  constexpr std::size_t kBatchSize = 256;
  if (next < batch.size()) return true;
  batch.clear();
  next = 0;
  lane->for_each(rest, [this](const SpanView& view) {
    // The next batch resumes by time, so spans that begin together stay together.
    if (batch.size() >= kBatchSize && view.span.begin_ns != batch.back().span.begin_ns) return false;
    batch.push_back(view);
    return true;
  });
  if (batch.empty()) return false;
  rest.begin_ns = batch.back().span.begin_ns + 1;
  return true;
}

void LaneMerge::add(const Lane& lane, std::int64_t from_ns) {
  cursors_.push_back({&lane, {from_ns, kAllTime.end_ns}});
}

void LaneMerge::add(const Lane& lane, TimeRange own, const Clock& clock) {
  cursors_.push_back({&lane, own, &clock});
}

void LaneMerge::run(const Visit& visit) {
  using Place = std::pair<std::int64_t, std::size_t>;
  const auto place_of = [this](std::size_t lane) {
    const Cursor& cursor = cursors_[lane];
    const std::int64_t begin_ns = cursor.batch[cursor.next].span.begin_ns;
    return Place(begin_ns + (cursor.clock ? cursor.clock->offset_ns(begin_ns) : 0), lane);
  };
  std::priority_queue<Place, std::vector<Place>, std::greater<>> waiting;
  for (std::size_t lane = 0; lane < cursors_.size(); ++lane) {
    if (cursors_[lane].has_span()) waiting.push(place_of(lane));
  }
  while (!waiting.empty()) {
    const std::size_t lane = waiting.top().second;
    waiting.pop();
    Cursor& cursor = cursors_[lane];
    do {
      if (!visit(lane, cursor.batch[cursor.next++])) return;
    } while (cursor.has_span() && (waiting.empty() || place_of(lane) < waiting.top()));
    if (cursor.has_span()) waiting.push(place_of(lane));
  }
}

std::int64_t begin_of_span_before(const Lane& lane, std::int64_t time_ns) {
  std::int64_t begin_ns = time_ns;
  lane.for_each_reversed({kAllTime.begin_ns, time_ns}, [&](const SpanView& view) {
    begin_ns = view.span.begin_ns;
    return false;
  });
  return begin_ns;
}

}  // namespace stepscope
