// Which tensor came from which in one detailed step. Immutable: any thread may hold and read a graph.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

using NodeIndex = std::uint32_t;  // Into LineageGraph::nodes().

enum class NodeKind : std::uint8_t { Operator, Tensor };

// An operator as its caller sees it, or one version of a tensor.
struct LineageNode {
  NodeKind kind{};
  // Of a tensor, these four are those of the operator that made this version: empty if none in this step did.
  SpanRef span;
  StringId name{};
  std::optional<Phase> phase;
  ModuleId module{};  // A parameter, its gradient and its state always have the parameter's.

  // The parameter that an AccumulateGrad serves, or that a tensor is the value, gradient or state of.
  ParameterId parameter{};

  // The rest is for tensors only.
  BindingRole role{};     // With `parameter`.
  StringId state_name{};  // With BindingRole::OptimizerState.
  std::uint32_t version = 0;
  TensorUse use;  // Its ID is None if it has no storage. `position` means nothing here.

  bool is_tensor() const { return kind == NodeKind::Tensor; }
};

// Edges point the way that data flows, and never form a cycle.
enum class EdgeKind : std::uint8_t {
  Read,     // Tensor to operator.
  Produce,  // Operator to a tensor in new memory.
  View,     // Operator to a view; or base to view, where no operator in the graph returned the view.
  Write,    // Operator to the new version of a tensor whose memory it wrote.
  Keep,     // Tensor to its next version, when the write may have left a part of it as it was.
};

struct LineageEdge {
  NodeIndex from = 0;
  NodeIndex to = 0;
  EdgeKind kind{};
  // In a _foreach_ or fused operator, the place in its lists, from 1. Different members do not mix.
  std::uint32_t member = 0;
  bool operator==(const LineageEdge&) const = default;
};

class LineageGraph {
 public:
  LineageGraph(const Process& process, std::int64_t step, std::vector<LineageNode> nodes,
               std::span<const LineageEdge> edges);

  StreamId stream() const { return stream_; }
  std::int64_t step() const { return step_; }
  bool complete() const { return complete_; }  // False if the capture lacked some of the step's operators.
  const Catalog& catalog() const { return catalog_; }

  std::span<const LineageNode> nodes() const { return nodes_; }
  const LineageNode& node(NodeIndex index) const { return nodes_[index]; }
  std::span<const LineageEdge> edges() const { return by_target_.edges; }
  std::span<const LineageEdge> edges_into(NodeIndex index) const { return by_target_.of(index); }
  std::span<const LineageEdge> edges_out_of(NodeIndex index) const { return by_source_.of(index); }

  std::vector<NodeIndex> versions_of(TensorId tensor) const;  // Oldest first.
  // The operator that is this span or has it inside. For a backward wrapper, its node.
  std::optional<NodeIndex> operator_of(const Process& process, const SpanRef& span) const;

  std::string label(NodeIndex index) const;      // "aten::linear", "#412 v2 f32[64, 32]"
  std::string role_text(NodeIndex index) const;  // "fc.weight", "fc.weight.grad", "fc.weight.exp_avg" or ""

 private:
  struct Adjacency {
    Adjacency(std::span<const LineageEdge> all, std::size_t node_count, NodeIndex LineageEdge::* end);
    std::span<const LineageEdge> of(NodeIndex index) const {
      return std::span(edges).subspan(firsts[index], firsts[index + 1] - firsts[index]);
    }
    std::vector<LineageEdge> edges;
    std::vector<std::uint32_t> firsts;
  };

  StreamId stream_;
  std::int64_t step_;
  bool complete_;
  Catalog catalog_;
  std::vector<LineageNode> nodes_;
  Adjacency by_target_;
  Adjacency by_source_;
};

using LineageGraphPtr = std::shared_ptr<const LineageGraph>;

std::string role_path(const Catalog& catalog, ParameterId parameter, BindingRole role, StringId state_name);

// Reads every span of the step: keep it off the GUI thread. Null if stopped, or if no such step has finished.
// A light step gives a graph without nodes. A tensor that never left the operator that made it has no node,
// and a view has no version for a write that nothing read through it, unless it is `wanted`.
LineageGraphPtr build_lineage(const Process& process, std::int64_t step, const std::stop_token& stop = {},
                              TensorId wanted = TensorId::None);

}  // namespace stepscope
