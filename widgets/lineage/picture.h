// A laid-out piece of a step's lineage, as plain values that a background job can build.
#pragma once

#include <QFont>
#include <QPolygonF>
#include <QRectF>
#include <QString>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/analysis/memory/category.h"
#include "widgets/shared/session.h"
#include "widgets/shared/text.h"

namespace stepscope {

enum class Shape : std::uint8_t { Tensor, Operator, Group };  // A group is a box that is collapsed.
enum class Side : std::uint8_t { Upstream, Downstream };
enum class Flow : std::uint8_t { Plain, View, InPlace };

inline constexpr std::array kSides{Side::Upstream, Side::Downstream};

// Means the same in every picture of one graph.
struct NodeKey {
  Shape kind{};
  std::uint32_t id = 0;  // A NodeIndex, or a group's ModuleId.
  Phase phase{};         // Groups only.
  auto operator<=>(const NodeKey&) const = default;
};

// Shows more of a node's neighbours.
struct Handle {
  std::size_t hidden = 0;  // No handle if 0.
  QRectF area;
};

// All text is plain.
struct PictureNode {
  NodeKey key;
  QString title;
  QString note;
  TooltipTable tooltip{{}};
  StorageId storage{};
  std::optional<MemoryCategory> category;
  Flow flow = Flow::Plain;  // How a tensor came to be.
  bool non_finite = false;
  std::optional<std::size_t> box;
  Selection subject;
  QRectF area;
  std::array<Handle, 2> handles;  // By Side.
};

struct PictureEdge {
  std::size_t from = 0;
  std::size_t to = 0;
  Flow flow = Flow::Plain;
  QPolygonF curve;  // As in GraphLayout.
};

// What one module did in one phase.
struct PictureBox {
  NodeKey key;
  QString title;
  std::optional<std::size_t> parent;  // An earlier box.
  QRectF area;

  QRectF title_area() const;
};

struct PictureFonts {
  QFont title;
  QFont note;

  static PictureFonts of_application();  // GUI thread only.
};

struct Picture {
  std::vector<PictureNode> nodes;
  std::vector<PictureEdge> edges;
  std::vector<PictureBox> boxes;
  std::size_t focus = 0;  // The node that it was drawn around.
  PictureFonts fonts;
  QRectF bounds;

  std::optional<std::size_t> find(const NodeKey& key) const;
};

QString handle_text(std::size_t hidden);

// Shortens long labels and fills in every area and curve. False if the layout fails.
bool arrange(Picture& picture);

}  // namespace stepscope
