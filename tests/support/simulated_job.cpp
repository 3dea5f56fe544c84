#include "tests/support/simulated_job.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr ThreadId kMain{1};
constexpr ThreadId kStream{2};
constexpr ModuleId kNet{1};
constexpr GroupId kWorld{1};
constexpr PlacementId kDdp{1};
constexpr OptimizerId kSgd{1};
constexpr StringId kLinear{1}, kNode{2}, kAllReduce{3}, kLine{4}, kLaunch{5}, kKernel{6};
constexpr std::int64_t kBeginNs = ms(5'000);
constexpr std::int64_t kCallNs = 10'000;

ModuleId module_of(int layer) { return ModuleId{static_cast<std::uint32_t>(layer) + 2}; }
ParameterId weight_of(int layer) { return ParameterId{static_cast<std::uint32_t>(layer) + 1}; }

Definitions definitions_of(const JobOptions& options, int rank, std::int64_t begin_ns) {
  const int host = rank / options.ranks_per_host;
  Definitions all;
  ProcessInfo& info = all.process.emplace();
  info.host = info.clock = "node" + std::to_string(host);
  info.pid = 100 + rank;
  info.rank = rank;
  info.world_size = options.ranks;
  info.begin_ns = begin_ns;
  info.wall_clock_ns = ms(1'700'000'000'000) + (host * ms(1'000));
  all.strings = {{kLinear, "aten::linear"},        {kNode, "AddmmBackward0"},
                 {kAllReduce, "c10d::allreduce_"}, {kLine, "/job/train.py:21"},
                 {kLaunch, "cudaLaunchKernel"},    {kKernel, "ncclDevKernel_AllReduce"}};
  all.specs = {{SpecId{1}, "f32", "cpu", "strided", true, {32, 32}, {32, 1}}};
  all.threads = {{kMain, info.pid, "main"}, {kStream, 7, "", 0, "GPU"}};
  all.modules = {{kNet, {}, "Net", "", "Net"}};
  all.optimizers = {{kSgd, "SGD", "", {{}}}};
  for (int layer = 0; layer < options.layers; ++layer) {
    all.modules.push_back({module_of(layer), kNet, "Net", "layer" + std::to_string(layer), "Linear"});
    all.parameters.push_back({weight_of(layer), false, {{module_of(layer), "weight"}}, SpecId{1}, true});
    all.optimizers[0].groups[0].push_back(weight_of(layer));
  }
  std::vector<std::int32_t> members(options.ranks);
  std::iota(members.begin(), members.end(), 0);
  all.groups = {
      {kWorld, "0", "default_pg", options.on_device ? "nccl" : "gloo", options.ranks, rank, members}};
  all.placements = {{kDdp, "DDP", {}, members}};
  return all;
}

}  // namespace

struct SimulatedJob::Rank {
  const JobOptions* options = nullptr;
  int number = 0;
  RecordSink* sink = nullptr;
  std::int64_t skew_ns = 0;
  std::int64_t now_ns = 0;  // On its own clock.
  std::uint64_t span_count = 0;
  std::uint64_t call_count = 0;
  std::uint64_t detail_frames = 0;
  Summary summary;
  Detail detail;
  std::vector<Span> launches;  // Of this step's calls.

  void mark(MarkKind kind, std::uint32_t subject = 0) { summary.marks.push_back({now_ns, kind, subject}); }
  std::int64_t stall_ns(std::int64_t step, Stall where) const {
    return options->stall_ns ? options->stall_ns(number, step, where) : 0;
  }

  Span add_span(Span span, TimeRange time) {
    span.id = SpanId{++span_count};
    span.thread = span.kind == SpanKind::Kernel ? kStream : kMain;
    span.begin_ns = time.begin_ns;
    span.end_ns = time.end_ns;
    span.self_ns = time.duration_ns();
    return detail.spans.emplace_back(span);
  }

  void run_operators(const Span& like, std::int64_t time_ns) {
    const std::int64_t each_ns = time_ns / options->operators_per_layer;
    for (int i = 0; i < options->operators_per_layer; ++i)
      add_span(like, {now_ns + (i * each_ns), now_ns + ((i + 1) * each_ns)});
    now_ns += time_ns;
  }

  void run_forward(std::int64_t step) {
    now_ns += stall_ns(step, Stall::BetweenSteps);
    mark(MarkKind::DataBegin);
    now_ns += ms(2) + stall_ns(step, Stall::Loader);
    mark(MarkKind::DataEnd);
    mark(MarkKind::ForwardBegin, raw(kNet));
    for (int layer = 0; layer < options->layers; ++layer) {
      const std::int64_t begin_ns = now_ns;
      if (layer == 1) now_ns += stall_ns(step, Stall::Forward);
      run_operators(
          {.kind = SpanKind::Operator, .name = kLinear, .source = kLine, .module = module_of(layer)}, ms(1));
      add_span({.kind = SpanKind::ModuleForward, .module = module_of(layer)}, {begin_ns, now_ns});
    }
    mark(MarkKind::ForwardEnd, raw(kNet));
  }

  Collective& call(CollectiveKind kind, std::uint64_t bytes) {
    ++call_count;
    return summary.collectives.emplace_back(Collective{
        now_ns, now_ns + kCallNs, call_count, call_count, bytes, bytes, kWorld, kMain, -1, kind, {}});
  }

  void run_backward(std::int64_t step) {
    summary.scalars.push_back({now_ns, ScalarKind::Loss, {}, 1 + (0.01 * number)});
    mark(MarkKind::BackwardBegin);
    launches.clear();
    for (int layer = options->layers; layer-- > 0;) {
      run_operators(
          {.kind = SpanKind::BackwardNode, .name = kNode, .source = kLine, .module = module_of(layer)},
          ms(2) - kCallNs + (layer == 1 ? stall_ns(step, Stall::Backward) : 0));
      call(CollectiveKind::AllReduce, kBucketBytes);
      const Span op = add_span({.kind = SpanKind::Operator, .name = kAllReduce}, {now_ns, now_ns + kCallNs});
      if (options->on_device) {
        launches.push_back(
            add_span({.kind = SpanKind::RuntimeCall, .name = kLaunch}, {now_ns + 1, now_ns + 2}));
        launches.back().forward = op.ref();
        detail.launches.push_back({.op = op.ref()});
      }
      now_ns += kCallNs;
    }
  }

  // The ends are in true time.
  void complete_calls(const std::vector<std::int64_t>& ends_ns) {
    std::int64_t busy_ns = 0;
    std::int64_t until_ns = 0;
    for (std::size_t i = 0; i < ends_ns.size(); ++i) {
      Collective& each = summary.collectives[i];
      const TimeRange running{std::max(each.begin_ns, until_ns), ends_ns[i] + skew_ns};
      until_ns = running.end_ns;
      busy_ns += running.duration_ns();
      each.state = options->on_device ? CollectiveState::Issued : CollectiveState::Completed;
      if (options->on_device) {
        add_span({.kind = SpanKind::Kernel, .name = kKernel}, {running.begin_ns + 3, running.end_ns});
        detail.launches.push_back({launches[i].ref(), 1, launches[i].forward});
      } else {
        each.end_ns = running.end_ns;
      }
    }
    now_ns = until_ns;
    if (!options->on_device)
      summary.scalars.push_back({now_ns, ScalarKind::CollectiveNs, {}, static_cast<double>(busy_ns)});
    mark(MarkKind::BackwardEnd);
  }

  void run_optimizer(std::int64_t step) {
    mark(MarkKind::OptimizerBegin, raw(kSgd));
    GradientReading& reading =
        summary.gradients.emplace_back(GradientReading{now_ns, ReadPoint::OptimizerEntry});
    for (int layer = 0; layer < options->layers; ++layer) {
      const double factor = options->gradient_factor ? options->gradient_factor(number, step, layer) : 1;
      const double norm = factor * (1 + (0.01 * static_cast<double>((step + layer) % 7)));
      GradientRow& row = reading.rows.emplace_back(GradientRow{
          weight_of(layer), GradientState::Measured, {.count = 1024, .sum_squares = norm * norm}});
      if (!options->is_averaged_by_ddp || options->is_averaged_by_ddp(step, layer)) row.placement = kDdp;
    }
    now_ns += ms(1);
    mark(MarkKind::OptimizerEnd, raw(kSgd));
    mark(MarkKind::UserStep);
    if (step + 1 == options->detailed_steps) mark(MarkKind::DetailOff);
  }

  void flush(bool is_detailed) {
    Detail spans = std::exchange(detail, {});
    summary.until_ns = now_ns + 1;
    summary.definition_frames = 1;
    summary.detail_frames = detail_frames += is_detailed ? 1 : 0;
    if (sink && is_detailed) sink->add(stream(number), std::move(spans));
    if (sink) sink->add(stream(number), std::move(summary));
    summary = {};
  }
};

SimulatedJob::SimulatedJob(JobOptions options, const Sinks& sinks) : options_(std::move(options)) {
  for (int number = 0; number < options_.ranks; ++number) {
    const std::int64_t skew_ns = (number / options_.ranks_per_host) * ms(1'000'000);
    Rank& rank = ranks_.emplace_back(Rank{&options_, number, sinks(number), skew_ns, kBeginNs + skew_ns});
    if (rank.sink) rank.sink->add(stream(number), definitions_of(options_, number, rank.now_ns));
    if (options_.detailed_steps > 0) rank.mark(MarkKind::DetailOn);
    rank.mark(MarkKind::OptimizerCreated, raw(kSgd));
  }
}

SimulatedJob::~SimulatedJob() = default;

void SimulatedJob::add_step() {
  std::vector<std::int64_t> ends_ns(options_.layers);
  for (Rank& rank : ranks_) {
    rank.run_forward(step_);
    rank.run_backward(step_);
    for (std::size_t i = 0; i < ends_ns.size(); ++i)
      ends_ns[i] = std::max(ends_ns[i], rank.summary.collectives[i].begin_ns - rank.skew_ns + kTransferNs);
  }
  for (Rank& rank : ranks_) {
    rank.complete_calls(ends_ns);
    rank.run_optimizer(step_);
    if (options_.edit) options_.edit(rank.number, step_, rank.summary);
    rank.flush(step_ < options_.detailed_steps);
  }
  ++step_;
}

void SimulatedJob::add_steps(std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) add_step();
}

void SimulatedJob::hang_without(int absent) {
  for (Rank& rank : ranks_) {
    rank.now_ns += ms(1);
    if (rank.number != absent) rank.call(CollectiveKind::Barrier, 0).end_ns += ms(500);
    rank.now_ns += ms(501);
    rank.flush(/*is_detailed=*/false);
  }
}

void SimulatedJob::finish() {
  for (Rank& rank : ranks_) {
    rank.mark(MarkKind::Stopped);
    rank.summary.ended = true;
    rank.flush(/*is_detailed=*/false);
  }
}

SnapshotPtr simulated_job(std::int64_t steps, const JobOptions& options, int unrecorded_rank) {
  Store store;
  SimulatedJob job(options, [&](int rank) { return rank == unrecorded_rank ? nullptr : &store; });
  job.add_steps(steps);
  job.finish();
  return store.snapshot();
}

}  // namespace stepscope
