#include "model/analysis/compacted_json.h"

#include <string>
#include <utility>

#include "model/analysis/inventory.h"
#include "model/format/digest.h"

namespace stepscope {
namespace {

Json values_json(const ValueDigest& values, double unit = 1) {
  if (values.empty()) return {};
  const auto if_any = [&](auto value) { return values.has_value() ? Json(value) : Json(); };
  return {{"count", values.count},
          {"minimum", if_any(values.minimum / unit)},
          {"minimum_step", if_any(values.minimum_step)},
          {"maximum", if_any(values.maximum / unit)},
          {"maximum_step", if_any(values.maximum_step)},
          {"mean", values.has_value() ? number(values.mean() / unit) : Json()},
          {"non_finite", values.non_finite},
          {"first_non_finite_step", values.non_finite > 0 ? Json(values.first_non_finite_step) : Json()}};
}

Json bucket_json(const Process& process, const Digest& digest) {
  constexpr double kNsPerUs = 1000;
  Json phases;
  for (std::size_t phase = 0; phase < kPhaseCount; ++phase)
    phases[kStepPartNames[phase]] = microseconds(digest.phase_ns[phase]);
  Json logged = Json::object();
  for (const auto& [name, values] : digest.logged)
    logged[std::string(process.catalog.text(name))] = values_json(values);
  Json devices = Json::array();
  for (const DeviceDigest& device : digest.devices) {
    devices.push_back({{"device", device.device},
                       {"live_bytes", values_json(device.allocated_bytes)},
                       {"peak_bytes", values_json(device.peak_allocated_bytes)},
                       {"reserved_bytes", values_json(device.reserved_bytes)}});
  }
  return {{"first_step", digest.first_step},
          {"last_step", digest.end_step - 1},
          {"begin_us", microseconds(digest.begin_ns - process.time.begin_ns)},
          {"end_us", microseconds(digest.end_ns - process.time.begin_ns)},
          {"detailed", digest.detailed_steps},
          {"skipped", digest.skipped_steps},
          {"duration_us", values_json(digest.duration_ns, kNsPerUs)},
          {"total_phases_us", std::move(phases)},
          {"loss", values_json(digest.loss)},
          {"gradient_norm", values_json(digest.gradient_norm)},
          {"norm_before_clipping", values_json(digest.norm_before_clipping)},
          {"live_bytes", values_json(digest.live_bytes)},
          {"peak_bytes", values_json(digest.peak_bytes)},
          {"devices", std::move(devices)},
          {"logged", std::move(logged)}};
}

Json conditions_json(const GradientDigest& gradient) {
  Json list = Json::array();
  for (const auto& [flag, name] : {std::pair<std::uint8_t, const char*>(GradientDigest::kZero, "zero"),
                                   {GradientDigest::kNone, "none"},
                                   {GradientDigest::kFrozen, "frozen"},
                                   {GradientDigest::kUnreadable, "unreadable"},
                                   {GradientDigest::kOverflow, "overflow"},
                                   {GradientDigest::kEmpty, "empty"},
                                   {GradientDigest::kCarriedOver, "carried_over"}}) {
    if (gradient.has(flag)) list.push_back(name);
  }
  return list;
}

}  // namespace

void add_compacted_json(const Process& process, Json& report) {
  Json buckets = Json::array();
  for (const CompactedSteps& bucket : process.history.steps.compacted())
    buckets.push_back(bucket_json(process, *bucket.digest));
  report["compacted_steps"] = compacted_steps(process.history);
  report["compacted_history"] = std::move(buckets);
  report["forgotten_records"] = process.history.forgotten_records;
}

Json compacted_gradients_json(const History& history, ParameterId parameter) {
  Json list = Json::array();
  for (const auto [first_step, last_step] : compacted_steps(history)) {
    GradientDigest sum;
    for (const CompactedSteps& bucket : history.steps.compacted_in(first_step, last_step + 1)) {
      if (const GradientDigest* part = bucket.digest->gradient_of(parameter)) sum.add(*part);
    }
    if (sum == GradientDigest()) continue;
    list.push_back({{"first_step", first_step},
                    {"last_step", last_step},
                    {"norm", values_json(sum.norm)},
                    {"also", conditions_json(sum)}});
  }
  return list;
}

}  // namespace stepscope
