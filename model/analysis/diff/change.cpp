#include "model/analysis/diff/change.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t kFewestBatches = 3;
constexpr std::size_t kMostBatches = 10;
// Student's t for 99%, two-sided, from kFewestBatches on.
constexpr std::array<double, kMostBatches - kFewestBatches + 1> kStudentByBatches{9.925, 5.841, 4.604, 4.032,
                                                                                  3.707, 3.499, 3.355, 3.250};

std::optional<double> mean_of(std::span<const double> values) {
  if (values.empty()) return std::nullopt;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double margin_of(std::span<const double> values) {
  const std::size_t batches = std::min(values.size(), kMostBatches);
  const double mean = *mean_of(values);
  double squares = 0;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    const std::size_t first = batch * values.size() / batches;
    const std::size_t end = (batch + 1) * values.size() / batches;
    squares += std::pow(*mean_of(values.subspan(first, end - first)) - mean, 2);
  }
  return kStudentByBatches[batches - kFewestBatches] *
         std::sqrt(squares / static_cast<double>(batches * (batches - 1)));
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr std::array kNames{"changed", "added", "removed", "unknown", "noise", "same"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Change compare_exactly(std::optional<double> a, std::optional<double> b) {
  const Verdict unequal = !a ? Verdict::Added : !b ? Verdict::Removed : Verdict::Changed;
  return {.a = a, .b = b, .verdict = a == b ? Verdict::Same : unequal};
}

Change compare_steps(std::span<const double> a, std::span<const double> b, Tolerance tolerance) {
  Change change = compare_exactly(mean_of(a), mean_of(b));
  if (change.verdict != Verdict::Changed) return change;
  if (std::min(a.size(), b.size()) < kFewestBatches) {
    change.verdict = Verdict::Unknown;
    return change;
  }
  change.margin = std::hypot(margin_of(a), margin_of(b));
  const double tolerated = std::max(tolerance.least, tolerance.share * std::min(*change.a, *change.b));
  if (std::abs(change.difference()) <= *change.margin + tolerated) change.verdict = Verdict::Noise;
  return change;
}

bool comes_before(const Change& left, const Change& right) {
  const auto order = [](const Change& change) {
    return std::pair(change.verdict > Verdict::Removed, -std::abs(change.difference()));
  };
  return order(left) < order(right);
}

}  // namespace stepscope
