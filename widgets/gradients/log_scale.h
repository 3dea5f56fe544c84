#pragma once

#include <QString>

#include <vector>

namespace stepscope {

struct ScaleTick {
  double y = 0;
  QString label;
};

// A vertical logarithmic axis that holds two positive values, with a little room beyond them.
class LogScale {
 public:
  LogScale() = default;
  LogScale(double minimum, double maximum, double top_px, double bottom_px);

  double y_of(double value) const;
  std::vector<ScaleTick> ticks(double min_gap_px) const;

 private:
  double y_of_exponent(double exponent) const;

  double low_exponent_ = 0;
  double high_exponent_ = 1;
  double top_px_ = 0;
  double bottom_px_ = 0;
};

}  // namespace stepscope
