#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "model/store/history.h"

namespace stepscope {

// Turns phase marks into intervals that never overlap. A phase whose end was lost lasts until the next
// begins; an end without a begin is ignored.
class PhaseTracker {
 public:
  explicit PhaseTracker(AppendLog<PhaseInterval>& phases) : phases_(phases) {}

  void observe(const Mark& mark);
  void finish(std::int64_t time_ns) { enter(time_ns, std::nullopt, false); }

  std::optional<std::int64_t> first_begin_ns() const { return first_begin_ns_; }
  // These two count the phase that is still open.
  std::array<std::int64_t, kPhaseCount> time_by_phase(TimeRange range) const;
  bool any_phase_in(TimeRange range) const;

 private:
  std::optional<Phase> current() const { return inner_ || !in_optimizer_ ? inner_ : Phase::Optimizer; }
  AppendLog<PhaseInterval>::Iterator first_ending_after(std::int64_t time_ns) const;
  void enter(std::int64_t time_ns, std::optional<Phase> inner, bool in_optimizer);
  void leave(std::int64_t time_ns, Phase phase);

  AppendLog<PhaseInterval>& phases_;
  std::optional<Phase> inner_;
  bool in_optimizer_ = false;
  std::int64_t since_ns_ = kAllTime.begin_ns;
  std::optional<std::int64_t> first_begin_ns_;
};

}  // namespace stepscope
