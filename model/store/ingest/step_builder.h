#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <variant>

#include "model/format/step_rule.h"
#include "model/store/history.h"
#include "model/store/ingest/phase_tracker.h"
#include "model/store/ingest/step_measurements.h"

namespace stepscope {

// Writes History::steps and the series of each parameter. An end may show only in hindsight, so records wait
// here until the step that holds their time is settled. One that comes late corrects its step.
class StepBuilder {
 public:
  StepBuilder(History& history, const PhaseTracker& phases) : history_(history), phases_(phases) {}

  void add_end(StepEnd end);
  void add_skip(std::int64_t time_ns) { waiting_.emplace(time_ns, Skip{}); }
  void add_reason(const Mark& detail_on);
  template <typename Record>
  void add(Record record) {
    const std::int64_t time_ns = record.time_ns;
    waiting_.emplace(time_ns, std::move(record));
  }

  // Writes the steps that end before `until_ns`, and corrects those of which more has come.
  void settle(std::int64_t until_ns, std::int64_t recording_begin_ns);

 private:
  struct Skip {};

  void merge_written_steps();
  void correct_written_steps();
  void take_records(std::int64_t end_ns, StepMeasurements& into);
  void write(std::int64_t number, StepMeasurements& measurements);
  StepDetail detail_of(TimeRange time) const;
  void begin_after_pause(Step& step) const;
  DetailReason take_reason(std::int64_t end_ns);

  History& history_;
  const PhaseTracker& phases_;
  std::deque<std::int64_t> ends_;
  std::deque<Mark> reasons_;  // The one in force at the last step's end, and later ones.
  std::multimap<std::int64_t, std::variant<Skip, Scalar, GradientReading, WeightReading>>
      waiting_;              // By time.
  StepMeasurements merged_;  // What step 0 takes over from the steps that it replaced.
};

}  // namespace stepscope
