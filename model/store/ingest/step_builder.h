#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <variant>

#include "model/format/digest.h"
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

  // Each takes its place once the steps before it are written.
  void expect(std::vector<Digest> digests);
  std::size_t expected_count() const { return digests_.size(); }

  // What has not been written yet.
  void add_waiting(Summary& records) const;
  // Sums up the records of a step that goes on and on, if they are many. No step may end before `until_ns`.
  void fold_waiting(std::int64_t until_ns);

 private:
  struct Skip {};
  using Waiting = std::variant<Skip, Scalar, GradientReading, WeightReading>;

  static void take(Waiting& waiting, StepMeasurements& into);
  bool has_lost_count() const;
  void write_due_digests();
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
  std::deque<Digest> digests_;
  std::multimap<std::int64_t, Waiting> waiting_;  // By time.
  std::size_t folded_count_ = 0;                  // How many were left when they were last folded.
  StepMeasurements merged_;                       // What step 0 takes over from the steps that it replaced.
};

}  // namespace stepscope
