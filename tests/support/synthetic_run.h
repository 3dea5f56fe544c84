// A made-up training run with the records of a real one, for tests that need no torch.
//
// Model "TinyNet": embed (Embedding), blocks (ModuleList, never called), blocks.N (Block) with
// blocks.N.norm (BatchNorm1d) and blocks.N.linear (Linear), head (Linear), unused (Linear, never called).
// Parameters: embed.weight (tied: head.weight is its alias), blocks.N.norm.weight, blocks.N.linear.weight,
// blocks.N.linear.bias, unused.weight (its gradient is always None). Buffers: blocks.N.norm.running_mean.
// One AdamW with two groups (matrices, vectors), a falling "lr" and the states "exp_avg" and "exp_avg_sq".
// Each step logs "accuracy". Every tensor has an allocation, and all eight memory categories occur.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

struct SyntheticOptions {
  std::uint64_t seed = 1;
  int ranks = 1;  // A single process has no rank.
  int blocks = 2;
  std::int64_t detailed_steps = 6;  // The first ones are detailed,
  std::int64_t detail_every = 10;   // and later ones that this divides. 0 for none.
  std::int64_t spike_step = 3;      // blocks.0.linear.weight has a gradient 100 times the usual. -1 for none.
  std::int64_t nan_step = 5;        // blocks.0.linear.bias has a NaN in its gradient. -1 for none.
  // Each step keeps the 6,400-byte result of an aten::sub at train.py:45, which an aten::pow saved.
  bool leak = false;

  bool is_detailed(std::int64_t step) const {
    return step < detailed_steps || (detail_every > 0 && step % detail_every == 0);
  }
};

class SyntheticRun {
 public:
  explicit SyntheticRun(const SyntheticOptions& options = {});
  ~SyntheticRun();

  // Each step is, for each rank: Definitions if any are new, a Detail if it is detailed, and a Summary that
  // settles it.
  void add_steps(RecordSink& sink, std::int64_t count = 1);
  void finish(RecordSink& sink);  // Ends every stream in good order.

  static StreamId stream(int rank = 0) { return StreamId{1000U + static_cast<unsigned>(rank)}; }

 private:
  class Trainer;
  std::vector<std::unique_ptr<Trainer>> trainers_;
};

// A finished run of that many steps.
SnapshotPtr synthetic_snapshot(std::int64_t steps = 12, const SyntheticOptions& options = {});

// None when there is no such path.
ModuleId module_named(const Process& process, std::string_view path);
ParameterId parameter_named(const Process& process, std::string_view path);

}  // namespace stepscope
