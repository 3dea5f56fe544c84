#include "model/store/ingest/step_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/format/detail_reason.h"
#include "model/store/digests.h"
#include "model/store/ingest/recording_ingest.h"
#include "model/store/recording_state.h"

namespace stepscope {

void StepBuilder::add_end(StepEnd end) {
  if (end.replaces_inferred) merge_written_steps();
  ends_.push_back(end.time_ns);
}

void StepBuilder::add_reason(const Mark& detail_on) {
  // Of those within one step, only the last counts.
  const std::int64_t open_step_ns = !ends_.empty()            ? ends_.back()
                                    : !history_.steps.empty() ? history_.steps.back().time.end_ns
                                                              : kAllTime.begin_ns;
  if (reasons_.size() > 1 && reasons_[reasons_.size() - 2].time_ns > open_step_ns) reasons_.pop_back();
  reasons_.push_back(detail_on);
}

DetailReason StepBuilder::take_reason(std::int64_t end_ns) {
  while (reasons_.size() > 1 && reasons_[1].time_ns < end_ns) reasons_.pop_front();
  const bool is_known = !reasons_.empty() && reasons_[0].time_ns < end_ns && reasons_[0].subject <= UINT8_MAX;
  return is_known ? static_cast<DetailReason>(reasons_[0].subject) : DetailReason::Unknown;
}

void StepBuilder::begin_after_pause(Step& step) const {
  const Pause* pause = recording_state(history_).last_pause_before(step.time.end_ns);
  if (pause == nullptr || (pause->time.end_ns < step.time.begin_ns && !history_.steps.empty())) return;
  step.time.begin_ns = std::clamp(pause->time.end_ns, step.time.begin_ns, step.time.end_ns);
  step.follows_pause = true;
}

void StepBuilder::expect(std::vector<Digest> digests) {
  for (Digest& digest : digests) digests_.push_back(std::move(digest));
}

// After a digest that found no place, a step would get a wrong number.
bool StepBuilder::has_lost_count() const {
  return !digests_.empty() && digests_.front().first_step <= std::ssize(history_.steps);
}

void StepBuilder::write_due_digests() {
  StepLog& steps = history_.steps;
  if (digests_.empty() || digests_.front().first_step != std::ssize(steps) || !make_valid(digests_.front()))
    return;
  std::vector<CompactedSteps> buckets(steps.compacted().begin(), steps.compacted().end());
  std::int64_t next_step = std::ssize(steps);
  std::int64_t last_end_ns = steps.empty() ? kAllTime.begin_ns : steps.back().time.end_ns;
  for (; !digests_.empty() && digests_.front().first_step == next_step; digests_.pop_front()) {
    Digest& digest = digests_.front();
    digest.begin_ns = std::max(digest.begin_ns, last_end_ns);
    if (!make_valid(digest)) break;
    next_step = digest.end_step;
    last_end_ns = digest.end_ns;
    buckets.emplace_back(std::move(digest));
  }
  steps.compact(std::move(buckets));
}

void StepBuilder::add_waiting(Summary& records) const {
  for (const std::int64_t end_ns : ends_) records.marks.push_back({end_ns, MarkKind::UserStep});
  for (const Mark& reason : reasons_) {
    const bool is_ahead = history_.steps.empty() || reason.time_ns >= history_.steps.back().time.end_ns;
    if (is_ahead && !history_.detail_within({reason.time_ns, reason.time_ns + 1}).empty())
      records.marks.push_back(reason);
  }
  for (const auto& [time_ns, record] : waiting_) {
    if (std::holds_alternative<Skip>(record)) records.marks.push_back({time_ns, MarkKind::OptimizerSkipped});
    if (const auto* scalar = std::get_if<Scalar>(&record)) records.scalars.push_back(*scalar);
    if (const auto* reading = std::get_if<GradientReading>(&record)) records.gradients.push_back(*reading);
    if (const auto* reading = std::get_if<WeightReading>(&record)) records.weights.push_back(*reading);
  }
}

void StepBuilder::fold_waiting(std::int64_t until_ns) {
  constexpr std::size_t kFewRecords = 256;
  if (!ends_.empty() || waiting_.size() < kFewRecords + (2 * folded_count_)) return;
  const auto end = waiting_.upper_bound(until_ns);
  if (end == waiting_.begin()) return;
  // What came before a pause may belong to no step.
  const std::int64_t time_ns = std::prev(end)->first;
  const Pause* pause = recording_state(history_).last_pause_before(time_ns);
  const auto first = pause != nullptr ? waiting_.upper_bound(pause->time.end_ns) : waiting_.begin();
  if (first == waiting_.end() || first->first > time_ns) return;
  StepMeasurements sum;
  for (auto at = first; at != end; at = waiting_.erase(at)) take(at->second, sum);
  Summary records;
  sum.add_as_records(time_ns, records);
  if (sum.step.skipped) add_skip(time_ns);
  for (const Scalar& scalar : records.scalars) add(scalar);
  for (GradientReading& reading : records.gradients) add(std::move(reading));
  for (WeightReading& reading : records.weights) add(std::move(reading));
  folded_count_ = waiting_.size();
}

void StepBuilder::merge_written_steps() {
  merged_ = {};
  Step& merged = merged_.step;
  const Digest compacted = stepscope::merged(history_.steps.compacted());
  if (!compacted.loss.empty())
    merged.loss = compacted.loss.non_finite > 0 ? std::nan("") : compacted.loss.sum;
  if (compacted.peak_bytes.has_value()) merged.peak_bytes = to_count(compacted.peak_bytes.maximum);
  merged.gradient_pass_ns = compacted.gradient_pass_ns;
  merged.skipped = compacted.skipped_steps > 0;
  for (const Step& step : history_.steps.exact()) {
    if (step.loss) merged_.take(Scalar{.kind = ScalarKind::Loss, .value = *step.loss});
    if (step.live_bytes) merged.live_bytes = step.live_bytes;
    merged.peak_bytes = std::max(merged.peak_bytes, step.peak_bytes);
    add_saturating(merged.gradient_pass_ns, step.gradient_pass_ns);
    merged.skipped = merged.skipped || step.skipped;
  }
  merged_.take_latest_gradients(history_);
  history_.steps = {};
  history_.gradients.clear();
  history_.gradients_before_clipping.clear();
  history_.gradient_histograms.clear();
  history_.weights.clear();
  history_.weight_histograms.clear();
  ends_.clear();
}

void StepBuilder::settle(std::int64_t until_ns, std::int64_t recording_begin_ns) {
  const StepLog& steps = history_.steps;
  if (!steps.empty()) correct_written_steps();
  write_due_digests();
  for (; !ends_.empty() && ends_.front() < until_ns; ends_.pop_front()) {
    if (has_lost_count()) continue;
    const std::int64_t end_ns = ends_.front();
    StepMeasurements next = std::exchange(merged_, {});
    if (steps.empty()) {
      const auto first_phase_ns = phases_.first_begin_ns();
      const bool has_phase = first_phase_ns && *first_phase_ns < end_ns;
      next.step.time = {has_phase ? *first_phase_ns : std::min(recording_begin_ns, end_ns), end_ns};
    } else {
      const std::int64_t begin_ns = steps.back().time.end_ns;
      next.step.time = {begin_ns, std::max(begin_ns, end_ns)};
    }
    begin_after_pause(next.step);
    next.step.reason = take_reason(end_ns);
    take_records(next.step.time.end_ns, next);
    write(std::ssize(steps), next);
    write_due_digests();
  }
}

void StepBuilder::correct_written_steps() {
  const StepLog& steps = history_.steps;
  const auto correct = [&](std::int64_t number) {
    StepMeasurements corrected;
    corrected.step = steps[number];
    const std::size_t waited = waiting_.size();
    take_records(corrected.step.time.end_ns, corrected);
    if (corrected.step.compacted) {
      history_.forgotten_records +=
          waited - waiting_.size();  // Which step they belong to is no longer known.
    } else {
      write(number, corrected);
    }
  };
  while (!waiting_.empty() && waiting_.begin()->first <= steps.back().time.end_ns) {
    correct(history_.step_holding(waiting_.begin()->first));
  }
  if (detail_of(steps.back().time) != steps.back().detail) correct(std::ssize(steps) - 1);
}

void StepBuilder::take(Waiting& waiting, StepMeasurements& into) {
  const auto take_record = [&into]<typename Record>(Record& record) {
    if constexpr (std::is_same_v<Record, Skip>) {
      into.step.skipped = true;
    } else {
      into.take(std::move(record));
    }
  };
  std::visit(take_record, waiting);
}

void StepBuilder::take_records(std::int64_t end_ns, StepMeasurements& into) {
  for (; !waiting_.empty() && waiting_.begin()->first <= end_ns; waiting_.erase(waiting_.begin())) {
    if (is_of_unrecorded_step(history_, waiting_.begin()->first, into.step)) continue;
    take(waiting_.begin()->second, into);
  }
}

void StepBuilder::write(std::int64_t number, StepMeasurements& measurements) {
  Step& step = measurements.step;
  step.phase_ns = phases_.time_by_phase(step.time);
  step.detail = detail_of(step.time);
  if (step.detail == StepDetail::Light) step.reason = DetailReason::Unknown;
  measurements.write(number, history_);
}

StepDetail StepBuilder::detail_of(TimeRange time) const {
  if (time.duration_ns() == 0) --time.begin_ns;
  const std::vector<TimeRange> parts = history_.detail_within(time);
  if (parts.empty()) return StepDetail::Light;
  return parts.front() == time ? StepDetail::Full : StepDetail::Partial;
}

}  // namespace stepscope
