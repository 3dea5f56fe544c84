#include "widgets/gradients/log_scale.h"

#include <algorithm>
#include <cmath>

#include "widgets/shared/step_axis.h"

namespace stepscope {
namespace {

constexpr double kMinDecades = 0.8;  // Always holds two of 1, 2 and 5.

QString tick_label(int digit, int exponent) {
  if (std::abs(exponent) <= 3) return QString::number(digit * std::pow(10.0, exponent));
  return QStringLiteral("%1e%2").arg(digit).arg(exponent);
}

}  // namespace

LogScale::LogScale(double minimum, double maximum, double top_px, double bottom_px)
    : low_exponent_(std::log10(minimum)),
      high_exponent_(std::log10(maximum)),
      top_px_(top_px),
      bottom_px_(bottom_px) {
  const double decades = high_exponent_ - low_exponent_;
  const double room = std::max(decades * 0.04, (kMinDecades - decades) / 2);
  low_exponent_ -= room;
  high_exponent_ += room;
}

double LogScale::y_of_exponent(double exponent) const {
  return std::lerp(bottom_px_, top_px_, (exponent - low_exponent_) / (high_exponent_ - low_exponent_));
}

double LogScale::y_of(double value) const { return y_of_exponent(std::log10(value)); }

std::vector<ScaleTick> LogScale::ticks(double min_gap_px) const {
  const double decade_px = (bottom_px_ - top_px_) / (high_exponent_ - low_exponent_);
  if (decade_px <= 0) return {};
  const std::int64_t stride = round_up_to_nice(min_gap_px / decade_px);
  const bool subdivide = decade_px * std::log10(2.0) >= min_gap_px;
  std::vector<ScaleTick> ticks;
  for (auto exponent = static_cast<int>(std::floor(low_exponent_)); exponent <= high_exponent_; ++exponent) {
    for (const int digit : {1, 2, 5}) {
      const double position = exponent + std::log10(digit);
      const bool wanted = digit == 1 ? exponent % stride == 0 : subdivide;
      if (wanted && position >= low_exponent_ && position <= high_exponent_) {
        ticks.push_back({y_of_exponent(position), tick_label(digit, exponent)});
      }
    }
  }
  return ticks;
}

}  // namespace stepscope
