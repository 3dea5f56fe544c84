// The part of a lineage graph around one node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "model/analysis/lineage/graph.h"

namespace stepscope {

inline constexpr int kAnyDepth = std::numeric_limits<int>::max();

// Depths count operators: 1 upstream of a tensor is its producer with that operator's inputs, and 1 upstream
// of an operator is its inputs.
struct Reach {
  int upstream = 3;
  int downstream = 3;
  std::size_t max_nodes = 200;  // The nearest are kept.
};

struct Neighbour {
  NodeIndex node = 0;
  // How many of its edges lead to nodes that are not in the neighbourhood.
  std::uint32_t hidden_upstream = 0;
  std::uint32_t hidden_downstream = 0;
};

struct Neighbourhood {
  std::vector<Neighbour> nodes;    // Nearest first, so the centre is the first.
  std::vector<LineageEdge> edges;  // All between those nodes.
  bool capped = false;             // max_nodes left some out.
};

// Through a _foreach_ or fused operator it follows only the member by which it came.
Neighbourhood neighbourhood(const LineageGraph& graph, NodeIndex centre, Reach reach);

// Of exactly these nodes, in this order and each once. To expand a node, add its own neighbourhood's nodes.
Neighbourhood subgraph(const LineageGraph& graph, std::span<const NodeIndex> nodes);

}  // namespace stepscope
