#include "model/store/history.h"

#include <algorithm>

namespace stepscope {
namespace {

// The last entry of logs[key] whose `position` is at most `limit`.
template <typename Key, typename Log, typename Entry>
const Entry* last_until(const std::map<Key, Log>& logs, const Key& key, std::int64_t Entry::* position,
                        std::int64_t limit) {
  const auto found = logs.find(key);
  if (found == logs.end()) return nullptr;
  const auto after = std::ranges::upper_bound(found->second, limit, {}, position);
  return after == found->second.begin() ? nullptr : &after[-1];
}

template <typename Sample, std::size_t kBlockSize>
const Sample* sample_at(const std::map<ParameterId, AppendLog<Sample, kBlockSize>>& logs,
                        ParameterId parameter, std::int64_t step) {
  const Sample* sample = last_until(logs, parameter, &Sample::step, step);
  return sample != nullptr && sample->step == step ? sample : nullptr;
}

}  // namespace

std::optional<std::int64_t> History::step_at(std::int64_t time_ns) const {
  const auto& exact = steps.exact();
  const auto found =
      std::ranges::lower_bound(exact, time_ns, {}, [](const Step& step) { return step.time.end_ns; });
  if (found == exact.end() || time_ns < found->time.begin_ns || steps.bucket_at(time_ns) != nullptr)
    return std::nullopt;
  return found->number;
}

std::int64_t History::step_holding(std::int64_t time_ns) const {
  if (steps.empty() || time_ns > steps.back().time.end_ns) return static_cast<std::int64_t>(steps.size());
  return steps.first_ending_after(std::max(time_ns, kAllTime.begin_ns) - 1);
}

const GradientSample* History::gradient_at(ParameterId parameter, std::int64_t step) const {
  return sample_at(gradients, parameter, step);
}

const GradientSample* History::gradient_before_clipping_at(ParameterId parameter, std::int64_t step) const {
  return sample_at(gradients_before_clipping, parameter, step);
}

const WeightSample* History::weight_at(ParameterId parameter, std::int64_t step) const {
  return sample_at(weights, parameter, step);
}

const HyperparameterValue* History::hyperparameter_at(const HyperparameterKey& key, std::int64_t step) const {
  if (steps.bucket_of(step) != nullptr) return nullptr;
  return last_until(hyperparameters, key, &HyperparameterValue::step, step);
}

const Binding* History::binding_at(const BindingKey& key, std::int64_t time_ns) const {
  if (steps.bucket_at(time_ns) != nullptr) return nullptr;
  return last_until(bindings, key, &Binding::time_ns, time_ns);
}

std::optional<std::int64_t> History::nearest_detailed_step(std::int64_t step) const {
  const auto count = static_cast<std::int64_t>(steps.size());
  if (count == 0) return std::nullopt;
  step = std::clamp<std::int64_t>(step, 0, count - 1);
  const auto& exact = steps.exact();
  auto later = steps.exact_from(step + 1).begin();
  auto earlier_end = later;
  std::optional<std::int64_t> partial;
  while (earlier_end != exact.begin() || later != exact.end()) {
    const bool goes_back = later == exact.end() || (earlier_end != exact.begin() &&
                                                    step - earlier_end[-1].number <= later->number - step);
    const Step& candidate = goes_back ? *--earlier_end : *later++;
    if (candidate.detail == StepDetail::Full) return candidate.number;
    if (candidate.detail == StepDetail::Partial && !partial) partial = candidate.number;
  }
  return partial;
}

std::vector<TimeRange> History::detail_within(TimeRange range) const {
  std::vector<TimeRange> parts;
  const auto add = [&](TimeRange window) {
    const TimeRange part = intersection(window, range);
    if (part.duration_ns() == 0) return;
    if (!parts.empty() && parts.back().end_ns == part.begin_ns) {
      parts.back().end_ns = part.end_ns;
    } else {
      parts.push_back(part);
    }
  };
  auto window = std::ranges::upper_bound(detail_windows, range.begin_ns, {}, &TimeRange::end_ns);
  for (; window != detail_windows.end() && window->begin_ns < range.end_ns; ++window) add(*window);
  if (detail_since_ns) add({*detail_since_ns, kAllTime.end_ns});
  return parts;
}

}  // namespace stepscope
