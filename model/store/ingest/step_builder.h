#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "model/format/step_rule.h"
#include "model/store/history.h"
#include "model/store/ingest/phase_tracker.h"

namespace stepscope {

// Writes History::steps and History::gradients. An end may show only in hindsight, so records wait here until
// the step that holds their time is settled.
class StepBuilder {
 public:
  StepBuilder(History& history, const PhaseTracker& phases) : history_(history), phases_(phases) {}

  void add_end(StepEnd end);
  void add_skip(std::int64_t time_ns) { skips_.push_back(time_ns); }
  void add(const Scalar& scalar) { scalars_.push_back(scalar); }
  void add(GradientReading reading) { readings_.push_back(std::move(reading)); }

  // Writes the steps that end before `until_ns`, and corrects the last one if more of it has come.
  void settle(std::int64_t until_ns, std::int64_t recording_begin_ns);

 private:
  // What has been taken from the queues for one step.
  struct Measurements {
    Step step;
    std::map<ParameterId, GradientSample> gradients;
  };

  void merge_written_steps();
  bool take_records(std::int64_t end_ns);
  void take(const Scalar& scalar);
  void write(std::size_t number);
  StepDetail detail_of(TimeRange time) const;

  History& history_;
  const PhaseTracker& phases_;
  std::deque<std::int64_t> ends_;
  std::deque<std::int64_t> skips_;
  std::deque<Scalar> scalars_;
  std::deque<GradientReading> readings_;
  Measurements latest_;  // Of the last step written, or of step 0 while there is none.
};

// A count that a capture holds as a double. Zero for NaN and negative values.
std::uint64_t to_count(double value);

}  // namespace stepscope
