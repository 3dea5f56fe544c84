#include "model/store/digests.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

namespace stepscope {
namespace {

void add_step(const Step& step, Digest& digest) {
  const auto add = [&]<typename Value>(ValueDigest& values, const std::optional<Value>& value) {
    if (value) values.add(step.number, static_cast<double>(*value));
  };
  const auto add_norm = [&](ValueDigest& norms, std::optional<double> norm) {
    if (!step.skipped || std::isfinite(norm.value_or(0))) add(norms, norm);
  };
  const auto duration_ns = static_cast<double>(step.time.duration_ns());
  if (duration_ns > digest.duration_ns.maximum) digest.slowest_phase_ns = step.phase_ns;
  digest.duration_ns.add(step.number, duration_ns);
  for (std::size_t phase = 0; phase < kPhaseCount; ++phase) digest.phase_ns[phase] += step.phase_ns[phase];
  add_saturating(digest.gradient_pass_ns, step.gradient_pass_ns);
  add_saturating(digest.collective_ns, step.collective_ns.value_or(0));
  digest.skipped_steps += step.skipped ? 1 : 0;
  digest.detailed_steps += step.detail == StepDetail::Full ? 1 : 0;
  add(digest.loss, step.loss);
  add_norm(digest.gradient_norm, step.gradient_norm);
  add_norm(digest.norm_before_clipping, step.norm_before_clipping);
  add(digest.live_bytes, step.live_bytes);
  add(digest.peak_bytes, step.peak_bytes);
}

GradientDigest digest_of(const GradientSample& sample, const StepLog& steps) {
  GradientDigest one;
  const double norm = sample.statistics.norm();
  if (sample.state == GradientState::Unreadable) {
    one.flags = GradientDigest::kUnreadable;
  } else if (sample.state != GradientState::Measured) {
    one.flags = sample.state == GradientState::Frozen ? GradientDigest::kFrozen : GradientDigest::kNone;
  } else if (sample.statistics.count == 0) {
    one.flags = GradientDigest::kEmpty;
  } else if (norm == 0) {
    one.flags = GradientDigest::kZero;
  } else if (!std::isfinite(norm) && steps[sample.step].skipped) {
    one.flags = GradientDigest::kOverflow;
  } else {
    one.elements = sample.statistics.count;
    one.norm.add(sample.step, norm);
  }
  if (sample.carried_over) one.flags |= GradientDigest::kCarriedOver;
  if (sample.point != ReadPoint::BackwardEnd) one.flags |= GradientDigest::kClaimed;
  return one;
}

template <typename Log>
auto entries_in(const Log& log, const Digest& digest) {
  const auto at = [&](std::int64_t step) {
    return std::ranges::partition_point(log, [&](const auto& entry) { return entry.step < step; });
  };
  return std::ranges::subrange(at(digest.first_step), at(digest.end_step));
}

void add_series(const History& history, Digest& digest) {
  digest.gradients.reserve(history.gradients.size());
  for (const auto& [parameter, log] : history.gradients) {
    const auto samples = entries_in(log, digest);
    if (samples.empty()) continue;
    GradientDigest& sum = digest.gradients.emplace_back(parameter);
    for (const GradientSample& sample : samples) sum.add(digest_of(sample, history.steps));
  }
  for (const auto& [name, log] : history.logged) {
    LoggedDigest sum{name};
    for (const LoggedValue& logged : entries_in(log, digest)) sum.value.add(logged.step, logged.value);
    if (!sum.value.empty()) digest.logged.push_back(sum);
  }
  for (const auto& [device, log] : history.device_memory) {
    DeviceDigest sum{device};
    auto record = std::ranges::upper_bound(log, digest.first_step == 0 ? kAllTime.begin_ns : digest.begin_ns,
                                           {}, &DeviceMemory::time_ns);
    for (; record != log.end() && record->time_ns <= digest.end_ns; ++record) {
      const std::int64_t step = history.step_holding(record->time_ns);
      const bool ends_step = record + 1 == log.end() || record[1].time_ns > history.steps[step].time.end_ns;
      if (ends_step) sum.allocated_bytes.add(step, static_cast<double>(record->allocated_bytes));
      sum.peak_allocated_bytes.add(
          step, static_cast<double>(std::max(record->peak_allocated_bytes, record->allocated_bytes)));
      sum.reserved_bytes.add(step, static_cast<double>(record->reserved_bytes));
    }
    if (!sum.reserved_bytes.empty()) digest.devices.push_back(sum);
  }
}

template <typename Entry, typename Key>
bool is_strictly_sorted(const std::vector<Entry>& entries, Key Entry::* field) {
  return std::ranges::adjacent_find(entries, std::greater_equal(), field) == entries.end();
}

}  // namespace

Digest digest_of(const History& history, std::int64_t first_step, std::int64_t end_step) {
  // It takes in a pause before it, so that buckets and exact steps leave no time between them.
  const StepLog& steps = history.steps;
  Digest digest{.first_step = first_step,
                .end_step = end_step,
                .begin_ns = first_step > 0 ? steps[first_step - 1].time.end_ns : steps[0].time.begin_ns,
                .end_ns = steps[end_step - 1].time.end_ns};
  for (const Step& step : steps.exact_in(first_step, end_step)) add_step(step, digest);
  add_series(history, digest);
  return digest;
}

Digest merged(std::span<const CompactedSteps> buckets) {
  Digest all;
  for (const CompactedSteps& bucket : buckets) all.add(*bucket.digest);
  return all;
}

bool make_valid(Digest& digest) {
  constexpr std::int64_t kMostSteps = std::int64_t{1} << 40;
  if (digest.first_step < 0 || digest.end_step <= digest.first_step || digest.end_step > kMostSteps)
    return false;
  digest.begin_ns = clamp_time(digest.begin_ns);
  digest.end_ns = std::max(digest.begin_ns, clamp_time(digest.end_ns));
  const std::int64_t whole_ns = digest.end_ns - digest.begin_ns;
  for (auto* phases_ns : {&digest.phase_ns, &digest.slowest_phase_ns}) {
    std::int64_t left_ns = whole_ns;
    for (std::int64_t& phase_ns : *phases_ns)
      left_ns -= phase_ns = std::clamp<std::int64_t>(phase_ns, 0, left_ns);
  }
  const auto is_own = [&](std::int64_t step) { return step >= digest.first_step && step < digest.end_step; };
  const auto is_valid = [&](const ValueDigest& values) {
    if (values.non_finite > 0 && !is_own(values.first_non_finite_step)) return false;
    if (!values.has_value())
      return values.minimum == ValueDigest().minimum && values.maximum == ValueDigest().maximum;
    return std::isfinite(values.minimum) && std::isfinite(values.maximum) &&
           values.minimum <= values.maximum && is_own(values.minimum_step) && is_own(values.maximum_step);
  };
  const auto is_amount = [&](const ValueDigest& values) {
    return is_valid(values) && values.minimum >= 0 && values.maximum <= 0x1.8p62;
  };
  const auto is_valid_gradient = [&](const GradientDigest& each) {
    return is_valid(each.norm) && each.norm.minimum > 0;
  };
  const auto is_valid_device = [&](const DeviceDigest& each) {
    return is_amount(each.allocated_bytes) && is_amount(each.peak_allocated_bytes) &&
           is_amount(each.reserved_bytes);
  };
  return digest.duration_ns.has_value() && is_amount(digest.duration_ns) && is_amount(digest.live_bytes) &&
         is_amount(digest.peak_bytes) && is_valid(digest.loss) && is_valid(digest.gradient_norm) &&
         is_valid(digest.norm_before_clipping) && std::ranges::all_of(digest.gradients, is_valid_gradient) &&
         std::ranges::all_of(digest.logged, is_valid, &LoggedDigest::value) &&
         std::ranges::all_of(digest.devices, is_valid_device) &&
         is_strictly_sorted(digest.gradients, &GradientDigest::parameter) &&
         is_strictly_sorted(digest.logged, &LoggedDigest::name) &&
         is_strictly_sorted(digest.devices, &DeviceDigest::device);
}

}  // namespace stepscope
