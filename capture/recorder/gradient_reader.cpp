#include "capture/recorder/gradient_reader.h"

#include <algorithm>
#include <numeric>

#include "capture/recorder/tensor_values.h"

namespace stepscope {
namespace {

// Each chunk takes some twenty kernel launches, where the norms of all gradients together take a few.
constexpr std::int64_t kChunksInReading = 64;

void complete(GradientReading& reading, const GradientRequest& request, std::span<const Late<bool>> carried) {
  if (request.found_non_finite && request.found_non_finite->value_or(0) != 0)
    reading.point = ReadPoint::SkippedStep;
  const double scale = request.loss_scale->value_or(0);
  reading.loss_scale = scale > 0 ? scale : std::numeric_limits<double>::quiet_NaN();
  for (std::size_t i = 0; i < reading.rows.size(); ++i) {
    GradientRow& row = reading.rows[i];
    if (row.state != GradientState::Measured) continue;
    if (!(scale > 0)) {
      row = {row.parameter, GradientState::Unreadable};
      continue;
    }
    if (scale != 1) row.statistics = divided_by(row.statistics, scale);
    if (row.histogram) row.histogram->unit = 1 / scale;
    row.carried_over = !carried.empty() && carried[i] && *carried[i] == true && row.statistics.norm() != 0;
  }
}

}  // namespace

GradientRow GradientReader::read_on_host(const LiveParameter& parameter, const ss_tensor* gradient,
                                         Depth depth) const {
  if (gradient == nullptr) {
    return {parameter.id,
            torch_.requires_grad(parameter.tensor) ? GradientState::None : GradientState::Frozen};
  }
  auto histogram = depth == Depth::Histograms ? std::optional(Histogram{}) : std::nullopt;
  const auto statistics =
      measure_tensor(torch_, gradient, depth == Depth::Norms ? Thoroughness::Light : Thoroughness::Full,
                     histogram ? &*histogram : nullptr);
  if (!statistics) return {parameter.id, GradientState::Unreadable};
  return {parameter.id, GradientState::Measured, *statistics, false, std::move(histogram)};
}

// Those that have waited longest.
std::vector<bool> GradientReader::choose_for_statistics(Parameters on_device,
                                                        std::span<const ss_tensor* const> gradients) {
  std::vector<std::size_t> order(on_device.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return last_turns_[on_device[i]->id]; });
  std::vector<bool> chosen(on_device.size());
  std::int64_t chunks_left = kChunksInReading;
  ++turn_;
  for (const std::size_t i : order) {
    const std::int64_t elements = describe(torch_, gradients[i]).element_count;
    const std::int64_t chunks = (elements + DeviceReader::kChunkElements - 1) / DeviceReader::kChunkElements;
    if (chunks > chunks_left) continue;
    chunks_left -= chunks;
    chosen[i] = true;
    last_turns_[on_device[i]->id] = turn_;
  }
  return chosen;
}

std::vector<const LiveParameter*> GradientReader::read(const GradientRequest& request, Parameters parameters,
                                                       Depth depth,
                                                       std::function<void(GradientReading, bool)> deliver) {
  const auto reading = std::make_shared<GradientReading>(GradientReading{request.time_ns, request.point});
  reading->rows.reserve(parameters.size());
  std::vector<Late<bool>> carried;  // Empty if none is.
  std::vector<const LiveParameter*> in_depth;
  std::vector<const LiveParameter*> on_device;
  std::vector<GradientRow*> device_rows;
  std::vector<const ss_tensor*> gradients;
  GradientPlacer::Placed placed = placer_.place(parameters, request.point);
  for (const LiveParameter* parameter : parameters) {
    const ss_tensor* gradient = placed.gradients[reading->rows.size()].gradient;
    GradientRow& row = reading->rows.emplace_back(read_on_host(*parameter, gradient, depth));
    if (stale_.has_suspects()) carried.push_back(stale_.is_carried_over(*parameter));
    if (row.state == GradientState::Unreadable && devices_.can_read(gradient)) {
      on_device.push_back(parameter);
      device_rows.push_back(&row);
      gradients.push_back(gradient);
      row.statistics.count = describe(torch_, gradient).element_count;
    } else if (depth != Depth::Norms && !devices_.can_read(parameter->tensor)) {
      in_depth.push_back(parameter);
    }
  }

  // Norms of all, which also stand in if there is no memory for more.
  if (!gradients.empty()) {
    devices_.norms(gradients, [reading, device_rows](std::size_t index, double norm) {
      device_rows[index]->state = GradientState::Measured;
      device_rows[index]->statistics = statistics_from_norm(norm, device_rows[index]->statistics.count);
    });
  }
  const std::vector<bool> chosen =
      choose_for_statistics(depth == Depth::Norms ? Parameters{} : on_device, gradients);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (!chosen[i]) continue;
    in_depth.push_back(on_device[i]);
    devices_.measure(
        gradients[i], depth == Depth::Histograms,
        [reading, row = device_rows[i]](const Statistics& statistics, std::optional<Histogram> histogram) {
          *row = {row->parameter, GradientState::Measured, statistics, false, std::move(histogram)};
        });
  }
  devices_.then([reading, request, carried = std::move(carried), labels = std::move(placed.labels),
                 deliver = std::move(deliver)](bool late) {
    complete(*reading, request, carried);
    labels.apply(*reading);
    deliver(std::move(*reading), late);
  });
  return in_depth;
}

}  // namespace stepscope
