#include "tests/support/synthetic_run.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "model/format/names.h"
#include "model/store/store.h"
#include "tests/support/synthetic_recorder.h"

namespace stepscope {
namespace {

constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kWidth = 32;
constexpr std::int64_t kVocabulary = 100;
constexpr OptimizerId kOptimizer{1};
constexpr ModuleId kRoot{1};

using Sizes = SyntheticRecorder::Sizes;

struct Parameter {
  ParameterId id{};
  ModuleId module{};
  std::string path;
  Sizes sizes;
  bool is_buffer = false;
  TensorUse value;
};

struct Layer {
  std::vector<ModuleId> modules;  // Outermost first.
  std::string outer_operator;
  std::string inner_operator;
  std::string node;
  std::vector<std::size_t> inputs;       // Indices of parameters.
  std::vector<std::size_t> accumulated;  // Those whose gradient is complete after this layer's node.
  std::int64_t output_width = kWidth;
  SpanRef forward;
  TensorUse saved;  // Its input, until its node has run.
};

}  // namespace

class SyntheticRun::Trainer : public SyntheticRecorder {
 public:
  Trainer(const SyntheticOptions& options, int rank)
      : SyntheticRecorder(stream(rank), options.seed + rank), options_(options) {
    set_detailed(options.is_detailed(0));
    definitions().process = {.host = "host",
                             .command = "python train.py",
                             .torch_version = "2.13.0",
                             .pid = 4242 + rank,
                             .rank = options.ranks > 1 ? std::optional(rank) : std::nullopt,
                             .begin_ns = kBeginNs,
                             .wall_clock_ns = 1'750'000'000'000'000'000};
    definitions().threads.push_back({kThread, 4242 + rank, "main"});
    define_model();
    if (options.is_detailed(0)) mark(MarkKind::DetailOn);
    mark(MarkKind::OptimizerCreated, raw(kOptimizer));
    pass(200'000);
  }

  void add_step(RecordSink& sink) {
    load_batch();
    forward();
    backward();
    optimize();
    const bool detailed = options_.is_detailed(step_);
    if (detailed && !options_.is_detailed(step_ + 1)) mark(MarkKind::DetailOff);
    if (!detailed && options_.is_detailed(step_ + 1)) start_detail();
    pass(2'000);
    scalar(ScalarKind::Logged, 1 - (0.9 * decay()), "accuracy");
    set_detailed(options_.is_detailed(++step_));
    flush(sink, false);
  }

 private:
  ModuleId add_module(ModuleId parent, const std::string& path, const std::string& class_name) {
    const ModuleId id{static_cast<std::uint32_t>(definitions().modules.size() + 1)};
    definitions().modules.push_back({id, parent, "TinyNet", path, class_name});
    return id;
  }

  std::size_t add_parameter(ModuleId module, const std::string& name, const Sizes& sizes,
                            bool is_buffer = false) {
    const ParameterId id{static_cast<std::uint32_t>(parameters_.size() + 1)};
    const std::string path = definitions().modules[raw(module) - 1].path + '.' + name;
    parameters_.push_back({id, module, path, sizes, is_buffer, allocated(tensor(sizes))});
    definitions().parameters.push_back({id, is_buffer, {{module, name}}, spec(sizes), !is_buffer});
    if (!is_buffer) definitions().optimizers.front().groups[sizes.size() == 2 ? 0 : 1].push_back(id);
    return parameters_.size() - 1;
  }

  void define_model() {
    definitions().optimizers.push_back({kOptimizer, "AdamW", "", {{}, {}}});
    add_module(ModuleId::None, "", "TinyNet");
    const ModuleId embed = add_module(kRoot, "embed", "Embedding");
    const std::size_t tied = add_parameter(embed, "weight", {kVocabulary, kWidth});
    layers_.push_back(
        {{kRoot, embed}, "aten::embedding", "aten::index_select", "EmbeddingBackward0", {tied}, {tied}});
    const ModuleId blocks = add_module(kRoot, "blocks", "ModuleList");
    for (int i = 0; i < options_.blocks; ++i) define_block(blocks, "blocks." + std::to_string(i));
    const ModuleId head = add_module(kRoot, "head", "Linear");
    definitions().parameters[tied].attributes.push_back({head, "weight"});
    layers_.push_back({{kRoot, head}, "aten::linear", "aten::mm", "MmBackward0", {tied}, {}, kVocabulary});
    add_parameter(add_module(kRoot, "unused", "Linear"), "weight", {kWidth, kWidth});
  }

  void define_block(ModuleId blocks, const std::string& path) {
    const ModuleId block = add_module(blocks, path, "Block");
    const ModuleId norm = add_module(block, path + ".norm", "BatchNorm1d");
    const std::size_t scale = add_parameter(norm, "weight", {kWidth});
    const std::size_t mean = add_parameter(norm, "running_mean", {kWidth}, true);
    layers_.push_back({{kRoot, block, norm},
                       "aten::batch_norm",
                       "aten::native_batch_norm",
                       "NativeBatchNormBackward0",
                       {scale, mean},
                       {scale}});
    const ModuleId linear = add_module(block, path + ".linear", "Linear");
    const std::size_t weight = add_parameter(linear, "weight", {kWidth, kWidth});
    const std::size_t bias = add_parameter(linear, "bias", {kWidth});
    layers_.push_back({{kRoot, block, linear},
                       "aten::linear",
                       "aten::addmm",
                       "AddmmBackward0",
                       {weight, bias},
                       {bias, weight}});
  }

  void load_batch() {
    mark(MarkKind::DataBegin);
    open({.kind = SpanKind::Range,
          .name = text("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__")});
    activation_ = allocated(tensor({kBatch}, "i64"));
    pass(60'000);
    for (const auto& [id, gradient] : gradients_) release(gradient);
    close();
    mark(MarkKind::DataEnd);
    pass(5'000);
  }

  void forward() {
    mark(MarkKind::ForwardBegin, raw(kRoot));
    for (Layer& layer : layers_) {
      enter_modules(layer.modules, SpanKind::ModuleForward);
      Tensors inputs{activation_};
      for (const std::size_t index : layer.inputs) inputs.push_back(parameters_[index].value);
      open(in_layer(layer, SpanKind::Operator, layer.outer_operator));
      layer.forward = open(in_layer(layer, SpanKind::Operator, layer.inner_operator));
      layer.saved = std::exchange(activation_, allocated(tensor({kBatch, layer.output_width})));
      const TensorUse workspace = allocated({.storage_bytes = 1024});
      pass(40'000);
      release(workspace);
      close(inputs, {activation_});
      close(inputs, {activation_});
    }
    enter_modules({}, SpanKind::ModuleForward);
    mark(MarkKind::ForwardEnd);
    loss_operator_ = open({.name = text("aten::var_mean"), .source = text("train.py:41")});
    pass(10'000);
    loss_ = {allocated(tensor({})), allocated(tensor({}))};
    close({activation_}, loss_);
    if (options_.leak) leak();
  }

  void leak() {
    open({.name = text("aten::sub"), .source = text("train.py:45")});
    const TensorUse difference = allocated(tensor({kBatch, kVocabulary}));
    pass(10'000);
    close({activation_}, {difference});
    open({.flags = SpanFlags::kMadeBackwardNode, .name = text("aten::pow"), .source = text("train.py:45")});
    const TensorUse square = allocated(tensor({kBatch, kVocabulary}));
    pass(10'000);
    close({difference}, {square});
    pass(1'000);
    release(square);
  }

  void backward() {
    mark(MarkKind::BackwardBegin);
    scalar(ScalarKind::Loss, 0.2 + (4 * decay() * noise()));
    run_node({.source = text("train.py:41"), .forward = loss_operator_}, "VarMeanBackward0",
             {{}, tensor({})});
    release(activation_);
    for (const Layer& layer : std::views::reverse(layers_)) {
      enter_modules(layer.modules, SpanKind::ModuleBackward);
      Span node = in_layer(layer, SpanKind::BackwardNode, layer.node);
      node.forward = layer.forward;
      run_node(node, layer.node, {tensor({kBatch, layer.output_width})});
      release(layer.saved);
      for (const std::size_t index : layer.accumulated) {
        const Parameter& parameter = parameters_[index];
        run_node({.module = parameter.module, .parameter = parameter.id}, std::string(kAccumulateGradName),
                 {tensor(parameter.sizes)});
      }
    }
    enter_modules({}, SpanKind::ModuleBackward);
    release(std::exchange(flowing_gradient_, {}));
    for (const TensorUse& use : loss_) release(use);
    mark(MarkKind::BackwardEnd);
    pass(8'000);
  }

  void run_node(Span span, const std::string& name, Tensors grad_outputs) {
    span.kind = SpanKind::BackwardWrapper;
    span.name = text(std::string(kBackwardWrapperPrefix) + name);
    open(span);
    span.kind = SpanKind::BackwardNode;
    span.name = text(name);
    open(span);
    const bool accumulates = span.parameter != ParameterId::None;
    open({.name = text(accumulates ? "aten::detach" : "aten::mul"),
          .source = span.source,
          .module = span.module});
    const TensorUse gradient = grad_outputs.back() = allocated(grad_outputs.back());
    pass(accumulates ? 2'000 : 70'000);
    if (accumulates) gradients_[span.parameter] = gradient;
    if (!accumulates) release(std::exchange(flowing_gradient_, gradient));
    close({grad_outputs.back()}, {grad_outputs.back()});
    close(grad_outputs, accumulates ? Tensors{gradient} : Tensors{});
    close();
  }

  void optimize() {
    mark(MarkKind::OptimizerBegin, raw(kOptimizer));
    read_gradients();
    for (const std::uint32_t group : {0U, 1U}) {
      if (step_ % 4 == 0) hyperparameter(group, "lr", std::to_string(0.01 * decay()));
      if (step_ > 0) continue;
      hyperparameter(group, "betas", "[0.9, 0.999]");
      hyperparameter(group, "weight_decay", group == 0 ? "0.1" : "0");
    }
    open({.kind = SpanKind::Range, .name = text("Optimizer.step#AdamW.step")});
    Tensors list;
    for (const auto& [id, gradient] : gradients_) list.push_back(parameters_[raw(id) - 1].value);
    for (TensorUse& use : list) use.flags = TensorUse::kInList;
    open({.name = text("aten::_foreach_add_"), .source = text("train.py:43")});
    pass(120'000);
    close(list);
    close();
    if (options_.is_detailed(step_)) bind_tensors();
    note_live_bytes();
    mark(MarkKind::OptimizerEnd, raw(kOptimizer));
  }

  void read_gradients() {
    GradientReading reading{.time_ns = now_ns()};
    for (const Parameter& parameter : parameters_) {
      if (parameter.is_buffer) continue;
      const bool measured = gradients_.contains(parameter.id);
      reading.rows.push_back({parameter.id, measured ? GradientState::Measured : GradientState::None,
                              measured ? statistics_of(parameter) : Statistics{}});
    }
    summary().gradients.push_back(std::move(reading));
    scalar(ScalarKind::GradientPassNs, 3'000);
  }

  Statistics statistics_of(const Parameter& parameter) {
    const bool spikes = step_ == options_.spike_step && parameter.path == "blocks.0.linear.weight";
    const double deviation = (spikes ? 1 : 0.01) * (0.2 + decay()) * noise();
    Statistics statistics;
    statistics.count =
        std::reduce(parameter.sizes.begin(), parameter.sizes.end(), std::int64_t{1}, std::multiplies());
    statistics.nans = step_ == options_.nan_step && parameter.path == "blocks.0.linear.bias" ? 1 : 0;
    statistics.sum_squares = deviation * deviation * static_cast<double>(statistics.finite_count());
    if (!options_.is_detailed(step_)) return statistics;
    statistics.full = true;
    statistics.zeros = statistics.count / 16;
    statistics.sum = 0.05 * deviation * static_cast<double>(statistics.finite_count());
    statistics.minimum = -2.5 * deviation;
    statistics.maximum = 3 * deviation;
    return statistics;
  }

  void bind_tensors() {
    const bool first = !std::exchange(bound_, true);
    for (const Parameter& parameter : parameters_) {
      const auto bind = [&](BindingRole role, const TensorUse& use, const std::string& state = {}) {
        summary().bindings.push_back({now_ns(), parameter.id, role,
                                      state.empty() ? OptimizerId::None : kOptimizer, text(state), use.spec,
                                      use.tensor, use.storage, 0, use.allocation, use.storage_bytes});
      };
      if (first) bind(BindingRole::Value, parameter.value);
      if (!gradients_.contains(parameter.id)) continue;
      bind(BindingRole::Gradient, gradients_[parameter.id]);
      if (!first) continue;
      bind(BindingRole::OptimizerState, allocated(tensor(parameter.sizes)), "exp_avg");
      bind(BindingRole::OptimizerState, allocated(tensor(parameter.sizes)), "exp_avg_sq");
    }
  }

  Span in_layer(const Layer& layer, SpanKind kind, const std::string& name) {
    const ModuleId module = layer.modules.back();
    return {.kind = kind,
            .name = text(name),
            .source = text("model.py:" + std::to_string(10 + raw(module))),
            .module = module};
  }

  void hyperparameter(std::uint32_t group, const std::string& name, const std::string& json) {
    summary().hyperparameters.push_back({now_ns(), kOptimizer, group, text(name), json});
  }

  double decay() const { return 1 / (1 + (static_cast<double>(step_) / 20)); }

  SyntheticOptions options_;
  std::int64_t step_ = 0;

  std::vector<Parameter> parameters_;
  std::vector<Layer> layers_;
  std::map<ParameterId, TensorUse> gradients_;
  TensorUse activation_;
  TensorUse flowing_gradient_;
  Tensors loss_;
  SpanRef loss_operator_;
  bool bound_ = false;
};

SyntheticRun::SyntheticRun(const SyntheticOptions& options) {
  for (int rank = 0; rank < options.ranks; ++rank)
    trainers_.push_back(std::make_unique<Trainer>(options, rank));
}

SyntheticRun::~SyntheticRun() = default;

void SyntheticRun::add_steps(RecordSink& sink, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    for (const auto& trainer : trainers_) trainer->add_step(sink);
  }
}

void SyntheticRun::finish(RecordSink& sink) {
  for (const auto& trainer : trainers_) trainer->flush(sink, true);
}

SnapshotPtr synthetic_snapshot(std::int64_t steps, const SyntheticOptions& options) {
  Store store;
  SyntheticRun run(options);
  run.add_steps(store, steps);
  run.finish(store);
  return store.snapshot();
}

ModuleId module_named(const Process& process, std::string_view path) {
  for (const auto& [id, module] : process.catalog.structure->modules) {
    if (module.path == path) return id;
  }
  return ModuleId::None;
}

ParameterId parameter_named(const Process& process, std::string_view path) {
  for (const auto& [id, parameter] : process.catalog.structure->parameters) {
    if (process.catalog.parameter_path(id) == path) return id;
  }
  return ParameterId::None;
}

}  // namespace stepscope
