// Knows which gradients are replicas or shards, and where this rank's values of them are. Used under the step
// tracker's lock.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "capture/recorder/abi_distributed.h"
#include "capture/recorder/parameter_registry.h"

namespace stepscope {

class GradientPlacer {
 public:
  // What a reading's rows are, to be put in once they are measured.
  struct Labels {
    struct Row {
      PlacementId placement{};
      bool is_shard = false;
    };
    std::vector<Row> rows;  // Empty if no gradient has a placement.
    std::uint64_t turn = 0;

    void apply(GradientReading& reading) const;
  };

  struct Placed {
    std::vector<ss_placed_gradient> gradients;  // One for each parameter.
    Labels labels;
  };

  GradientPlacer(const ss_torch& torch, EventLog& log) : torch_(torch), log_(log) {}

  void ask(ss_place_gradients callback, void* context);
  PlacementId define(PlacementDefinition placement);
  Placed place(std::span<const LiveParameter* const> parameters, ReadPoint point);

 private:
  std::uint64_t next_turn(ReadPoint point);

  const ss_torch& torch_;
  EventLog& log_;
  ss_place_gradients place_ = nullptr;
  void* context_ = nullptr;
  std::vector<PlacementDefinition> placements_;  // From ID 1.
  std::uint64_t last_sequence_ = 0;
  std::array<std::uint64_t, raw(ReadPoint::BeforeClipping) + 1> readings_since_collective_{};
};

// A shard's statistics must not pass for the whole gradient's with a reader that does not merge them.
void mark_shards_unreadable(GradientReading& reading);

}  // namespace stepscope
