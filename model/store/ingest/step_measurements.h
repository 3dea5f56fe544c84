#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/store/history.h"

namespace stepscope {

// What has been measured in one step, on its way into a History. The last reading of a parameter stands.
class StepMeasurements {
 public:
  Step step;

  void take(const Scalar& scalar);
  void take(GradientReading reading);
  void take(WeightReading reading);
  void take_latest_gradients(const History& history);
  void add_as_records(std::int64_t time_ns, Summary& records) const;  // All but `step.skipped`.

  // As step `number`, which is the next one or one that is there already.
  void write(std::int64_t number, History& history);

 private:
  std::map<ParameterId, GradientSample> gradients_;
  std::map<ParameterId, GradientSample> before_clipping_;
  std::map<ParameterId, HistogramSample> gradient_histograms_;
  std::map<ParameterId, WeightSample> weights_;
  std::map<ParameterId, HistogramSample> weight_histograms_;
};

// These two give what StepMeasurements::take() would make the step or the sample from.
void add_scalars_of(const Step& step, std::int64_t time_ns, std::vector<Scalar>& scalars);
GradientRow row_of(ParameterId parameter, const GradientSample& sample);

// A count that a capture holds as a double. Zero for NaN and negative values.
std::uint64_t to_count(double value);

}  // namespace stepscope
