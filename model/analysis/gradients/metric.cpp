#include "model/analysis/gradients/metric.h"

#include <bit>
#include <cmath>
#include <vector>

#include "model/format/digest.h"

namespace stepscope {
namespace {

Tally non_finite_at(std::int64_t step) {
  return {
      .first_non_finite_step = static_cast<std::uint32_t>(std::min<std::int64_t>(step, Tally::kNever - 1)),
      .conditions = Tally::bit(Condition::NonFinite)};
}

Tally magnitude(double value, std::int64_t step) {
  if (!std::isfinite(value)) return non_finite_at(step);
  return value > 0 ? Tally::of(value) : Tally::of(Condition::Zero);
}

Tally tally_of(const Statistics& statistics, Metric metric, std::int64_t step) {
  if (statistics.count == 0) return Tally::of(Condition::Empty);
  if (statistics.nans > 0 || statistics.infinities > 0) return non_finite_at(step);
  const auto count = static_cast<double>(statistics.count);
  if (counts_non_finite(metric)) return Tally::of(0.0);
  if (counts_zeros(metric)) {
    const bool all_zero =
        statistics.full ? statistics.zeros >= statistics.count : statistics.sum_squares == 0;
    if (all_zero) return Tally::of(Condition::Zero);
    return statistics.full ? Tally::of(static_cast<double>(statistics.zeros) / count) : Tally{};
  }
  const bool is_mean = metric == Metric::Rms || metric == Metric::WeightRms;
  return magnitude(std::sqrt(is_mean ? statistics.sum_squares / count : statistics.sum_squares), step);
}

Condition condition_of(GradientState state) {
  if (state == GradientState::Unreadable) return Condition::Unreadable;
  return state == GradientState::Frozen ? Condition::Frozen : Condition::None;
}

bool was_skipped(const History& history, std::int64_t step) {
  return step < std::ssize(history.steps) && history.steps[step].skipped;
}

Tally tally_of(const GradientSample& sample, Metric metric, ParameterId /*parameter*/,
               const History& history) {
  if (is_of_weights(metric) && sample.state != GradientState::Frozen) return {};
  if (sample.state != GradientState::Measured) return Tally::of(condition_of(sample.state));
  const Tally tally = tally_of(sample.statistics, metric, sample.step);
  const bool overflowed = tally.has(Condition::NonFinite) && was_skipped(history, sample.step);
  return overflowed ? Tally::of(Condition::Overflow) : tally;
}

Tally tally_of(const WeightSample& sample, Metric metric, ParameterId parameter, const History& history) {
  if (metric != Metric::UpdateRatio || sample.statistics.count == 0)
    return tally_of(sample.statistics, metric, sample.step);
  if (sample.update && sample.update->change_sum_squares != 0) {
    // A weight that starts at zero has no ratio, which is no fault of the training.
    const bool from_zero =
        sample.update->before_sum_squares == 0 && std::isfinite(sample.update->change_sum_squares);
    return from_zero ? Tally{} : magnitude(sample.update->ratio(), sample.step);
  }
  const GradientSample* gradient = history.gradient_at(parameter, sample.step);
  if (gradient != nullptr && gradient->state != GradientState::Measured)
    return Tally::of(condition_of(gradient->state));
  if (was_skipped(history, sample.step)) return Tally::of(Condition::Overflow);
  return sample.update ? Tally::of(Condition::Zero) : Tally{};
}

template <typename Log>
Log log_of(const std::map<ParameterId, Log>& logs, ParameterId parameter) {
  const auto found = logs.find(parameter);
  return found == logs.end() ? Log{} : found->second;
}

// Steps do not read a frozen weight. Its gradient's log then tells why there is no value.
bool is_unread_since_frozen(const History& history, Metric metric, ParameterId parameter) {
  const auto gradients = log_of(history.gradients, parameter);
  if (history.weights.empty() || gradients.empty() || gradients.back().state != GradientState::Frozen)
    return false;
  return std::ranges::none_of(log_of(history.weights, parameter), [&](const WeightSample& sample) {
    return metric != Metric::UpdateRatio || sample.update;
  });
}

// Higher is nearer to what is wanted; none if the reading is not of that kind at all.
std::optional<double> fitness(const Tally& tally, std::variant<Condition, Extreme> wanted) {
  if (const auto* condition = std::get_if<Condition>(&wanted)) {
    const bool has = tally.has(*condition == Condition::Unused ? Condition::None : *condition);
    return has ? std::optional(0.0) : std::nullopt;
  }
  if (!tally.has_value()) return std::nullopt;
  return std::get<Extreme>(wanted) == Extreme::Largest ? tally.maximum : -tally.minimum;
}

// Of the other conditions, a bucket knows only that they occurred.
std::int64_t step_of_wanted(const ValueDigest& norm, std::variant<Condition, Extreme> wanted,
                            std::int64_t otherwise) {
  if (const auto* condition = std::get_if<Condition>(&wanted))
    return *condition == Condition::NonFinite ? norm.first_non_finite_step : otherwise;
  if (!norm.has_value()) return otherwise;
  return std::get<Extreme>(wanted) == Extreme::Largest ? norm.maximum_step : norm.minimum_step;
}

}  // namespace

std::optional<Condition> Tally::most_urgent() const {
  if (conditions == 0) return std::nullopt;
  return static_cast<Condition>(std::countr_zero(conditions));
}

void Tally::call_none_unused() {
  if (has(Condition::None)) conditions = (conditions & ~bit(Condition::None)) | bit(Condition::Unused);
}

Readings::Readings(const History& history, Metric metric, ParameterId parameter)
    : metric_(metric), parameter_(parameter) {
  if (is_of_weights(metric) && !is_unread_since_frozen(history, metric, parameter)) {
    log_ = log_of(history.weights, parameter);
  } else if (metric == Metric::NormBeforeClipping) {
    log_ = log_of(history.gradients_before_clipping, parameter);
  } else {
    log_ = log_of(history.gradients, parameter);
  }
}

std::size_t Readings::size() const {
  return std::visit([](const auto& log) { return log.size(); }, log_);
}

std::int64_t Readings::step_of(std::size_t index) const {
  return std::visit([&](const auto& log) { return log[index].step; }, log_);
}

std::size_t Readings::first_index_at(std::int64_t step) const {
  const auto search = [&](const auto& log) -> std::size_t {
    if (log.empty() || step <= log.front().step) return 0;
    // Most logs have an entry for every step, which tells where to look.
    const auto guess = static_cast<std::size_t>(step - log.front().step);
    if (guess < log.size() && log[guess].step == step) return guess;
    return std::ranges::partition_point(log, [&](const auto& each) { return each.step < step; }) -
           log.begin();
  };
  return std::visit(search, log_);
}

// A correction copies the blocks that it changes, and each log keeps its own alive. So equal addresses mean
// equal entries.
std::size_t Readings::shared_prefix(const Readings& other) const {
  if (log_.index() != other.log_.index()) return 0;
  const auto compare =
      [&]<typename Sample, std::size_t kBlockSize>(const AppendLog<Sample, kBlockSize>& log) {
        const auto& others = std::get<AppendLog<Sample, kBlockSize>>(other.log_);
        const std::size_t count = std::min(log.size(), others.size());
        std::size_t shared = 0;
        while (shared < count && &log[shared] == &others[shared]) shared += kBlockSize;
        return std::min(shared, count);
      };
  return std::visit(compare, log_);
}

Tally Readings::at(const History& history, std::int64_t step) const {
  Tally tally;
  add_to({&tally, 1}, step, 1, first_index_at(step), history);
  return tally;
}

Tally Readings::tally_at(const History& history, std::size_t index) const {
  return std::visit([&](const auto& log) { return tally_of(log[index], metric_, parameter_, history); },
                    log_);
}

void Readings::add_to(std::span<Tally> cells, std::int64_t first_step, std::int64_t width, std::size_t index,
                      const History& history) const {
  const int shift = std::countr_zero(static_cast<std::uint64_t>(width));
  const auto add = [&](const auto& log) {
    for (; index < log.size(); ++index) {
      const auto& sample = log[index];
      const auto cell = static_cast<std::size_t>(sample.step - first_step) >> shift;
      if (cell >= cells.size()) return;
      cells[cell].add(tally_of(sample, metric_, parameter_, history));
    }
  };
  std::visit(add, log_);
}

Tally tally_of(const CompactedSteps& bucket, Metric metric, ParameterId parameter) {
  const GradientDigest* gradient = is_of_every_step(metric) ? bucket.digest->gradient_of(parameter) : nullptr;
  if (gradient == nullptr) return {};
  const ValueDigest& norm = gradient->norm;
  Tally tally = norm.non_finite > 0 ? non_finite_at(norm.first_non_finite_step) : Tally{};
  for (const auto& [flag, condition] :
       {std::pair<std::uint8_t, Condition>(GradientDigest::kNone, Condition::None),
        {GradientDigest::kFrozen, Condition::Frozen},
        {GradientDigest::kUnreadable, Condition::Unreadable},
        {GradientDigest::kOverflow, Condition::Overflow},
        {GradientDigest::kEmpty, Condition::Empty}}) {
    if (gradient->has(flag)) tally.add(Tally::of(condition));
  }
  if (counts_non_finite(metric)) {
    if (norm.has_value() || gradient->has(GradientDigest::kZero)) tally.add(Tally::of(0.0));
    return tally;
  }
  if (gradient->has(GradientDigest::kZero)) tally.add(Tally::of(Condition::Zero));
  const double divisor = metric == Metric::Rms ? std::sqrt(static_cast<double>(gradient->elements)) : 1;
  if (norm.has_value() && divisor > 0) tally.add({norm.minimum / divisor, norm.maximum / divisor});
  return tally;
}

std::optional<ReadingPlace> find_reading(const History& history, Metric metric,
                                         std::span<const ParameterId> parameters, std::int64_t first_step,
                                         std::int64_t end_step, std::variant<Condition, Extreme> wanted) {
  std::optional<ReadingPlace> best;
  double best_fitness = 0;
  const auto consider = [&](ReadingPlace place, double fit) {
    if (best && std::pair(fit, -place.step) <= std::pair(best_fitness, -best->step)) return;
    best = place;
    best_fitness = fit;
  };
  for (const ParameterId parameter : parameters) {
    const Readings readings(history, metric, parameter);
    const std::size_t end = readings.first_index_at(end_step);
    for (std::size_t index = readings.first_index_at(first_step); index < end; ++index) {
      if (const auto fit = fitness(readings.tally_at(history, index), wanted))
        consider({parameter, readings.step_of(index)}, *fit);
    }
    for (const CompactedSteps& bucket : history.steps.compacted_in(first_step, end_step)) {
      const auto fit = fitness(tally_of(bucket, metric, parameter), wanted);
      if (!fit) continue;
      const ValueDigest& norm = bucket.digest->gradient_of(parameter)->norm;
      consider({parameter, step_of_wanted(norm, wanted, std::max(first_step, bucket.first_step))}, *fit);
    }
  }
  return best;
}

}  // namespace stepscope
