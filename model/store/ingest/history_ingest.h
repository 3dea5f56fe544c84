#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "model/format/digest.h"
#include "model/format/step_rule.h"
#include "model/store/history.h"
#include "model/store/ingest/phase_tracker.h"
#include "model/store/ingest/step_builder.h"
#include "model/store/ingest/step_series.h"

namespace stepscope {

// Summary frames into a History, which must outlive this. Kinds of record that it does not know are skipped.
class HistoryIngest {
 public:
  explicit HistoryIngest(History& history);

  void add(Summary summary, std::int64_t recording_begin_ns);
  void add_late(std::vector<GradientReading> readings, std::int64_t recording_begin_ns);
  std::vector<OpenPhase> open_phases() const { return phases_.open_at(until_ns_); }

  // From now on the History is compacted whenever it passes that size. Returns whether it did so at once.
  bool set_budget(std::size_t bytes);

  // Only into an empty History. Returns how many digests make no sense; the steps from the first on are left
  // out.
  std::uint64_t restore(CompactedHistory history, std::int64_t recording_begin_ns);
  CompactedHistory save(Summary position) const;  // Adds its records to `position`.

 private:
  bool keep_within_budget();
  void restore_series(Summary& series, const std::vector<std::int64_t>& hyperparameter_steps);
  void add_mark(const Mark& mark);
  void switch_detail(std::int64_t time_ns, bool on);
  void add_measurements(Summary& summary);
  void add_series(Summary& summary);
  void add_drop(Drop drop);
  std::int64_t step_described_at(std::int64_t time_ns) const;

  History& history_;
  StepRule rule_;
  PhaseTracker phases_;
  StepBuilder steps_;
  StepSeries<decltype(History::logged)> logged_;
  StepSeries<decltype(History::hyperparameters)> hyperparameters_;
  std::int64_t until_ns_ = kAllTime.begin_ns;
  std::size_t budget_bytes_ = std::numeric_limits<std::size_t>::max();
  std::size_t compacted_bytes_ = 0;  // What the last compaction left.
  bool is_restoring_ = false;
  bool user_marks_steps_ = false;
  std::size_t numbered_steps_ = 0;  // How many steps there were when the series were last renumbered.
};

}  // namespace stepscope
