// How a HistoryIngest writes down where it stands, and goes on from there.
#include <algorithm>
#include <utility>

#include "model/store/ingest/checkpoint.h"
#include "model/store/ingest/history_ingest.h"

namespace stepscope {

CompactedHistory HistoryIngest::save(Summary position) const {
  const StepLog& steps = history_.steps;
  CompactedHistory saved{
      .records = std::move(position), .rule = rule_.state(), .forgotten_records = history_.forgotten_records};
  Summary& records = saved.records;
  for (const CompactedSteps& bucket : steps.compacted()) saved.digests.push_back(*bucket.digest);
  if (const auto begin_ns = steps.empty() ? phases_.first_begin_ns() : steps.front().time.begin_ns)
    records.marks.push_back({*begin_ns, MarkKind::StepsBegin});
  add_records_of(history_, records);
  phases_.add_open_marks(records.marks);
  steps_.add_waiting(records);

  const auto end_of = [&](std::int64_t step) {
    return step < std::ssize(steps) ? steps[step].time.end_ns : records.until_ns;
  };
  logged_.for_each([&](StringId name, const LoggedValue& logged, std::optional<std::int64_t> time_ns) {
    records.scalars.push_back(
        {time_ns.value_or(end_of(logged.step)), ScalarKind::Logged, name, logged.value});
  });
  sort_by_time(records);

  std::vector<std::pair<Hyperparameter, std::int64_t>> settings;
  hyperparameters_.for_each([&](const HyperparameterKey& key, const HyperparameterValue& value,
                                std::optional<std::int64_t> time_ns) {
    settings.push_back(
        {{time_ns.value_or(end_of(value.step)), key.optimizer, key.group, key.name, value.json}, value.step});
  });
  std::ranges::stable_sort(settings, {}, [](const auto& each) { return each.first.time_ns; });
  for (auto& [setting, step] : settings) {
    records.hyperparameters.push_back(std::move(setting));
    saved.hyperparameter_steps.push_back(step);
  }
  return saved;
}

std::uint64_t HistoryIngest::restore(CompactedHistory history, std::int64_t recording_begin_ns) {
  Summary series{.hyperparameters = std::exchange(history.records.hyperparameters, {})};
  std::erase_if(history.records.scalars, [&](const Scalar& scalar) {
    if (scalar.kind == ScalarKind::Logged) series.scalars.push_back(scalar);
    return scalar.kind == ScalarKind::Logged;
  });
  history_.forgotten_records = history.forgotten_records;
  steps_.expect(std::move(history.digests));
  is_restoring_ = true;
  add(std::move(history.records), recording_begin_ns);
  is_restoring_ = false;

  user_marks_steps_ = history.rule.user_marks_steps;
  StepRuleState& rule = history.rule;
  rule.last_optimizer_end_ns = clamp_time(rule.last_optimizer_end_ns);
  for (auto* time_ns : {&rule.last_backward_end_ns, &rule.written_ns}) {
    if (*time_ns) *time_ns = clamp_time(**time_ns);
  }
  constexpr int kManyEnds = 1 << 20;
  rule.ends_before_optimizer_seen = std::clamp(rule.ends_before_optimizer_seen, 0, kManyEnds);
  rule_ = StepRule(std::move(rule));
  restore_series(series, history.hyperparameter_steps);
  for (const CompactedSteps& bucket : history_.steps.compacted()) {
    const ValueDigest& peak = bucket.digest->peak_bytes;
    if (peak.has_value())
      history_.peak_bytes = std::max(history_.peak_bytes.value_or(0), to_count(peak.maximum));
  }
  keep_within_budget();
  return steps_.expected_count();
}

// Those of finished steps know their step. The others are numbered as when they first came.
void HistoryIngest::restore_series(Summary& series, const std::vector<std::int64_t>& hyperparameter_steps) {
  const StepLog& steps = history_.steps;
  const std::int64_t settled_ns = steps.empty() ? kAllTime.begin_ns : steps.back().time.end_ns;
  Summary unsettled;
  for (Scalar& scalar : series.scalars) {
    scalar.time_ns = clamp_time(scalar.time_ns);
    if (scalar.time_ns > settled_ns) {
      unsettled.scalars.push_back(scalar);
    } else {
      logged_.add_settled(scalar.name, {history_.step_holding(scalar.time_ns), scalar.value});
    }
  }
  for (std::size_t index = 0; index < series.hyperparameters.size(); ++index) {
    Hyperparameter& setting = series.hyperparameters[index];
    if (clamp_time(setting.time_ns) > settled_ns || index >= hyperparameter_steps.size()) {
      unsettled.hyperparameters.push_back(std::move(setting));
    } else {
      hyperparameters_.add_settled(
          {setting.optimizer, setting.group, setting.name},
          {std::clamp<std::int64_t>(hyperparameter_steps[index], 0, std::ssize(steps)),
           std::move(setting.json)});
    }
  }
  add_series(unsettled);
}

}  // namespace stepscope
