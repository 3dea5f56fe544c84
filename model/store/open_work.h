// What a process was in the middle of at its last sign of life: live, what may be hung; after a kill, what
// never ended. None of it is in the lanes, the phases or the totals, which get it when it ends.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "model/store/open_phase.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Only what had been open for kLongOpenNs. Each ends when it was last seen.
struct OpenWork {
  std::vector<OpenPhase> phases;  // Outermost first.
  std::map<LaneKey, Lane> lanes;  // Of one span each, which has the flag kUnfinished.

  std::vector<SpanView> spans() const;  // By thread, then outermost first.
  std::optional<SpanView> find(const SpanRef& ref) const;
};

// Null if nothing is open. Leaves out the spans that the process's lanes show to have ended since.
std::shared_ptr<const OpenWork> find_open_work(const Process& process, const Detail& open_spans,
                                               std::vector<OpenPhase> phases);

inline bool is_open(const Process& process, const Span& span) {
  return process.open && (span.flags & SpanFlags::kUnfinished) != 0 && process.open->find(span.ref());
}

}  // namespace stepscope
