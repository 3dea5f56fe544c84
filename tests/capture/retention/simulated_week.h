// Seven days of training on a simulated clock, through the real Publisher.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

#include "capture/publish/publisher.h"
#include "model/store/snapshot.h"

namespace stepscope {

inline constexpr std::int64_t kDayNs = std::int64_t{86'400} * 1'000'000'000;

// Every value follows from the step's number, so a wrong number shows.
struct WeekPlan {
  static constexpr int kParameters = 3;
  static constexpr ParameterId kSpikingParameter{2};
  static constexpr double kSpikeNorm = 1'234'567;
  static constexpr std::int64_t kExplosionSteps = 12;

  std::int64_t steps = 0;
  std::int64_t steps_per_frame = 50;
  std::int64_t detail_every = 100;  // The spike is detailed too.
  int spans_per_detail = 400;
  std::optional<std::int32_t> rank;
  bool has_sharded_placement = false;

  std::int64_t step_ns() const { return 7 * kDayNs / steps; }
  std::int64_t end_ns(std::int64_t step) const { return kDayNs + ((step + 1) * step_ns()); }
  std::int64_t spike_step() const { return (steps * 3 / 14) + 1; }  // Midway through day two. One step long.
  std::int64_t explosion_step() const { return (steps * 5 / 14) + 1; }
  bool is_detailed(std::int64_t step) const { return step % detail_every == 0 || step == spike_step(); }
  double loss(std::int64_t step) const;
  double norm(std::int64_t step, ParameterId parameter) const;
};

class SimulatedWeek {
 public:
  SimulatedWeek(const WeekPlan& plan, PublisherOptions options);

  // Waits for the disk rather than drop anything. Aborts if the publisher warns, unless the options take
  // warnings.
  void run_until(std::int64_t end_step);
  void redefine();  // As a script does that freezes and thaws its parameters.
  void finish();    // Returns once it is all on disk.

 private:
  void add_step(Summary& summary);
  void publish_detail(TimeRange time);

  WeekPlan plan_;
  std::optional<Publisher> publisher_;
  std::mt19937_64 random_{1};
  std::int64_t step_ = 0;
  std::uint64_t spans_ = 0;
};

std::uint64_t folder_bytes(const std::string& folder);

// What is wrong with the run as it was read back; empty if nothing is. It checks the number, time and loss
// of every exact step, the extremes of every bucket, the spike at full zoom-out, and the explosion's finding.
std::string fault_in(const Snapshot& snapshot, const WeekPlan& plan);

}  // namespace stepscope
