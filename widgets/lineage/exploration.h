// Which nodes of a step's lineage are shown, and which modules are collapsed.
#pragma once

#include <set>
#include <vector>

#include "model/analysis/lineage/graph.h"
#include "widgets/lineage/picture.h"

namespace stepscope {

class Exploration {
 public:
  static constexpr std::size_t kMostNodes = 240;  // Beyond this the layout is neither quick nor legible.

  // With the producers and consumers near the focus.
  static Exploration around(LineageGraphPtr graph, NodeIndex focus);
  // With where a gradient came from, and the way from it to its parameter's update.
  static Exploration story_of(LineageGraphPtr graph, NodeIndex gradient);

  // Shows some of the nearest hidden nodes on that side. False if there are none, or there is no room.
  bool expand(const NodeKey& key, Side side);
  void toggle_collapsed(const NodeKey& group);

  const LineageGraphPtr& graph() const { return graph_; }
  NodeIndex focus() const { return focus_; }
  const std::set<NodeIndex>& shown() const { return shown_; }
  bool full() const { return shown_.size() >= kMostNodes; }
  std::size_t hidden_neighbours(NodeIndex node, Side side) const;

  NodeKey key_of(NodeIndex node) const;  // Its own, or that of the collapsed group that holds it.
  std::vector<NodeKey> open_groups_of(NodeIndex node) const;  // Outermost first.

 private:
  Exploration(LineageGraphPtr graph, NodeIndex focus) : graph_(std::move(graph)), focus_(focus) {}

  std::vector<NodeKey> groups_of(NodeIndex node) const;
  void show_neighbours(NodeIndex node, Side side, std::size_t until_size);

  LineageGraphPtr graph_;
  NodeIndex focus_;
  std::set<NodeIndex> shown_;
  std::set<NodeKey> collapsed_;
};

}  // namespace stepscope
