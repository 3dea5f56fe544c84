#include "capture/recorder/unit_activity.h"

#include <algorithm>
#include <utility>

#include "capture/recorder/element_scans.h"
#include "model/format/observation_kind.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostSites = 2048;

// In a small batch many units are silent by chance, but not the same ones for this long.
constexpr std::int64_t kDeadAfterPasses = 3;
constexpr std::int64_t kDeadAfterPositions = 64;

// A layer that is plainly alive is not worth a record in every step of a long run.
constexpr std::int64_t kAlwaysObservedPasses = 100;
constexpr std::int64_t kHealthyPeriodPasses = 64;

}  // namespace

void UnitActivity::follow(const Call& call, const ss_tensor_view& output) {
  const LayerRole previous = std::exchange(previous_role_, call.role);
  if (output.sizes == nullptr || output.dimensions < 2) return;
  if (call.role == LayerRole::UnitsSecond || call.role == LayerRole::UnitsLast) {
    const bool units_last = call.role == LayerRole::UnitsLast;
    layer_ = {call.module, call.weight, output.sizes[units_last ? output.dimensions - 1 : 1], units_last};
  } else if (call.role == LayerRole::Rectifier && call.trains && previous != LayerRole::Difference) {
    measure(call, output);
  }
}

void UnitActivity::measure(const Call& call, const ss_tensor_view& output) {
  // It may have been transposed since the layer.
  const int last = output.dimensions - 1;
  int dimension = layer_.units_last ? last : 1;
  if (output.sizes[dimension] != layer_.units) dimension = layer_.units_last ? 1 : last;
  if (output.sizes[dimension] != layer_.units || layer_.units < kFewestUnits || output.data == nullptr)
    return;

  if (sites_.size() >= kMostSites) {
    in_pass_.clear();
    sites_.clear();
  }
  const StorageId weight = layer_.module == call.module ? layer_.weight : StorageId::None;
  const auto entry = sites_.try_emplace({layer_.module, weight, call.source, layer_.units}).first;
  Site& site = entry->second;
  site.active.resize(layer_.units);
  if (!find_active_units(output, dimension, site.active)) return;
  site.now.positions += output.element_count / layer_.units;
  if (std::exchange(site.in_pass, true)) return;
  site.activation = call;
  in_pass_.push_back(entry);
}

void UnitActivity::end_pass() {
  for (const auto& entry : in_pass_) observe(entry->first, entry->second);
  in_pass_.clear();
  layer_ = {};
}

bool UnitActivity::take_suspicion() { return std::exchange(has_suspicion_, false); }

void UnitActivity::observe(const SiteKey& key, Site& site) {
  site.in_pass = false;
  ++site.now.passes;
  site.last_active.resize(site.active.size());
  std::int64_t silent = 0;
  std::int64_t dead = 0;
  for (std::size_t unit = 0; unit < site.active.size(); ++unit) {
    Moment& last = site.last_active[unit];
    if (std::exchange(site.active[unit], 0) != 0) {
      last = site.now;
      continue;
    }
    ++silent;
    if (site.now.passes - last.passes >= kDeadAfterPasses &&
        site.now.positions - last.positions >= kDeadAfterPositions) {
      ++dead;
    }
  }
  const bool is_mostly_silent =
      static_cast<double>(silent) / static_cast<double>(key.units) >= kSuspiciousShare;
  const bool was_mostly_silent = std::exchange(site.was_mostly_silent, is_mostly_silent);
  has_suspicion_ |= is_mostly_silent && !was_mostly_silent;
  const bool is_half_silent = 2 * silent >= key.units;
  const bool was_half_silent = std::exchange(site.was_half_silent, is_half_silent);
  const bool is_due = site.now.passes <= kAlwaysObservedPasses || site.now.passes % kHealthyPeriodPasses == 0;
  if (!is_half_silent && !was_half_silent && !is_due) return;
  observations_.push({.time_ns = site.activation.span.begin_ns,
                      .kind = ObservationKind::InactiveUnits,
                      .module = key.layer,
                      .name = site.activation.name,
                      .source = key.source,
                      .span = site.activation.span,
                      .count = static_cast<std::uint64_t>(silent),
                      .total = static_cast<std::uint64_t>(key.units),
                      .value = static_cast<double>(dead)});
}

}  // namespace stepscope
