#include "widgets/lineage/graph_layout.h"

#include <graphviz/gvc.h>

#include <QByteArray>

#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): Graphviz's name.
extern "C" gvplugin_library_t gvplugin_dot_layout_LTX_library;

namespace stepscope {
namespace {

constexpr double kPointsPerInch = 72;    // A point of dot's is a pixel of ours.
constexpr double kTitleLetterWidth = 6;  // Of the Courier 10 that stands in for a box's title.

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

void set(void* object, std::string name, const std::string& value) {
  agsafeset(object, name.data(), value.c_str(), "");
}

// std::to_string would follow the locale, and Graphviz does not.
std::string inches(double pixels) {
  return QByteArray::number(pixels / kPointsPerInch, 'f', 4).toStdString();
}

QPointF flipped(pointf point) { return {point.x, -point.y}; }

class DotGraph {
 public:
  explicit DotGraph(const LayoutRequest& request) : graph_(agopen(nullptr, Agdirected, nullptr), agclose) {
    Agraph_t* graph = graph_.get();
    set(graph, "rankdir", "LR");
    set(graph, "newrank", "true");  // The older ranking fails on some graphs with boxes.
    set(graph, "ranksep", inches(34));
    set(graph, "nodesep", inches(8));
    set(graph, "nslimit", "8");
    for (const LayoutRequest::Box& box : request.boxes) add_box(box);
    for (const LayoutRequest::Node& node : request.nodes) add_node(node);
    for (const LayoutRequest::Edge& edge : request.edges) add_edge(edge);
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

  void add_edge(const LayoutRequest::Edge& wanted) {
    Agedge_t* edge =
        edges_.emplace_back(agedge(graph_.get(), nodes_[wanted.from], nodes_[wanted.to], nullptr, 1));
    set(edge, "dir", "none");
    set(edge, "tailport", "e");
    set(edge, "headport", "w");
  }

  static QRectF area_of(Agnode_t* node) {
    QRectF area(0, 0, ND_width(node) * kPointsPerInch, ND_height(node) * kPointsPerInch);
    area.moveCenter(flipped(ND_coord(node)));
    return area;
  }

  // Dot leaves out an edge that it cannot route, which then becomes a straight line.
  static QPolygonF curve_of(Agedge_t* edge) {
    QPolygonF points;
    if (const splines* routed = ED_spl(edge); routed && routed->size > 0) {
      const bezier& curve = routed->list[0];
      for (std::size_t at = 0; at < curve.size; ++at) points << flipped(curve.list[at]);
    }
    if (points.size() >= 4) return points;
    const QRectF tail = area_of(agtail(edge));
    const QRectF head = area_of(aghead(edge));
    const QPointF from(tail.right(), tail.center().y());
    const QPointF to(head.left(), head.center().y());
    return {from, from, to, to};
  }

  GraphLayout read() const {
    GraphLayout layout;
    for (Agnode_t* node : nodes_) layout.nodes.push_back(area_of(node));
    for (Agedge_t* edge : edges_) layout.edges.push_back(curve_of(edge));
    for (Agraph_t* box : boxes_) {
      layout.boxes.push_back(QRectF(flipped(GD_bb(box).LL), flipped(GD_bb(box).UR)).normalized());
    }
    return layout;
  }

  std::unique_ptr<Agraph_t, decltype(&agclose)> graph_;
  std::vector<Agraph_t*> boxes_;
  std::vector<Agnode_t*> nodes_;
  std::vector<Agedge_t*> edges_;
};

}  // namespace

std::optional<GraphLayout> lay_out(const LayoutRequest& request) {
  static std::mutex graphviz;  // It keeps its state in globals.
  const std::scoped_lock lock(graphviz);
  context();
  return DotGraph(request).lay_out();
}

}  // namespace stepscope
