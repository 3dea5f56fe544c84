#include "model/store/history_compactor.h"

#include <algorithm>
#include <utility>

#include "model/store/ingest/compaction.h"

namespace stepscope {

HistoryCompactor::HistoryCompactor(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {
  ingest_.set_budget(budget_bytes);
}

void HistoryCompactor::add(CompactedHistory previous) {
  note_position(previous.records);
  const std::int64_t until_ns = previous.records.until_ns;
  ingest_.restore(std::move(previous), until_ns);
}

void HistoryCompactor::add(Summary summary, std::int64_t recording_begin_ns) {
  note_position(summary);
  ingest_.add(std::move(summary), recording_begin_ns);
}

void HistoryCompactor::note_position(const Summary& summary) {
  position_.until_ns = std::max(position_.until_ns, summary.until_ns);
  position_.ended = position_.ended || summary.ended;
  position_.interrupted = summary.interrupted;
  position_.open_spans = summary.open_spans;
  position_.definition_frames = std::max(position_.definition_frames, summary.definition_frames);
  position_.detail_frames = std::max(position_.detail_frames, summary.detail_frames);
}

CompactedHistory HistoryCompactor::save() { return ingest_.save(position_); }

std::vector<TimeRange> HistoryCompactor::kept_times() const {
  std::vector<TimeRange> times;
  for (const StepSpan island : choose_islands(history_, budget_bytes_))
    times.push_back(hull(history_.steps[island.first_step].time, history_.steps[island.end_step - 1].time));
  return times;
}

}  // namespace stepscope
