// A made-up data-parallel job with the records of a real one, whose ranks wait for each other as DDP's do.
//
// Model "Net" has the modules layer0, layer1, ..., each with a "weight". A step loads for 2 ms, spends 1 ms
// in each layer's forward and 2 ms in its backward, all-reduces that gradient in 0.5 ms while going on, waits
// for the last one, and takes 1 ms in the optimizer.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

constexpr std::int64_t ms(std::int64_t milliseconds) { return milliseconds * 1'000'000; }

// Where a rank can lose time. The last two are in layer1: in Python, and in its backward node.
enum class Stall : std::uint8_t { BetweenSteps, Loader, Forward, Backward };

struct JobOptions {
  int ranks = 2;
  int layers = 4;
  int operators_per_layer = 1;
  int ranks_per_host = 1 << 20;     // Each further host's clock is 1,000 s ahead, and its wall clock 1 s.
  std::int64_t detailed_steps = 0;  // The first ones.
  bool on_device = false;           // As with NCCL, the calls only launch kernels.
  std::function<std::int64_t(int rank, std::int64_t step, Stall where)> stall_ns;
  std::function<double(int rank, std::int64_t step, int layer)> gradient_factor;  // On the shared norm.
  std::function<bool(std::int64_t step, int layer)> is_averaged_by_ddp;           // All are, without it.
  std::function<void(int rank, std::int64_t step, Summary&)> edit;
};

class SimulatedJob {
 public:
  static constexpr std::int64_t kTransferNs = 500'000;
  static constexpr std::uint64_t kBucketBytes = 4096;
  // Null for a rank that is not recorded.
  using Sinks = std::function<RecordSink*(int rank)>;

  SimulatedJob(JobOptions options, const Sinks& sinks);  // Gives each rank its Definitions.
  ~SimulatedJob();

  // Each step is, for each rank, a Detail if it is detailed, and a Summary.
  void add_steps(std::int64_t count);
  // Every rank but this one calls a barrier and stays in it.
  void hang_without(int absent);
  void finish();

  static StreamId stream(int rank) { return StreamId{5000U + static_cast<unsigned>(rank)}; }

 private:
  struct Rank;
  void add_step();

  JobOptions options_;
  std::vector<Rank> ranks_;
  std::int64_t step_ = 0;
};

SnapshotPtr simulated_job(std::int64_t steps, const JobOptions& options, int unrecorded_rank = -1);

// That rank loses that much there, in every step from `onset` on.
inline auto stall(int rank, Stall where, std::int64_t time_ns, std::int64_t onset = 0) {
  return [=](int each, std::int64_t step, Stall place) {
    return each == rank && place == where && step >= onset ? time_ns : 0;
  };
}

}  // namespace stepscope
