// What the gradient views show of a parameter in a step, and how many such readings become one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <variant>

#include "model/store/history.h"

namespace stepscope {

enum class Metric : std::uint8_t {
  Norm,
  Rms,
  Zeros,      // A share of the elements.
  NonFinite,  // Has the value 0 where every element is finite.
  NormBeforeClipping,
  UpdateRatio,  // From here on they are read from the weights.
  WeightRms,
  WeightZeros,
  WeightNonFinite,
};

constexpr bool is_of_weights(Metric metric) { return metric >= Metric::UpdateRatio; }
constexpr bool is_of_every_step(Metric metric) {
  return metric == Metric::Norm || metric == Metric::Rms || metric == Metric::NonFinite;
}
constexpr bool counts_zeros(Metric metric) {
  return metric == Metric::Zeros || metric == Metric::WeightZeros;
}
constexpr bool counts_non_finite(Metric metric) {
  return metric == Metric::NonFinite || metric == Metric::WeightNonFinite;
}
constexpr bool is_magnitude(Metric metric) { return !counts_zeros(metric) && !counts_non_finite(metric); }

// What a reading may be instead of a number, the most urgent first.
enum class Condition : std::uint8_t {
  NonFinite,
  Overflow,  // Non-finite in a step that GradScaler skipped, which is no fault.
  Unused,    // None in every step so far. No single reading says this; see GradientIndex.
  None,
  Zero,
  Unreadable,
  Frozen,
  Empty,  // The tensor has no elements.
};
inline constexpr std::size_t kConditionCount = 8;

// Of any number of readings, exactly. With neither a value nor a condition, nothing was measured.
struct Tally {
  static constexpr std::uint32_t kNever = std::numeric_limits<std::uint32_t>::max();

  double minimum = std::numeric_limits<double>::infinity();  // Positive for a magnitude.
  double maximum = -std::numeric_limits<double>::infinity();
  std::uint32_t first_non_finite_step = kNever;
  std::uint8_t conditions = 0;

  static constexpr std::uint8_t bit(Condition condition) { return 1U << raw(condition); }
  static Tally of(double value) { return {value, value}; }
  static Tally of(Condition condition) { return {.conditions = bit(condition)}; }

  bool has_value() const { return minimum <= maximum; }
  bool has(Condition condition) const { return (conditions & bit(condition)) != 0; }
  bool measured() const { return has_value() || conditions != 0; }
  std::optional<Condition> most_urgent() const;
  void add(const Tally& other) {
    minimum = std::min(minimum, other.minimum);
    maximum = std::max(maximum, other.maximum);
    first_non_finite_step = std::min(first_non_finite_step, other.first_non_finite_step);
    conditions |= other.conditions;
  }
  void call_none_unused();
  bool operator==(const Tally&) const = default;
};

// One parameter's readings of one metric. A copy is cheap, and stays as it is while the history grows.
class Readings {
 public:
  Readings() = default;
  Readings(const History& history, Metric metric, ParameterId parameter);

  std::size_t size() const;
  std::int64_t step_of(std::size_t index) const;
  std::size_t first_index_at(std::int64_t step) const;
  std::size_t shared_prefix(const Readings& other) const;  // How many are known to be the same in both.
  Tally at(const History& history, std::int64_t step) const;
  Tally tally_at(const History& history, std::size_t index) const;

  // Adds those from `index` on to cells of `width` steps, a power of two, as far as the cells reach.
  void add_to(std::span<Tally> cells, std::int64_t first_step, std::int64_t width, std::size_t index,
              const History& history) const;

 private:
  Metric metric_{};
  ParameterId parameter_{};
  std::variant<AppendLog<GradientSample, 64>, AppendLog<GradientSample, 16>, AppendLog<WeightSample, 16>>
      log_;
};

// Only the norm outlasts compaction, so the metrics that need more have nothing in a bucket.
Tally tally_of(const CompactedSteps& bucket, Metric metric, ParameterId parameter);

struct ReadingPlace {
  ParameterId parameter{};
  std::int64_t step = 0;
  bool operator==(const ReadingPlace&) const = default;
};

enum class Extreme : std::uint8_t { Largest, Smallest };

// The earliest reading in [first_step, end_step) with that condition or that extreme. It reads them all. A
// bucket counts whole, so the step of its extreme may lie outside the range.
std::optional<ReadingPlace> find_reading(const History& history, Metric metric,
                                         std::span<const ParameterId> parameters, std::int64_t first_step,
                                         std::int64_t end_step, std::variant<Condition, Extreme> wanted);

}  // namespace stepscope
