#pragma once

#include "model/store/clocks.h"

namespace stepscope {

// The times that views hold are on the clock of the session's process, `from`. These are the same on
// another's.
inline TimeRange on_clock_of(const Snapshot& snapshot, const Process& to, const Process* from,
                             TimeRange time) {
  if (from == nullptr || &clock_of(snapshot, to) == &clock_of(snapshot, *from)) return time;
  return to_own(snapshot, to, to_shared(snapshot, *from, time));
}

}  // namespace stepscope
