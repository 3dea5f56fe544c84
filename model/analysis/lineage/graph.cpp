#include "model/analysis/lineage/graph.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "model/analysis/lineage/calls.h"

namespace stepscope {
namespace {

bool is_ready(const Coverage& part) { return part.availability == Availability::Ready; }

}  // namespace

LineageGraph::Adjacency::Adjacency(std::span<const LineageEdge> all, std::size_t node_count,
                                   NodeIndex LineageEdge::* end)
    : edges(all.size()), firsts(node_count + 1) {
  for (const LineageEdge& edge : all) ++firsts[edge.*end];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (const LineageEdge& edge : std::views::reverse(all)) edges[--firsts[edge.*end]] = edge;
}

LineageGraph::LineageGraph(const Process& process, std::int64_t step, std::vector<LineageNode> nodes,
                           std::span<const LineageEdge> edges)
    : stream_(process.stream),
      step_(step),
      complete_(std::ranges::all_of(process.coverage(process.history.steps[step].time), is_ready)),
      catalog_(process.catalog),
      nodes_(std::move(nodes)),
      by_target_(edges, nodes_.size(), &LineageEdge::to),
      by_source_(edges, nodes_.size(), &LineageEdge::from) {}

std::vector<NodeIndex> LineageGraph::versions_of(TensorId tensor) const {
  std::vector<NodeIndex> versions;
  if (tensor == TensorId::None) return versions;
  for (NodeIndex index = 0; index < nodes_.size(); ++index) {
    if (nodes_[index].use.tensor == tensor) versions.push_back(index);
  }
  return versions;
}

std::optional<NodeIndex> LineageGraph::operator_of(const Process& process, const SpanRef& span) const {
  const auto find = [&](SpanId id) -> std::optional<NodeIndex> {
    const auto found = std::ranges::find_if(
        nodes_, [&](const LineageNode& node) { return !node.is_tensor() && node.span.id == id; });
    return found == nodes_.end() ? std::nullopt : std::optional<NodeIndex>(found - nodes_.begin());
  };
  if (const auto itself = find(span.id)) return itself;
  const auto view = process.find_span(span);
  if (!view || track_of(view->span.kind) != Track::Operators) return std::nullopt;
  const std::vector<Span> open = operators_at(process, span.thread, span.begin_ns);
  for (const Span& around : std::views::reverse(open)) {
    if (const auto found = find(around.id)) return found;
  }
  return std::nullopt;
}

std::string LineageGraph::label(NodeIndex index) const {
  const LineageNode& node = nodes_[index];
  if (!node.is_tensor()) return std::string(catalog_.text(node.name));
  const TensorSpec* spec = catalog_.spec(node.use.spec);
  const std::string identity = node.use.tensor != TensorId::None ? '#' + std::to_string(raw(node.use.tensor))
                               : spec != nullptr                 ? spec->layout
                                                                 : "tensor";
  return identity + " v" + std::to_string(node.version) + ' ' + catalog_.spec_text(node.use.spec);
}

std::string LineageGraph::role_text(NodeIndex index) const {
  const LineageNode& node = nodes_[index];
  if (node.parameter == ParameterId::None) return "";
  return role_path(catalog_, node.parameter, node.role, node.state_name);
}

std::string role_path(const Catalog& catalog, ParameterId parameter, BindingRole role, StringId state_name) {
  std::string path = catalog.parameter_path(parameter);
  if (role == BindingRole::Gradient) path += ".grad";
  if (role == BindingRole::OptimizerState) path.append(".").append(catalog.text(state_name));
  return path;
}

}  // namespace stepscope
