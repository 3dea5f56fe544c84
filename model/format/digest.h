// What is kept of old steps: their extremes, with the steps that had them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "model/format/step_rule.h"
#include "model/format/summary.h"

namespace stepscope {

// Of one number over any steps. Ties go to the earlier step.
struct ValueDigest {
  std::uint64_t count = 0;  // Of finite values. The next five fields are of those.
  double sum = 0;
  double minimum = std::numeric_limits<double>::infinity();
  double maximum = -std::numeric_limits<double>::infinity();
  std::int64_t minimum_step = 0;
  std::int64_t maximum_step = 0;
  std::uint64_t non_finite = 0;
  std::int64_t first_non_finite_step = 0;

  bool has_value() const { return count > 0; }
  bool empty() const { return count == 0 && non_finite == 0; }
  double mean() const { return sum / static_cast<double>(count); }
  void add(std::int64_t step, double value);
  void add(const ValueDigest& other);
  bool operator==(const ValueDigest&) const = default;
};

struct GradientDigest {
  // What it was in some step. Stored in captures: append only.
  static constexpr std::uint8_t kZero = 1;
  static constexpr std::uint8_t kNone = 2;
  static constexpr std::uint8_t kFrozen = 4;
  static constexpr std::uint8_t kUnreadable = 8;
  static constexpr std::uint8_t kOverflow = 16;  // Non-finite in a step that GradScaler skipped.
  static constexpr std::uint8_t kEmpty = 32;
  static constexpr std::uint8_t kCarriedOver = 64;
  static constexpr std::uint8_t kClaimed = 128;  // Read at an optimizer's step.

  ParameterId parameter{};
  std::uint8_t flags = 0;
  std::uint64_t elements = 0;  // Where `norm` has a value. Zero if the count varied.
  ValueDigest norm;            // Without zeros and overflows.

  bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  void add(const GradientDigest& other);
  bool operator==(const GradientDigest&) const = default;
};

struct LoggedDigest {
  StringId name{};
  ValueDigest value;
  bool operator==(const LoggedDigest&) const = default;
};

struct DeviceDigest {
  std::int32_t device = 0;
  ValueDigest allocated_bytes;
  ValueDigest peak_allocated_bytes;
  ValueDigest reserved_bytes;
  bool operator==(const DeviceDigest&) const = default;
};

// Stands for the steps [first_step, end_step), which took the time (begin_ns, end_ns].
struct Digest {
  std::int64_t first_step = 0;
  std::int64_t end_step = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t skipped_steps = 0;
  std::uint64_t detailed_steps = 0;                // Wholly so.
  std::array<std::int64_t, 4> phase_ns{};          // Sums, by Phase.
  std::array<std::int64_t, 4> slowest_phase_ns{};  // Of the step `duration_ns.maximum_step`.
  std::int64_t gradient_pass_ns = 0;
  std::int64_t collective_ns = 0;
  ValueDigest duration_ns;
  ValueDigest loss;
  ValueDigest gradient_norm;  // These two leave out the overflows of skipped steps.
  ValueDigest norm_before_clipping;
  ValueDigest live_bytes;
  ValueDigest peak_bytes;
  std::vector<GradientDigest> gradients;  // These three are sorted by their first field.
  std::vector<LoggedDigest> logged;
  std::vector<DeviceDigest> devices;

  std::int64_t step_count() const { return end_step - first_step; }
  const GradientDigest* gradient_of(ParameterId parameter) const;
  const ValueDigest* logged_as(StringId name) const;
  const DeviceDigest* memory_of(std::int32_t device) const;
  void add(const Digest& later);  // An empty one, with no steps, takes the other's place.
  bool operator==(const Digest&) const = default;
};

inline constexpr std::array kStepValues{&Digest::duration_ns,   &Digest::loss,
                                        &Digest::gradient_norm, &Digest::norm_before_clipping,
                                        &Digest::live_bytes,    &Digest::peak_bytes};

// All that a stream's summaries have said up to some frame, in bounded room. It takes their place: the next
// summary goes on from it.
struct CompactedHistory {
  std::vector<Digest> digests;  // In order. The steps between and after them are exact.
  // The exact steps, and whatever has not been given to a step yet. Here UserStep marks end the steps.
  Summary records;
  std::vector<std::int64_t> hyperparameter_steps;  // From when each of `records.hyperparameters` is in force.
  StepRuleState rule;
  std::uint64_t forgotten_records = 0;
  bool operator==(const CompactedHistory&) const = default;
};

}  // namespace stepscope
