#include "capture/recorder/gradient_placer.h"

#include <utility>

namespace stepscope {
namespace {

constexpr std::size_t kMostPlacements = 1024;
constexpr int kBitsForReadings = 24;

}  // namespace

void GradientPlacer::Labels::apply(GradientReading& reading) const {
  reading.turn = turn;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    reading.rows[i].placement = rows[i].placement;
    reading.rows[i].is_shard = rows[i].is_shard && reading.rows[i].state == GradientState::Measured;
  }
}

void GradientPlacer::ask(ss_place_gradients callback, void* context) {
  place_ = callback;
  context_ = context;
}

PlacementId GradientPlacer::define(PlacementDefinition placement) {
  for (const PlacementDefinition& known : placements_) {
    placement.id = known.id;
    if (placement == known) return known.id;
  }
  if (placements_.size() == kMostPlacements) return PlacementId::None;
  placement.id = PlacementId(placements_.size() + 1);
  log_.definitions.define(placements_.emplace_back(std::move(placement)));
  return placements_.back().id;
}

GradientPlacer::Placed GradientPlacer::place(std::span<const LiveParameter* const> parameters,
                                             ReadPoint point) {
  Placed placed;
  placed.gradients.reserve(parameters.size());
  for (const LiveParameter* parameter : parameters)
    placed.gradients.push_back({parameter->tensor, torch_.gradient(parameter->tensor)});
  if (place_ == nullptr) return placed;

  place_(context_, placed.gradients.data(), placed.gradients.size());
  bool has_shards = false;
  for (const ss_placed_gradient& gradient : placed.gradients) {
    const bool is_known = gradient.placement > 0 && gradient.placement <= placements_.size();
    const bool is_shard = is_known && !placements_[gradient.placement - 1].shard_ranks.empty();
    placed.labels.rows.push_back({PlacementId{is_known ? gradient.placement : 0}, is_shard});
    has_shards = has_shards || is_shard;
  }
  if (has_shards) placed.labels.turn = next_turn(point);
  return placed;
}

// By the last collective rather than the step, which ranks that began to record at different times count
// differently.
std::uint64_t GradientPlacer::next_turn(ReadPoint point) {
  const std::uint64_t sequence = log_.collectives.last_sequence();
  if (std::exchange(last_sequence_, sequence) != sequence) readings_since_collective_ = {};
  return (sequence << kBitsForReadings) + ++readings_since_collective_[raw(point)];
}

void mark_shards_unreadable(GradientReading& reading) {
  for (GradientRow& row : reading.rows) {
    if (row.is_shard) row.state = GradientState::Unreadable;
  }
}

}  // namespace stepscope
