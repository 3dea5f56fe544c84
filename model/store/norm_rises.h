// The steep, lasting rises in a run's gradient norm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <vector>

#include "model/store/step_log.h"

namespace stepscope {

struct NormPoint {
  std::int64_t step = 0;
  double norm = 0;   // Before clipping. Finite and positive.
  double loss = 0;   // Its magnitude; NaN if unknown.
  double level = 0;  // The median of the five norms around, which a spike does not move.
  bool precedes_overflow = false;
};

// Leaves out the steps that a scaler skipped, and those without a finite norm.
std::vector<NormPoint> norm_series(StepLog::Stretch steps, const std::stop_token& stop = {});

// Indices into the series.
struct NormRise {
  std::size_t foot = 0;  // The last point before it.
  std::size_t peak = 0;
};

// Those by at least `factor`, in order. Takes linear time.
std::vector<NormRise> find_rises(const std::vector<NormPoint>& series, double factor);

// Of that field, over the five points that end at `last`; NaN if none has a value.
double median_until(const std::vector<NormPoint>& series, std::size_t last, double NormPoint::* field);

}  // namespace stepscope
