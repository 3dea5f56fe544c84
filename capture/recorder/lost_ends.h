// The ends of spans that found no room in the buffers. They come without their outputs, but they do come, or
// the spans would seem to hang. There are never more than spans were begun.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "capture/recorder/events.h"

namespace stepscope {

class LostEnds {
 public:
  void push(SpanId id, std::int64_t time_ns, std::uint8_t flags) {
    const std::scoped_lock lock(mutex_);
    ends_.push_back(
        {.header = {time_ns, sizeof(SpanEndEvent), 0, EventType::SpanEnd}, .id = id, .flags = flags});
  }

  // In time order.
  std::vector<SpanEndEvent> take() {
    std::unique_lock lock(mutex_);
    std::vector<SpanEndEvent> ends = std::exchange(ends_, {});
    lock.unlock();
    std::ranges::stable_sort(ends, {}, [](const SpanEndEvent& end) { return end.header.time_ns; });
    return ends;
  }

 private:
  std::mutex mutex_;
  std::vector<SpanEndEvent> ends_;
};

}  // namespace stepscope
