// Measures a set of gradients, on the host at once and on a device later. Used under the step tracker's lock.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "capture/recorder/gradient_placer.h"
#include "capture/recorder/stale_gradients.h"

namespace stepscope {

enum class Depth : std::uint8_t { Norms, Statistics, Histograms };

struct GradientRequest {
  std::int64_t time_ns = 0;
  ReadPoint point{};
  Late<double> loss_scale;
  Late<double> found_non_finite;  // Optional. If it turns out other than 0, the step was skipped.
};

class GradientReader {
 public:
  using Parameters = std::span<const LiveParameter* const>;

  GradientReader(const ss_torch& torch, DeviceReader& devices, const StaleGradients& stale,
                 GradientPlacer& placer)
      : torch_(torch), devices_(devices), stale_(stale), placer_(placer) {}

  // Returns those that were measured to the full `depth`: on a device, only some get more than a norm.
  std::vector<const LiveParameter*> read(const GradientRequest& request, Parameters parameters, Depth depth,
                                         std::function<void(GradientReading, bool late)> deliver);

 private:
  GradientRow read_on_host(const LiveParameter& parameter, const ss_tensor* gradient, Depth depth) const;
  std::vector<bool> choose_for_statistics(Parameters on_device, std::span<const ss_tensor* const> gradients);

  const ss_torch& torch_;
  DeviceReader& devices_;
  const StaleGradients& stale_;
  GradientPlacer& placer_;
  std::unordered_map<ParameterId, std::uint64_t> last_turns_;
  std::uint64_t turn_ = 0;
};

}  // namespace stepscope
