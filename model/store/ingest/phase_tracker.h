#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/store/history.h"
#include "model/store/open_phase.h"

namespace stepscope {

MarkKind begin_mark_of(Phase phase);
MarkKind end_mark_of(Phase phase);

// Turns phase marks into intervals that never overlap: the innermost phase owns the time. An end without a
// begin is ignored. A phase whose end was lost closes with the one around it, or when a later step begins it
// again.
class PhaseTracker {
 public:
  explicit PhaseTracker(AppendLog<PhaseInterval>& phases) : phases_(phases) {}

  void observe(const Mark& mark);
  void note_step_end() { from_earlier_steps_ = open_.size(); }
  void finish(std::int64_t time_ns) { close_from(0, time_ns); }

  std::optional<std::int64_t> first_begin_ns() const { return first_begin_ns_; }
  std::vector<OpenPhase> open_at(std::int64_t time_ns) const;  // Of the last sign of life.
  // These two count the phase that is still open.
  std::array<std::int64_t, kPhaseCount> time_by_phase(TimeRange range) const;
  bool any_phase_in(TimeRange range) const;

  // Keeps only the sums of the older intervals since that time, if there are too many. Returns how many went.
  std::size_t forget_since(std::int64_t time_ns, std::size_t most_intervals);
  void add_open_marks(std::vector<Mark>& marks) const;

 private:
  AppendLog<PhaseInterval>::Iterator first_ending_after(std::int64_t time_ns) const;
  void begin(Phase phase, const Mark& mark);
  void end(Phase phase, std::int64_t time_ns);
  void close_from(std::size_t depth, std::int64_t time_ns);

  AppendLog<PhaseInterval>& phases_;
  std::vector<OpenPhase> open_;         // Outermost first.
  std::size_t from_earlier_steps_ = 0;  // How many of them.
  std::int64_t since_ns_ = kAllTime.begin_ns;
  std::optional<std::int64_t> first_begin_ns_;
  TimeRange forgotten_time_{kAllTime.begin_ns, kAllTime.begin_ns};
  std::array<std::int64_t, kPhaseCount> forgotten_ns_{};
};

}  // namespace stepscope
