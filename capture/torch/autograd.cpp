// What the shim reads from the autograd graph and engine. Apart from the rest because its headers are slow.
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <typeinfo>
#include <unordered_set>
#include <vector>

#include "capture/torch/observers.h"
#include "capture/torch/shim.h"
#include "capture/torch/switched_callback.h"

namespace stepscope::shim {
namespace {

namespace autograd = torch::autograd;

const ss_tensor* leaf_of(const autograd::Node& node) {
  if (node.sequence_nr() != UINT64_MAX) return nullptr;  // Spares nearly every node the cast.
  const auto* accumulate = dynamic_cast<const autograd::AccumulateGrad*>(&node);
  return accumulate ? wrap(accumulate->variable.unsafeGetTensorImpl()) : nullptr;
}

// The engine drops its callbacks unrun when a node throws.
struct BackwardPass {
  bool ended = false;
  ~BackwardPass() {
    if (!ended) ss_backward_end(/*threw=*/true);
  }
};

std::unique_ptr<at::ObserverContext> on_node(const at::RecordFunction& /*function*/) {
  thread_local int last_task = -1;
  const int task = autograd::get_current_graph_task_id();
  if (task < 0 || std::exchange(last_task, task) == task) return nullptr;
  const auto* wanted_nodes = autograd::get_current_graph_task_exec_info();
  const ss_backward backward{.accumulates = wanted_nodes == nullptr || wanted_nodes->empty()};
  if (!ss_backward_begin(&backward)) return nullptr;

  // Queued twice, to run after the callbacks that nodes queue, such as the one that averages over ranks.
  auto& engine = autograd::Engine::get_default_engine();
  engine.queue_callback([&engine, pass = std::make_shared<BackwardPass>()] {
    engine.queue_callback([pass] {
      pass->ended = true;
      ss_backward_end(/*threw=*/false);
    });
  });
  return nullptr;
}

}  // namespace

RunningNode running_node() {
  const auto node = autograd::get_current_node();
  if (!node) return {};
  return {static_cast<std::int64_t>(node->sequence_nr()), node->thread_id(), leaf_of(*node)};
}

bool in_backward() { return autograd::get_current_graph_task_id() >= 0; }

void visit_leaves(const ss_tensor* root, ss_visit_tensor visit, void* context) {
  const auto* meta = static_cast<const autograd::AutogradMeta*>(unwrap(root).autograd_meta());
  if (meta == nullptr || !meta->grad_fn_) return;
  std::vector<const autograd::Node*> waiting{meta->grad_fn_.get()};
  std::unordered_set<const autograd::Node*> seen;
  while (!waiting.empty()) {
    const autograd::Node& node = *waiting.back();
    waiting.pop_back();
    if (const ss_tensor* leaf = leaf_of(node)) visit(context, leaf);
    for (const autograd::Edge& edge : node.next_edges()) {
      if (edge.function && seen.insert(edge.function.get()).second) waiting.push_back(edge.function.get());
    }
  }
}

}  // namespace stepscope::shim

void ss_shim_observe_backward(bool on) {
  using namespace stepscope::shim;
  static const SwitchedCallback callback(
      at::RecordFunctionCallback(on_node).scopes({at::RecordScope::BACKWARD_FUNCTION}));
  callback.set(on);
}
