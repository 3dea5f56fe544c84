// The summaries of a made-up run of light steps, cheap enough to make millions.
//
// Model "Net": a Linear "layerN" with one weight for each parameter, in one SGD whose "lr" falls in each
// step. Each step has all four phases, a loss, CPU and device memory and a logged "accuracy".
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "model/format/record_sink.h"

namespace stepscope {

struct MadeStep {
  std::int64_t number = 0;
  std::int64_t data_ns = 0;
  double loss = 0;
  double live_bytes = 0;
  bool skipped = false;
  std::vector<GradientRow> gradients;  // Their norms lie between 1 and 2.
};

class LongRun {
 public:
  using Edit = std::function<void(MadeStep&)>;
  static constexpr StringId kAccuracy{1};
  static constexpr StringId kRate{2};

  explicit LongRun(std::uint32_t parameters, Edit edit = {}, std::uint64_t seed = 1);

  Definitions definitions() const;
  Summary next_steps(std::int64_t count);
  // Definitions first, if no step has been made yet.
  void add_steps(RecordSink& sink, std::int64_t count, StreamId stream = StreamId{1});

 private:
  void add_step(Summary& summary);
  double between(double low, double high);

  std::uint32_t parameters_;
  Edit edit_;
  std::mt19937_64 random_;
  std::int64_t next_step_ = 0;
  std::int64_t now_ns_ = 1000;
};

}  // namespace stepscope
