// An exact summary tree over the steps of one metric, for a set of parameters taken together.
#pragma once

#include <cstdint>
#include <stop_token>
#include <utility>
#include <vector>

#include "model/analysis/gradients/metric.h"

namespace stepscope {

// Differs after each compaction.
inline std::pair<std::size_t, std::size_t> compaction_of(const StepLog& steps) {
  return {steps.compacted_count(), steps.compacted().size()};
}

// Keep it between snapshots: an update costs only what was added or corrected since the last. The tree covers
// the latest stretch of exact steps. What lies before it is bounded, and is read when it is asked for.
class StepTree {
 public:
  StepTree(Metric metric, std::span<const ParameterId> parameters, std::int64_t steps_per_leaf);

  // The widest leaf with which a cell of reduce() costs under 128 readings, however many the parameters.
  static std::int64_t leaf_for_drawing(std::size_t parameter_count);

  // False if stopped. What was done is kept, but the queries need an update that went through.
  bool update(const History& history, const std::stop_token& stop);

  Tally whole() const;
  // `width` is a power of two that divides `first_step`.
  std::vector<Tally> reduce(const History& history, std::int64_t first_step, std::int64_t width,
                            std::int64_t count) const;

 private:
  static constexpr std::size_t kFanOut = 4;

  struct Member {
    ParameterId parameter{};
    Readings readings;
    std::size_t added = 0;  // How many of them the leaves hold.
  };

  void take_new_readings(const History& history);
  void start_afresh(const History& history);
  void summarise();
  std::size_t leaf_of(std::int64_t step) const;
  Tally of_leaves(std::size_t begin, std::size_t end) const;

  Metric metric_;
  std::int64_t steps_per_leaf_;
  std::vector<Member> members_;
  std::pair<std::size_t, std::size_t> compaction_;
  std::int64_t origin_step_ = 0;               // Of the first leaf.
  Tally earlier_;                              // Of the buckets, and the readings before the origin.
  std::vector<std::vector<Tally>> levels_{1};  // The leaves first; the last has at most one node.
  std::size_t summarised_leaves_ = 0;          // The nodes over these are up to date.
};

}  // namespace stepscope
