// What is read of gradients, weights and losses at the moments that the step tracker finds, and how closely.
// Used under the step tracker's lock.
#pragma once

#include "capture/recorder/anomaly_watch.h"
#include "capture/recorder/gradient_reader.h"
#include "capture/recorder/tensor_keeper.h"
#include "capture/recorder/weight_reader.h"

namespace stepscope {

class ValueRecorder {
 public:
  ValueRecorder(const ss_torch& torch, EventLog& log, const ParameterRegistry& registry, Journal& journal,
                DeviceReader& devices, TensorKeeper& keeper);

  // `began_ns` is when the work for it began. `registry_is_fresh` allows a look at the other parameters too.
  void read_gradients(ThreadWriter& writer, const GradientRequest& request,
                      GradientReader::Parameters parameters, std::int64_t began_ns, bool registry_is_fresh);
  void note_loss_scaled() { anomalies_.expect_overflows(); }
  void note_silent_units();
  void end_step(std::int64_t step) { anomalies_.observe_live_bytes(journal_.live_bytes(), step); }
  // What was begun before a pause cannot be compared with what follows it.
  void end_unrecorded_step() {
    weights.forget();
    stale.forget();
  }
  void add_loss(Scalar loss, bool late);
  void add_norm_before_clipping(const Late<double>& norm);
  // On a device, where operators are not scanned.
  void check_module_output(SpanRef call, ModuleId module, const ss_tensor* output);

  StaleGradients stale;
  WeightReader weights;
  GradientPlacer placer;

 private:
  Depth choose_depth(ReadPoint point, GradientReader::Parameters parameters);
  void read_weights(const GradientRequest& request, GradientReader::Parameters parameters);
  void watch_biases(GradientReader::Parameters parameters, std::int64_t step);
  void request_detail(const Anomaly& anomaly, std::int64_t time_ns);
  void look_closer(const Anomaly& anomaly, ReadingMoment moment);

  const ss_torch& torch_;
  EventLog& log_;
  const ParameterRegistry& registry_;
  Journal& journal_;
  DeviceReader& devices_;
  TensorKeeper& keeper_;
  GradientReader gradients_;
  AnomalyWatch anomalies_;

  // Histograms and weights are paid for out of a share of the time that has passed.
  std::int64_t credit_ns_;
  std::int64_t credited_until_ns_;
  std::int64_t step_with_histograms_ = -1;
  std::int64_t step_without_histograms_ = -1;
};

}  // namespace stepscope
