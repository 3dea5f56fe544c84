// Sums up one stream's summaries in bounded room, for a capture that must stay under its size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/format/digest.h"
#include "model/store/ingest/history_ingest.h"

namespace stepscope {

class HistoryCompactor {
 public:
  explicit HistoryCompactor(std::size_t budget_bytes);
  HistoryCompactor(const HistoryCompactor&) = delete;
  HistoryCompactor& operator=(const HistoryCompactor&) = delete;

  void add(CompactedHistory previous);  // First, if there is one.
  void add(Summary summary, std::int64_t recording_begin_ns);

  // Loses nothing that is within the budget.
  CompactedHistory save();
  // Of the exact steps around anomalies, the most important first.
  std::vector<TimeRange> kept_times() const;

 private:
  void note_position(const Summary& summary);

  std::size_t budget_bytes_;
  History history_;
  HistoryIngest ingest_{history_};
  Summary position_;  // What the latest summary said of itself.
};

}  // namespace stepscope
