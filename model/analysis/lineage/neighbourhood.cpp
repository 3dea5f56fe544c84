#include "model/analysis/lineage/neighbourhood.h"

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>

namespace stepscope {
namespace {

// Searches upstream and downstream in turns, nearest first, so that a cap is shared between the two.
class Search {
 public:
  Search(const LineageGraph& graph, Reach reach)
      : graph_(graph), reach_(reach), seen_(graph.nodes().size()) {}

  Neighbourhood around(NodeIndex centre) {
    const int spent = graph_.node(centre).is_tensor() ? 0 : 1;
    seen_[centre] = kUpstream | kDownstream;
    found_.push_back(centre);
    waiting_.push_back({centre, kUpstream, reach_.upstream - spent});
    waiting_.push_back({centre, kDownstream, reach_.downstream - spent});
    for (; !waiting_.empty() && !capped_; waiting_.pop_front()) expand(waiting_.front());
    Neighbourhood result = subgraph(graph_, found_);
    result.capped = capped_;
    return result;
  }

 private:
  static constexpr std::uint8_t kUpstream = 1;
  static constexpr std::uint8_t kDownstream = 2;
  static constexpr std::uint8_t kByMember = 4;

  struct Visit {
    NodeIndex node = 0;
    std::uint8_t direction = 0;
    int depth_left = 0;
    std::uint32_t member = 0;
  };

  void expand(Visit visit) {
    const bool at_tensor = graph_.node(visit.node).is_tensor();
    // Every edge from a tensor stands for an operator, seen or not.
    const int depth_left = visit.depth_left - (at_tensor ? 1 : 0);
    if (depth_left < 0) return;
    const bool upstream = visit.direction == kUpstream;
    for (const LineageEdge& edge :
         upstream ? graph_.edges_into(visit.node) : graph_.edges_out_of(visit.node)) {
      if (visit.member != 0 && edge.member != 0 && edge.member != visit.member) continue;
      add({upstream ? edge.from : edge.to, visit.direction, depth_left, at_tensor ? edge.member : 0});
    }
  }

  void add(Visit visit) {
    std::uint8_t& seen = seen_[visit.node];
    if ((seen & visit.direction) != 0) return;
    if (visit.member != 0 && !members_.emplace(visit.node, visit.direction, visit.member).second) return;
    if (seen == 0) {
      capped_ = found_.size() >= reach_.max_nodes;
      if (capped_) return;
      found_.push_back(visit.node);
    }
    seen |= visit.member != 0 ? kByMember : visit.direction;
    waiting_.push_back(visit);
  }

  const LineageGraph& graph_;
  Reach reach_;
  std::vector<std::uint8_t> seen_;
  std::set<std::tuple<NodeIndex, std::uint8_t, std::uint32_t>> members_;
  std::deque<Visit> waiting_;
  std::vector<NodeIndex> found_;
  bool capped_ = false;
};

}  // namespace

Neighbourhood neighbourhood(const LineageGraph& graph, NodeIndex centre, Reach reach) {
  return Search(graph, reach).around(centre);
}

Neighbourhood subgraph(const LineageGraph& graph, std::span<const NodeIndex> nodes) {
  Neighbourhood result;
  std::vector<bool> inside(graph.nodes().size());
  for (const NodeIndex node : nodes) {
    if (!inside[node]) result.nodes.push_back({node});
    inside[node] = true;
  }
  for (Neighbour& neighbour : result.nodes) {
    for (const LineageEdge& edge : graph.edges_into(neighbour.node)) {
      if (inside[edge.from]) {
        result.edges.push_back(edge);
      } else {
        ++neighbour.hidden_upstream;
      }
    }
    neighbour.hidden_downstream = std::ranges::count_if(
        graph.edges_out_of(neighbour.node), [&](const LineageEdge& edge) { return !inside[edge.to]; });
  }
  return result;
}

}  // namespace stepscope
