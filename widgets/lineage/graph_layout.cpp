#include "widgets/lineage/graph_layout.h"

#include <graphviz/gvc.h>

#include <QByteArray>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <ranges>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): Graphviz's name.
extern "C" gvplugin_library_t gvplugin_dot_layout_LTX_library;

namespace stepscope {
namespace {

constexpr double kPointsPerInch = 72;    // A point of dot's is a pixel of ours.
constexpr double kTitleLetterWidth = 6;  // Of the Courier 10 that stands in for a box's title.
constexpr int kLongestRoutedEdge = 16;   // In columns.

// With the plugin linked in, Graphviz reads no configuration and loads no fonts.
GVC_t* context() {
  static const std::array<lt_symlist_t, 2> builtins{
      {{"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library}, {nullptr, nullptr}}};
  static GVC_t* const made = [] {
    agseterrf([](char* /*message*/) { return 0; });
    return gvContextPlugins(builtins.data(), 0);
  }();
  return made;
}

void set(void* object, std::string name, std::string value) {
  agsafeset(object, name.data(), value.data(), std::string().data());  // Not const before Graphviz 2.50.
}

// std::to_string would follow the locale, and Graphviz does not.
std::string inches(double pixels) {
  return QByteArray::number(pixels / kPointsPerInch, 'f', 4).toStdString();
}

QPointF flipped(pointf point) { return {point.x, -point.y}; }

// Dot spends a hidden node on each column that an edge crosses, and saved activations, which reach from
// forward to backward, would cost it seconds. These are the edges beside a long path, which keeps their
// order.
std::vector<bool> find_shortcuts(const LayoutRequest& request) {
  const std::size_t count = request.nodes.size();
  std::vector<std::vector<std::size_t>> targets(count);
  std::vector<int> sources_left(count);
  for (const auto& [from, to] : request.edges) {
    targets[from].push_back(to);
    ++sources_left[to];
  }
  std::vector<std::size_t> order;  // Topological, without what follows a cycle.
  for (std::size_t node = 0; node < count; ++node) {
    if (sources_left[node] == 0) order.push_back(node);
  }
  for (std::size_t at = 0; at < order.size(); ++at) {
    for (const std::size_t to : targets[order[at]]) {
      if (--sources_left[to] == 0) order.push_back(to);
    }
  }
  std::vector longest(count, std::vector<int>(count));  // From one node to another; 0 without a path.
  for (const std::size_t from : std::views::reverse(order)) {
    for (const std::size_t via : targets[from]) {
      for (std::size_t to = 0; to < count; ++to) {
        if (to == via || longest[via][to] > 0)
          longest[from][to] = std::max(longest[from][to], longest[via][to] + 1);
      }
    }
  }
  std::vector<bool> shortcuts;
  shortcuts.reserve(request.edges.size());
  for (const auto& [from, to] : request.edges) shortcuts.push_back(longest[from][to] > kLongestRoutedEdge);
  return shortcuts;
}

// Over the nodes between the two, higher the further it goes.
QPolygonF arc_between(const QRectF& tail, const QRectF& head) {
  constexpr double kBend = 28;
  const QPointF from(tail.right(), tail.center().y());
  const QPointF to(head.left(), head.center().y());
  const double top = std::min(from.y(), to.y()) - 40 - std::sqrt(std::abs(to.x() - from.x()));
  const QPointF up(from.x() + kBend, top);
  const QPointF down(to.x() - kBend, top);
  const QPointF bend(kBend, 0);
  return {from,        from + bend, up - bend / 2,   up + bend, up + bend,
          down - bend, down - bend, down + bend / 2, to - bend, to};
}

class DotGraph {
 public:
  explicit DotGraph(const LayoutRequest& request) : graph_(agopen(nullptr, Agdirected, nullptr), agclose) {
    Agraph_t* graph = graph_.get();
    set(graph, "rankdir", "LR");
    set(graph, "newrank", "true");  // The older ranking fails on some graphs with boxes.
    set(graph, "ranksep", inches(34));
    set(graph, "nodesep", inches(8));
    set(graph, "nslimit", "4");
    for (const LayoutRequest::Box& box : request.boxes) add_box(box);
    for (const LayoutRequest::Node& node : request.nodes) add_node(node);
    const std::vector<bool> shortcuts = find_shortcuts(request);
    for (std::size_t at = 0; at < request.edges.size(); ++at) {
      edges_.emplace_back(request.edges[at], shortcuts[at] ? nullptr : add_edge(request.edges[at]));
    }
  }

  std::optional<GraphLayout> lay_out() {
    std::optional<GraphLayout> layout;
    if (gvLayout(context(), graph_.get(), "dot") == 0) layout = read();
    gvFreeLayout(context(), graph_.get());
    return layout;
  }

 private:
  void add_box(const LayoutRequest::Box& wanted) {
    std::string name = "cluster" + std::to_string(boxes_.size());
    Agraph_t* parent = wanted.parent ? boxes_[*wanted.parent] : graph_.get();
    const auto letters = static_cast<std::size_t>(std::ceil(wanted.title_width / kTitleLetterWidth));
    Agraph_t* box = boxes_.emplace_back(agsubg(parent, name.data(), 1));
    set(box, "label", std::string(letters, 'x'));
    set(box, "fontname", "Courier");
    set(box, "fontsize", "10");
    set(box, "margin", "5");
  }

  void add_node(const LayoutRequest::Node& wanted) {
    std::string name = std::to_string(nodes_.size());
    Agnode_t* node = nodes_.emplace_back(agnode(graph_.get(), name.data(), 1));
    if (wanted.box) agsubnode(boxes_[*wanted.box], node, 1);
    set(node, "label", "");
    set(node, "shape", "box");
    set(node, "fixedsize", "true");
    set(node, "width", inches(wanted.size.width()));
    set(node, "height", inches(wanted.size.height()));
  }

  Agedge_t* add_edge(const LayoutRequest::Edge& wanted) {
    Agedge_t* edge = agedge(graph_.get(), nodes_[wanted.from], nodes_[wanted.to], nullptr, 1);
    set(edge, "dir", "none");
    set(edge, "tailport", "e");
    set(edge, "headport", "w");
    return edge;
  }

  static QRectF area_of(Agnode_t* node) {
    QRectF area(0, 0, ND_width(node) * kPointsPerInch, ND_height(node) * kPointsPerInch);
    area.moveCenter(flipped(ND_coord(node)));
    return area;
  }

  // Empty for an edge that dot was not given or could not route.
  static QPolygonF curve_of(Agedge_t* edge) {
    const splines* routed = edge ? ED_spl(edge) : nullptr;
    if (!routed || routed->size == 0 || routed->list[0].size < 4) return {};
    QPolygonF points;
    for (std::size_t at = 0; at < routed->list[0].size; ++at) points << flipped(routed->list[0].list[at]);
    return points;
  }

  GraphLayout read() const {
    GraphLayout layout;
    for (Agnode_t* node : nodes_) layout.nodes.push_back(area_of(node));
    for (const auto& [ends, edge] : edges_) {
      const QPolygonF curve = curve_of(edge);
      layout.edges.push_back(curve.empty() ? arc_between(layout.nodes[ends.from], layout.nodes[ends.to])
                                           : curve);
    }
    for (Agraph_t* box : boxes_) {
      layout.boxes.push_back(QRectF(flipped(GD_bb(box).LL), flipped(GD_bb(box).UR)).normalized());
    }
    return layout;
  }

  std::unique_ptr<Agraph_t, decltype(&agclose)> graph_;
  std::vector<Agraph_t*> boxes_;
  std::vector<Agnode_t*> nodes_;
  std::vector<std::pair<LayoutRequest::Edge, Agedge_t*>> edges_;
};

}  // namespace

std::optional<GraphLayout> lay_out(const LayoutRequest& request) {
  static std::mutex graphviz;  // It keeps its state in globals.
  const std::scoped_lock lock(graphviz);
  context();
  return DotGraph(request).lay_out();
}

}  // namespace stepscope
