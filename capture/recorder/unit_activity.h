// Follows which units of a layer get past the ReLU after it. One for each thread.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "capture/recorder/abi.h"
#include "capture/recorder/observation_queue.h"
#include "model/format/operator_traits.h"

namespace stepscope {

class UnitActivity {
 public:
  static constexpr std::int64_t kFewestUnits = 8;
  static constexpr double kSuspiciousShare = 2.0 / 3;  // Of units that are silent for a whole batch.
  static constexpr std::int64_t kStepsToConfirm = 8;

  // An outermost operator that has ended.
  struct Call {
    LayerRole role{};
    SpanRef span;
    StringId name{};
    StringId source{};
    ModuleId module{};
    StorageId weight{};   // Of its second tensor argument.
    bool trains = false;  // It made a backward node.
  };

  explicit UnitActivity(ObservationQueue& observations) : observations_(observations) {}

  void follow(const Call& call, const ss_tensor_view& output);
  void end_pass();  // A backward pass has begun: observes what the forward passes before it did.

  // Whether most units of a layer have newly gone silent since the last call, so that a few more detailed
  // steps would tell whether they stay so.
  bool take_suspicion();

 private:
  struct Layer {
    ModuleId module{};
    StorageId weight{};
    std::int64_t units = 0;
    bool units_last = false;
  };
  struct SiteKey {
    ModuleId layer{};
    StorageId weight{};  // Only where the layer is no module of its own.
    StringId source{};
    std::int64_t units = 0;
    auto operator<=>(const SiteKey&) const = default;
  };
  // A count of passes and of positions: the rows, tokens or pixels at which each unit had a value.
  struct Moment {
    std::int64_t passes = 0;
    std::int64_t positions = 0;
  };
  struct Site {
    Call activation;  // The first in this pass.
    bool in_pass = false;
    bool was_half_silent = false;
    bool was_mostly_silent = false;
    Moment now;
    std::vector<std::uint8_t> active;  // In this pass.
    std::vector<Moment> last_active;
  };

  void measure(const Call& call, const ss_tensor_view& output);
  void observe(const SiteKey& key, Site& site);

  ObservationQueue& observations_;
  bool has_suspicion_ = false;
  Layer layer_;  // The latest.
  LayerRole previous_role_ = LayerRole::None;
  std::map<SiteKey, Site> sites_;
  std::vector<std::map<SiteKey, Site>::iterator> in_pass_;
};

}  // namespace stepscope
