#pragma once

#include <cstdint>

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
  std::vector<OpenPhase> open_phases() const { return phases_.open_at(until_ns_); }

 private:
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
  bool user_marks_steps_ = false;
  std::size_t numbered_steps_ = 0;  // How many steps there were when the series were last renumbered.
};

}  // namespace stepscope
