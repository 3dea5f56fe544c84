#include "capture/recorder/value_recorder.h"

#include <algorithm>
#include <cmath>

#include "capture/recorder/clock.h"
#include "capture/recorder/tensor_values.h"
#include "capture/recorder/unit_activity.h"
#include "model/format/observation_kind.h"

namespace stepscope {
namespace {

constexpr std::int64_t kNsPerCreditNs = 33;  // 3% of the time.
constexpr std::int64_t kMostCreditNs = 250'000'000;
// Estimated rather than timed, so that a busy machine does not lose its histograms.
constexpr std::int64_t kHostElementCostNs = 4;
constexpr std::int64_t kHostTensorCostNs = 5'000;
constexpr std::int64_t kThriftWhileWatching = 12;  // --watch-nan spends its time on operators.
constexpr std::int64_t kDeviceReadingCostNs = 20'000'000;
constexpr std::int64_t kDeviceTensorCostNs = 300'000;

constexpr std::int64_t kMostElementsOfBias = 1 << 14;

constexpr int kMostWeightsKept = 4;
// On a device, the samples of weights come back through pinned memory, which torch never gives back.
constexpr std::int64_t kDeviceSampleThinning = 16;

}  // namespace

ValueRecorder::ValueRecorder(const ss_torch& torch, EventLog& log, const ParameterRegistry& registry,
                             Journal& journal, DeviceReader& devices, TensorKeeper& keeper)
    : stale(torch, devices),
      weights(torch, devices, journal),
      placer(torch, log),
      torch_(torch),
      log_(log),
      registry_(registry),
      journal_(journal),
      devices_(devices),
      keeper_(keeper),
      gradients_(torch, devices, stale, placer),
      credit_ns_(kMostCreditNs),
      credited_until_ns_(log.begin_ns) {}

Depth ValueRecorder::choose_depth(ReadPoint point, GradientReader::Parameters parameters) {
  if (!log_.detailed || point == ReadPoint::BeforeClipping) return Depth::Norms;
  const std::int64_t step = journal_.step_number();
  const std::int64_t time_ns = now_ns();
  credit_ns_ = std::min(
      kMostCreditNs, credit_ns_ + ((time_ns - std::exchange(credited_until_ns_, time_ns)) / kNsPerCreditNs));
  // All the readings of a step are alike.
  if (step == step_without_histograms_ || (step != step_with_histograms_ && credit_ns_ <= 0)) {
    step_without_histograms_ = step;
    return Depth::Statistics;
  }
  step_with_histograms_ = step;
  std::int64_t device_cost_ns = 0;
  for (const LiveParameter* parameter : parameters) {
    if (!torch_.requires_grad(parameter->tensor)) continue;
    if (devices_.can_read(parameter->tensor)) {
      device_cost_ns += kDeviceTensorCostNs;
    } else {
      credit_ns_ -=
          (log_.settings.watch_nan ? kThriftWhileWatching : 1) *
          (kHostTensorCostNs + (kHostElementCostNs * describe(torch_, parameter->tensor).element_count));
    }
  }
  credit_ns_ -= std::min(device_cost_ns, kDeviceReadingCostNs);
  return Depth::Histograms;
}

void ValueRecorder::read_gradients(ThreadWriter& writer, const GradientRequest& request,
                                   GradientReader::Parameters parameters, std::int64_t began_ns,
                                   bool registry_is_fresh) {
  if (parameters.empty()) return;
  const std::int64_t step = journal_.step_number();
  const Depth depth = choose_depth(request.point, parameters);
  const auto in_depth =
      gradients_.read(request, parameters, depth, [this, step](GradientReading reading, bool late) {
        anomalies_.observe(reading, step);
        mark_shards_unreadable(reading);
        journal_.add(std::move(reading), late);
      });
  if (depth == Depth::Histograms) read_weights(request, in_depth);
  if (request.point != ReadPoint::BeforeClipping) watch_biases(parameters, step);
  devices_.send();

  const ReadingMoment moment{request.time_ns, step, request.point,
                             request.loss_scale->value_or(std::numeric_limits<double>::quiet_NaN()),
                             request.loss_scale};
  if (request.point != ReadPoint::BeforeClipping) keeper_.at_reading(moment, parameters);
  for (const LiveParameter* parameter : depth == Depth::Norms ? GradientReader::Parameters{} : parameters) {
    writer.write_binding({.parameter = parameter->id, .role = BindingRole::Gradient},
                         describe(torch_, torch_.gradient(parameter->tensor)));
  }
  // From a device the news comes late, and the closer look is at the step then running.
  if (const auto anomaly = registry_is_fresh ? anomalies_.take() : std::nullopt)
    look_closer(*anomaly, moment);
  journal_.add(
      Scalar{request.time_ns, ScalarKind::GradientPassNs, {}, static_cast<double>(now_ns() - began_ns)});
}

void ValueRecorder::read_weights(const GradientRequest& request, GradientReader::Parameters parameters) {
  const std::int64_t model_bytes = registry_.trainable_bytes();
  for (const LiveParameter* parameter : parameters) {
    if (!torch_.requires_grad(parameter->tensor)) continue;
    weights.read_before_update(
        *parameter, request.time_ns, request.point,
        model_bytes * (devices_.can_read(parameter->tensor) ? kDeviceSampleThinning : 1));
  }
}

void ValueRecorder::watch_biases(GradientReader::Parameters parameters, std::int64_t step) {
  for (const LiveParameter* parameter : parameters) {
    const ss_tensor* gradient = torch_.gradient(parameter->tensor);
    const ss_tensor_view view = describe(torch_, gradient);
    if (view.dimensions != 1 || view.element_count < UnitActivity::kFewestUnits ||
        view.element_count > kMostElementsOfBias) {
      continue;
    }
    if (const auto share = share_of_zeros(view))
      anomalies_.observe_bias(parameter->id, *share, step, log_.detailed);
  }
}

void ValueRecorder::request_detail(const Anomaly& anomaly, std::int64_t time_ns) {
  journal_.request_detail(anomaly.reason, {.time_ns = time_ns,
                                           .parameter = anomaly.silenced_bias,
                                           .count = static_cast<std::uint64_t>(anomaly.detailed_steps),
                                           .text = anomaly.description});
}

void ValueRecorder::note_silent_units() {
  if (const auto anomaly = anomalies_.observe_silent_units(journal_.step_number()))
    request_detail(*anomaly, now_ns());
}

void ValueRecorder::look_closer(const Anomaly& anomaly, ReadingMoment moment) {
  if (moment.point == ReadPoint::BeforeClipping) moment.point = ReadPoint::BackwardEnd;
  request_detail(anomaly, moment.time_ns);
  const std::vector<LiveParameter>& all = registry_.parameters();
  for (const ParameterId offender : anomaly.offenders) {
    const auto found = std::ranges::find(all, offender, &LiveParameter::id);
    const ss_tensor* gradient = found == all.end() ? nullptr : torch_.gradient(found->tensor);
    if (gradient != nullptr) keeper_.at_anomaly(moment, {offender, BindingRole::Gradient}, gradient);
  }
  if (anomaly.reason != DetailReason::NonFinite) return;
  // A weight or running statistic that is bad already explains the rest.
  int kept = 0;
  for (const LiveParameter& parameter : all) {
    if (weights.read_now(parameter, moment.time_ns) && kept++ < kMostWeightsKept) {
      keeper_.at_anomaly(moment, {parameter.id, BindingRole::Value}, parameter.tensor);
    }
  }
  devices_.send();
}

void ValueRecorder::add_loss(Scalar loss, bool late) {
  anomalies_.observe_loss(loss.value);
  journal_.add(loss, late);
}

void ValueRecorder::add_norm_before_clipping(const Late<double>& norm) {
  devices_.then([this, norm, time_ns = now_ns(), step = journal_.step_number()](bool late) {
    if (!*norm) return;
    anomalies_.observe_norm_before_clipping(**norm, step);
    journal_.add(Scalar{time_ns, ScalarKind::NormBeforeClipping, {}, **norm}, late);
  });
}

void ValueRecorder::check_module_output(SpanRef call, ModuleId module, const ss_tensor* output) {
  const ss_tensor_view view = describe(torch_, output);
  // The norm of a tensor with gaps goes through a copy in double.
  if (!devices_.can_read(output) || devices_.is_busy() ||
      (!view.dense && view.element_count > DeviceReader::kChunkElements)) {
    return;
  }
  const Observation seen{.time_ns = now_ns(),
                         .kind = ObservationKind::NonFiniteModuleOutput,
                         .module = module,
                         .span = call,
                         .total = static_cast<std::uint64_t>(view.element_count)};
  devices_.norms({&output, 1}, [this, seen](std::size_t /*index*/, double norm) {
    if (std::isfinite(norm)) return;
    Observation found = seen;
    found.value = norm;
    log_.observations.push(std::move(found));
  });
}

}  // namespace stepscope
