// Lays a directed graph out from left to right with Graphviz's dot, which is given only sizes and numbers.
#pragma once

#include <QPolygonF>
#include <QRectF>

#include <cstddef>
#include <optional>
#include <vector>

namespace stepscope {

struct LayoutRequest {
  struct Node {
    QSizeF size;
    std::optional<std::size_t> box;
  };
  struct Edge {
    std::size_t from = 0;
    std::size_t to = 0;
  };
  struct Box {
    double title_width = 0;
    std::optional<std::size_t> parent;  // An earlier box.
  };
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Box> boxes;  // None may be empty.
};

// In the order of the request, with y growing downwards.
struct GraphLayout {
  std::vector<QRectF> nodes;
  std::vector<QPolygonF> edges;  // A first point, then three for each cubic curve.
  std::vector<QRectF> boxes;     // With room for a title along the top.
};

inline constexpr double kBoxTitleHeight = 18;

// From any thread; calls wait for each other. Nothing if dot fails.
std::optional<GraphLayout> lay_out(const LayoutRequest& request);

}  // namespace stepscope
