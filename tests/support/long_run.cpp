#include "tests/support/long_run.h"

#include <algorithm>
#include <string>
#include <utility>

namespace stepscope {
namespace {

constexpr OptimizerId kOptimizer{1};
constexpr double kMebibyte = 1 << 20;

}  // namespace

LongRun::LongRun(std::uint32_t parameters, Edit edit, std::uint64_t seed)
    : parameters_(parameters), edit_(std::move(edit)), random_(seed) {}

Definitions LongRun::definitions() const {
  Definitions all;
  all.process = ProcessInfo{};
  all.strings = {{kAccuracy, "accuracy"}, {kRate, "lr"}};
  all.specs.push_back({SpecId{1}, "f32", "cpu", "strided", true, {4, 4}, {4, 1}});
  const ModuleId root{1};
  all.modules.push_back({root, {}, "Net", "", "Net"});
  all.optimizers.push_back({kOptimizer, "SGD", "", {{}}});
  for (std::uint32_t layer = 0; layer < parameters_; ++layer) {
    const ModuleId module{layer + 2};
    all.modules.push_back({module, root, "Net", "layer" + std::to_string(layer), "Linear"});
    all.parameters.push_back({ParameterId{layer + 1}, false, {{module, "weight"}}, SpecId{1}, true});
    all.optimizers[0].groups[0].push_back(ParameterId{layer + 1});
  }
  return all;
}

double LongRun::between(double low, double high) {
  return low + ((high - low) * static_cast<double>(random_() >> 11) * 0x1p-53);
}

void LongRun::add_step(Summary& summary) {
  MadeStep step{next_step_++, 100'000, between(1, 1.5), 64 * kMebibyte};
  step.gradients.reserve(parameters_);
  for (std::uint32_t id = 1; id <= parameters_; ++id)
    step.gradients.push_back(
        {ParameterId{id}, GradientState::Measured, {.count = 16, .sum_squares = between(1, 4)}});
  if (edit_) edit_(step);

  const auto mark = [&](MarkKind kind, double after_ns, std::uint32_t subject = 0) {
    summary.marks.push_back({now_ns_ += static_cast<std::int64_t>(after_ns), kind, subject});
  };
  mark(MarkKind::DataBegin, 1000);
  mark(MarkKind::DataEnd, static_cast<double>(step.data_ns));
  mark(MarkKind::ForwardBegin, 1000);
  mark(MarkKind::ForwardEnd, between(15e6, 20e6));
  mark(MarkKind::BackwardBegin, 1000);
  summary.scalars.push_back({now_ns_, ScalarKind::Loss, {}, step.loss});
  mark(MarkKind::BackwardEnd, between(30e6, 40e6));
  mark(MarkKind::OptimizerBegin, 1000, raw(kOptimizer));
  if (step.skipped) mark(MarkKind::OptimizerSkipped, 0, raw(kOptimizer));
  summary.gradients.push_back({now_ns_, ReadPoint::OptimizerEntry, 1, std::move(step.gradients)});
  summary.hyperparameters.push_back(
      {now_ns_, kOptimizer, 0, kRate, std::to_string(1 / (1 + (static_cast<double>(step.number) / 1e4)))});
  mark(MarkKind::OptimizerEnd, 5e6, raw(kOptimizer));
  summary.scalars.push_back({now_ns_, ScalarKind::LiveBytes, {}, step.live_bytes});
  summary.scalars.push_back(
      {now_ns_, ScalarKind::PeakBytes, {}, step.live_bytes + between(kMebibyte, 9 * kMebibyte)});
  const auto peak_bytes = static_cast<std::uint64_t>(between(2 * kMebibyte, 3 * kMebibyte));
  summary.device_memory.push_back({now_ns_, 0, 1 << 20, peak_bytes, 4 << 20});
  summary.scalars.push_back({now_ns_ += 1000, ScalarKind::Logged, kAccuracy, between(0.4, 0.6)});
}

Summary LongRun::next_steps(std::int64_t count) {
  Summary summary;
  while (count-- > 0) add_step(summary);
  summary.until_ns = now_ns_;
  return summary;
}

void LongRun::add_steps(RecordSink& sink, std::int64_t count, StreamId stream) {
  constexpr std::int64_t kStepsPerSummary = 16;
  if (next_step_ == 0) sink.add(stream, definitions());
  for (; count > 0; count -= kStepsPerSummary)
    sink.add(stream, next_steps(std::min(count, kStepsPerSummary)));
}

}  // namespace stepscope
