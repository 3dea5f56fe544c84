#include "widgets/lineage/exploration.h"

#include <algorithm>
#include <deque>
#include <map>

#include "model/analysis/lineage/lookup.h"
#include "model/analysis/lineage/neighbourhood.h"

namespace stepscope {
namespace {

constexpr Reach kOpeningReach{.upstream = 2, .downstream = 2, .max_nodes = 36};
constexpr Reach kOriginReach{.upstream = 3, .downstream = 0, .max_nodes = 24};
constexpr std::size_t kNodesPerExpansion = 16;
constexpr std::size_t kLongestSearch = 20'000;

std::span<const LineageEdge> edges_on(const LineageGraph& graph, NodeIndex node, Side side) {
  return side == Side::Upstream ? graph.edges_into(node) : graph.edges_out_of(node);
}

NodeIndex far_end(const LineageEdge& edge, Side side) { return side == Side::Upstream ? edge.from : edge.to; }

// What enters a _foreach_ operator as one member of its lists leaves it as the same member.
bool continues(std::uint32_t member, const LineageEdge& edge) {
  return member == 0 || edge.member == 0 || edge.member == member;
}

// The shortest way downstream, without its start. Empty if there is none nearby.
std::vector<NodeIndex> way_between(const LineageGraph& graph, NodeIndex from, NodeIndex to) {
  using Place = std::pair<NodeIndex, std::uint32_t>;  // In an operator, with the member.
  std::map<Place, Place> came_from;
  std::deque<Place> waiting{{from, 0}};
  for (; !waiting.empty() && came_from.size() < kLongestSearch; waiting.pop_front()) {
    Place place = waiting.front();
    if (place.first == to) {
      std::vector<NodeIndex> way;
      for (; place.first != from; place = came_from.at(place)) way.push_back(place.first);
      return way;
    }
    for (const LineageEdge& edge : graph.edges_out_of(place.first)) {
      if (!continues(place.second, edge)) continue;
      const Place next{edge.to, graph.node(edge.to).is_tensor() ? 0 : edge.member};
      if (came_from.emplace(next, place).second) waiting.push_back(next);
    }
  }
  return {};
}

}  // namespace

Exploration Exploration::around(LineageGraphPtr graph, NodeIndex focus) {
  Exploration made(std::move(graph), focus);
  for (const Neighbour& near : neighbourhood(*made.graph_, focus, kOpeningReach).nodes) {
    made.shown_.insert(near.node);
  }
  return made;
}

Exploration Exploration::story_of(LineageGraphPtr graph, NodeIndex gradient) {
  const auto updated =
      find_node(*graph, {.parameter = graph->node(gradient).parameter, .role = BindingRole::Value});
  const auto way = updated ? way_between(*graph, gradient, *updated) : std::vector<NodeIndex>();
  if (way.empty()) return around(std::move(graph), gradient);
  Exploration made(std::move(graph), gradient);
  made.shown_.insert(way.begin(), way.end());
  for (const Neighbour& near : neighbourhood(*made.graph_, gradient, kOriginReach).nodes) {
    made.shown_.insert(near.node);
  }
  return made;
}

std::size_t Exploration::hidden_neighbours(NodeIndex node, Side side) const {
  std::set<NodeIndex> hidden;
  for (const LineageEdge& edge : edges_on(*graph_, node, side)) {
    if (edge.kind != EdgeKind::Keep && !shown_.contains(far_end(edge, side)))
      hidden.insert(far_end(edge, side));
  }
  return hidden.size();
}

// An operator comes with its tensors on the far side.
void Exploration::show_neighbours(NodeIndex node, Side side, std::size_t until_size) {
  for (const LineageEdge& edge : edges_on(*graph_, node, side)) {
    const NodeIndex next = far_end(edge, side);
    if (shown_.size() >= until_size) return;
    if (edge.kind == EdgeKind::Keep || !shown_.insert(next).second || graph_->node(next).is_tensor())
      continue;
    for (const LineageEdge& beyond : edges_on(*graph_, next, side)) {
      if (shown_.size() < until_size && continues(edge.member, beyond)) shown_.insert(far_end(beyond, side));
    }
  }
}

bool Exploration::expand(const NodeKey& key, Side side) {
  const std::size_t before = shown_.size();
  std::set<NodeIndex> layer;
  std::ranges::copy_if(shown_, std::inserter(layer, layer.end()),
                       [&](NodeIndex node) { return key_of(node) == key; });
  while (!layer.empty() && !full() && shown_.size() == before) {
    std::set<NodeIndex> next;
    for (const NodeIndex node : layer) {
      show_neighbours(node, side, std::min(before + kNodesPerExpansion, kMostNodes));
      for (const LineageEdge& edge : edges_on(*graph_, node, side)) {
        if (shown_.contains(far_end(edge, side))) next.insert(far_end(edge, side));
      }
    }
    layer = std::move(next);
  }
  return shown_.size() > before;
}

void Exploration::toggle_collapsed(const NodeKey& group) {
  if (collapsed_.erase(group) == 0) collapsed_.insert(group);
}

// A model's root would hold nearly everything, and so say nothing.
std::vector<NodeKey> Exploration::groups_of(NodeIndex index) const {
  const LineageNode& node = graph_->node(index);
  if (!node.phase) return {};
  if (node.phase == Phase::Optimizer) return {{Shape::Group, raw(ModuleId::None), Phase::Optimizer}};
  std::vector<NodeKey> groups;
  const Catalog& catalog = graph_->catalog();
  for (const ModuleDefinition* module = catalog.module(node.module);
       module && module->parent != ModuleId::None; module = catalog.module(module->parent)) {
    groups.insert(groups.begin(), {Shape::Group, raw(module->id), *node.phase});
  }
  return groups;
}

NodeKey Exploration::key_of(NodeIndex node) const {
  for (const NodeKey& group : groups_of(node)) {
    if (collapsed_.contains(group)) return group;
  }
  return {graph_->node(node).is_tensor() ? Shape::Tensor : Shape::Operator, node};
}

std::vector<NodeKey> Exploration::open_groups_of(NodeIndex node) const {
  std::vector<NodeKey> groups = groups_of(node);
  groups.erase(std::ranges::find(groups, key_of(node)), groups.end());
  return groups;
}

}  // namespace stepscope
