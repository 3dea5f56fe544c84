// One quantity in two runs, and whether the difference is more than noise.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace stepscope {

// In the order of how much they matter to a reader.
enum class Verdict : std::uint8_t { Changed, Added, Removed, Unknown, Noise, Same };
std::string_view verdict_name(Verdict verdict);

struct Change {
  std::optional<double> a;  // None where the run has no such thing.
  std::optional<double> b;
  std::optional<double> margin;  // Half the width of the difference's 99% interval.
  Verdict verdict = Verdict::Same;

  double difference() const { return b.value_or(0) - a.value_or(0); }
};

// What two runs of the same code may differ by, beyond the noise that their steps show.
struct Tolerance {
  double share = 0;  // Of the smaller mean.
  double least = 0;
};

// Compares the means of values that are in step order. Neighbouring steps are alike, so the noise is
// estimated from batches of them.
Change compare_steps(std::span<const double> a, std::span<const double> b, Tolerance tolerance);

Change compare_exactly(std::optional<double> a, std::optional<double> b);

bool comes_before(const Change& left, const Change& right);  // Changes first, and the largest of them.

}  // namespace stepscope
