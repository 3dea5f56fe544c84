#include "widgets/lineage/picture_builder.h"

#include <algorithm>
#include <map>

#include "model/analysis/units.h"
#include "widgets/lineage/locate.h"
#include "widgets/shared/step_text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

Flow flow_of(EdgeKind kind) {
  if (kind == EdgeKind::View) return Flow::View;
  return kind == EdgeKind::Write ? Flow::InPlace : Flow::Plain;
}

QString group_title(const Catalog& catalog, const NodeKey& group) {
  if (ModuleId{group.id} == ModuleId::None) return phase_name(group.phase);
  const QString path = display_text(catalog.module_label(ModuleId{group.id}));
  return group.phase == Phase::Forward ? path : path + QStringLiteral(" · ") + phase_name(group.phase);
}

std::optional<MemoryCategory> category_by_role(const Catalog& catalog, const LineageNode& node) {
  const ParameterDefinition* parameter = catalog.parameter(node.parameter);
  if (!parameter || parameter->is_buffer) return std::nullopt;
  if (node.role == BindingRole::Value) return MemoryCategory::Parameter;
  return node.role == BindingRole::Gradient ? MemoryCategory::Gradient : MemoryCategory::OptimizerState;
}

void describe_tensor(const LineageGraph& graph, NodeIndex index, PictureNode& drawn) {
  const LineageNode& node = graph.node(index);
  for (const LineageEdge& edge : graph.edges_into(index))
    drawn.flow = std::max(drawn.flow, flow_of(edge.kind));
  drawn.note = display_text(graph.role_text(index));
  drawn.storage = node.use.storage;
  drawn.category = category_by_role(graph.catalog(), node);
  drawn.non_finite = (node.use.flags & TensorUse::kNonFinite) != 0;
  const std::array<QString, 3> makings{"Made by", "View made by", "Written by"};
  drawn.tooltip.row(QString("Is"), drawn.note).row(makings[raw(drawn.flow)], graph.catalog().text(node.name));
  if (node.use.storage_bytes > 0) drawn.tooltip.row("Storage", bytes_text(node.use.storage_bytes));
  if (drawn.non_finite) drawn.tooltip.row("Holds", std::string_view("NaN or Inf"));
  if (drawn.non_finite && drawn.note.isEmpty()) drawn.note = "NaN or Inf";
}

PictureNode graph_node(const Exploration& exploration, NodeIndex index) {
  const LineageGraph& graph = *exploration.graph();
  const LineageNode& node = graph.node(index);
  PictureNode drawn{.key = exploration.key_of(index), .title = display_text(graph.label(index))};
  drawn.tooltip = TooltipTable(drawn.title);
  if (!node.is_tensor()) drawn.title.remove("torch::autograd::");
  drawn.subject = subject_of(graph, index);
  if (node.is_tensor()) describe_tensor(graph, index, drawn);
  if (node.module != ModuleId::None) drawn.tooltip.row("Module", graph.catalog().module_label(node.module));
  if (node.phase) drawn.tooltip.row(QString("Phase"), phase_name(*node.phase));
  for (const Side side : kSides) drawn.handles[raw(side)].hidden = exploration.hidden_neighbours(index, side);
  return drawn;
}

PictureNode group_node(const LineageGraph& graph, const NodeKey& key, const std::vector<NodeIndex>& members) {
  PictureNode drawn{.key = key, .title = group_title(graph.catalog(), key)};
  drawn.note = count_of(members.size(), "node") + " collapsed";
  drawn.tooltip = TooltipTable(drawn.title).row("Click", std::string_view("opens it"));
  drawn.non_finite = std::ranges::any_of(
      members, [&](NodeIndex member) { return (graph.node(member).use.flags & TensorUse::kNonFinite) != 0; });
  drawn.subject = {.process = graph.stream(), .module = ModuleId{key.id}};
  return drawn;
}

class PictureBuilder {
 public:
  explicit PictureBuilder(const Exploration& exploration)
      : exploration_(exploration), graph_(*exploration.graph()) {
    for (const NodeIndex node : exploration.shown()) {
      members_[exploration.key_of(node)].push_back(node);
      NodeKey inner = exploration.key_of(node);
      const std::vector<NodeKey> groups = exploration.open_groups_of(node);
      for (auto group = groups.rbegin(); group != groups.rend(); inner = *group++)
        contents_[*group].insert(inner);
    }
  }

  Picture build() && {
    for (const NodeIndex node : exploration_.shown()) add_node(node);
    for (const NodeIndex node : exploration_.shown()) add_edges_into(node);
    picture_.focus = places_.at(exploration_.key_of(exploration_.focus()));
    return std::move(picture_);
  }

 private:
  void add_node(NodeIndex node) {
    const NodeKey key = exploration_.key_of(node);
    if (!places_.emplace(key, picture_.nodes.size()).second) return;
    picture_.nodes.push_back(key.kind == Shape::Group ? group_node(graph_, key, members_[key])
                                                      : graph_node(exploration_, node));
    picture_.nodes.back().box = box_of(node);
  }

  // A module that shows nothing but one submodule gets no box: that one's path names it.
  std::optional<std::size_t> box_of(NodeIndex node) {
    std::optional<std::size_t> box;
    for (const NodeKey& group : exploration_.open_groups_of(node)) {
      const std::set<NodeKey>& contents = contents_[group];
      if (contents.size() == 1 && contents.begin()->kind == Shape::Group) continue;
      const auto [place, is_new] = boxes_.emplace(group, picture_.boxes.size());
      if (is_new) picture_.boxes.push_back({group, group_title(graph_.catalog(), group), box});
      box = place->second;
    }
    return box;
  }

  // Where the writer is shown reading the old version, an edge from that to the new one adds nothing.
  bool is_implied(const LineageEdge& keep) const {
    return std::ranges::any_of(graph_.edges_into(keep.to), [&](const LineageEdge& write) {
      if (write.kind != EdgeKind::Write || !exploration_.shown().contains(write.from)) return false;
      const auto reads = graph_.edges_into(write.from);
      return std::ranges::find(reads, keep.from, &LineageEdge::from) != reads.end();
    });
  }

  void add_edges_into(NodeIndex node) {
    for (const LineageEdge& edge : graph_.edges_into(node)) {
      if (!exploration_.shown().contains(edge.from) || (edge.kind == EdgeKind::Keep && is_implied(edge)))
        continue;
      const std::size_t from = places_.at(exploration_.key_of(edge.from));
      const std::size_t to = places_.at(exploration_.key_of(node));
      if (from != to && joined_.emplace(from, to).second)
        picture_.edges.push_back({from, to, flow_of(edge.kind)});
    }
  }

  const Exploration& exploration_;
  const LineageGraph& graph_;
  Picture picture_;
  std::map<NodeKey, std::vector<NodeIndex>> members_;
  std::map<NodeKey, std::set<NodeKey>> contents_;  // What each open group holds directly.
  std::map<NodeKey, std::size_t> places_;
  std::map<NodeKey, std::size_t> boxes_;
  std::set<std::pair<std::size_t, std::size_t>> joined_;
};

}  // namespace

std::optional<Picture> build_picture(const Exploration& exploration, const PictureFonts& fonts) {
  Picture picture = PictureBuilder(exploration).build();
  picture.fonts = fonts;
  if (!arrange(picture)) return std::nullopt;
  return picture;
}

void add_categories(Picture& picture, const StepMemory& memory) {
  for (PictureNode& node : picture.nodes) {
    if (node.storage != StorageId::None) node.category = memory.category_of(node.storage);
  }
}

}  // namespace stepscope
