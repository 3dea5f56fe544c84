#include "model/store/norm_rises.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t kWindow = 5;
constexpr std::size_t kLeastPatience = 10;  // A rise has ended after so many points without a new high.
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Nothing is known beyond the last point, so its level is cautious, unless an overflow came next.
double level_at(const std::vector<NormPoint>& series, std::size_t index) {
  std::array<double, kWindow> norms{};
  bool has_overflowed = false;
  for (std::size_t i = 0; i < kWindow; ++i) {
    const std::size_t at = std::max(index + i, kWindow / 2) - (kWindow / 2);
    if (has_overflowed) {
      norms[i] = std::numeric_limits<double>::infinity();
    } else if (at < series.size()) {
      norms[i] = series[at].norm;
      has_overflowed = i >= kWindow / 2 && series[at].precedes_overflow;
    }
  }
  std::ranges::nth_element(norms, norms.begin() + (kWindow / 2));
  return norms[kWindow / 2];
}

// A run that is stopped as its norm takes off has not ended on a spike.
bool ends_climbing(const std::vector<NormPoint>& series) {
  constexpr double kSteepRise = 1.25;
  if (series.size() < kWindow) return false;
  const auto is_gentle = [](const NormPoint& from, const NormPoint& to) {
    return to.norm < kSteepRise * from.norm;
  };
  return std::adjacent_find(series.end() - kWindow, series.end(), is_gentle) == series.end();
}

// Where a series that was level turns upwards. On a log scale, that is the point farthest below a line with
// half the slope from `low` to `high`; each answer is a better `low` for the next round.
std::size_t find_foot(const std::vector<NormPoint>& series, std::size_t low, std::size_t high) {
  constexpr int kMostRounds = 8;
  const std::size_t start = low;
  for (int round = 0; round < kMostRounds; ++round) {
    const double slope = std::log(series[high].level / series[low].level) / static_cast<double>(high - low);
    const auto height = [&](std::size_t at) {
      return std::log(series[at].level) - (slope / 2 * static_cast<double>(at - low));
    };
    std::size_t foot = low;
    for (std::size_t at = low + 1; at < high; ++at) {
      if (height(at) <= height(foot)) foot = at;
    }
    if (std::exchange(low, foot) == foot) break;
  }
  // The median rounds the corner. The rise begins with the first norm above those before it.
  while (low + 1 < high && series[low + 1].norm <= median_until(series, low, &NormPoint::norm)) ++low;
  // A rise that speeds up has its sharpest corner after its first leap.
  constexpr double kLeap = 5;
  while (low > start && series[low].norm > kLeap * median_until(series, low - 1, &NormPoint::norm)) --low;
  return low;
}

}  // namespace

std::vector<NormPoint> norm_series(StepLog::Stretch steps, const std::stop_token& stop) {
  std::vector<NormPoint> series;
  for (const Step& step : steps) {
    if (stop.stop_requested()) break;
    if (step.skipped) continue;
    const double after = step.gradient_norm.value_or(0);
    const double before = step.norm_before_clipping.value_or(0);
    if (!std::isfinite(after) || !std::isfinite(before)) {
      if (!series.empty()) series.back().precedes_overflow = true;
    } else if (const double norm = std::max(after, before); norm > 0) {
      series.push_back({step.number, norm, std::abs(step.loss.value_or(kNan))});
    }
  }
  for (std::size_t i = 0; i < series.size(); ++i) series[i].level = level_at(series, i);
  if (ends_climbing(series)) series.back().level = series.back().norm;
  return series;
}

std::vector<NormRise> find_rises(const std::vector<NormPoint>& series, double factor) {
  std::vector<NormRise> rises;
  std::size_t low = 0;
  for (std::size_t at = 1; at < series.size(); ++at) {
    if (series[at].level <= series[low].level) low = at;
    if (series[at].level < factor * series[low].level) continue;
    NormRise& rise = rises.emplace_back(find_foot(series, low, at), at);
    const std::size_t patience = std::max(kLeastPatience, at - rise.foot);
    for (++at; at < series.size() && at - rise.peak <= patience; ++at) {
      if (series[at].level > series[rise.peak].level) rise.peak = at;
    }
    at = low = rise.peak;
  }
  return rises;
}

double median_until(const std::vector<NormPoint>& series, std::size_t last, double NormPoint::* field) {
  std::array<double, kWindow> values{};
  std::size_t count = 0;
  for (std::size_t at = last - std::min(last, kWindow - 1); at <= last; ++at) {
    if (!std::isnan(series[at].*field)) values[count++] = series[at].*field;
  }
  if (count == 0) return kNan;
  std::nth_element(values.begin(), values.begin() + (count / 2), values.begin() + count);
  return values[count / 2];
}

}  // namespace stepscope
