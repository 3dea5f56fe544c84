#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <unordered_map>

#include "model/analysis/inventory.h"
#include "model/analysis/lineage/answer.h"
#include "model/analysis/printable.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

// A deeper branch starts again at the margin.
constexpr int kDeepestLevel = 20;

// By EdgeKind.
constexpr std::array<std::string_view, 5> kUpstreamVerbs{"reads", "made by", "view made by", "written by",
                                                         "keeps part of"};
constexpr std::array<std::string_view, 5> kDownstreamVerbs{"read by", "makes", "makes the view", "writes",
                                                           "partly kept in"};

std::string place_text(const Process& process, std::string_view phase, ModuleId module, const SpanRef& span) {
  std::string_view source = source_of(process, span);
  source.remove_prefix(source.rfind('/') + 1);
  const std::string module_label = process.catalog.module_label(module);
  std::string text;
  for (const std::string_view part : {phase, std::string_view(module_label), source}) {
    if (!part.empty()) text.append(text.empty() ? "  (" : ", ").append(part);
  }
  return text.empty() ? text : text + ')';
}

// Each node is expanded once, where it is nearest to the root.
class Tree {
 public:
  explicit Tree(const LineageAnswer& answer) : answer_(answer), graph_(answer.graph) {
    for (const Neighbour& neighbour : answer.around.nodes) branches_[neighbour.node];
    for (const Neighbour& neighbour : answer.around.nodes) add_children(neighbour);
  }

  std::string text() {
    for (roots_.push_back(root()); !roots_.empty(); roots_.pop_front()) {
      if (!text_.empty()) text_ += '\n';
      text_ += node_text(roots_.front()) + '\n';
      write_children(roots_.front(), "", 0);
    }
    if (has_hidden_)
      text_ += "\n[+N] marks links that are left out; raise --depth, or start there with --tensor.\n";
    return text_;
  }

 private:
  struct Branch {
    std::optional<NodeIndex> parent;
    std::vector<LineageEdge> children;
    std::uint32_t hidden = 0;
  };

  NodeIndex root() const { return answer_.around.nodes.front().node; }
  NodeIndex far_end(const LineageEdge& edge) const { return answer_.downstream ? edge.to : edge.from; }

  void add_children(const Neighbour& neighbour) {
    const NodeIndex node = neighbour.node;
    Branch& branch = branches_.at(node);
    branch.hidden = answer_.downstream ? neighbour.hidden_downstream : neighbour.hidden_upstream;
    has_hidden_ = has_hidden_ || branch.hidden > 0;
    for (const LineageEdge& edge : answer_.downstream ? graph_.edges_out_of(node) : graph_.edges_into(node)) {
      const auto child = branches_.find(far_end(edge));
      if (child == branches_.end()) continue;
      branch.children.push_back(edge);
      if (!child->second.parent) child->second.parent = node;
    }
  }

  std::string node_text(NodeIndex index) const {
    const LineageNode& node = graph_.node(index);
    std::string text = graph_.label(index);
    if (!node.is_tensor()) {
      text += place_text(answer_.process, node.phase ? kStepPartNames[raw(*node.phase)] : "", node.module,
                         node.span);
    } else if (node.parameter != ParameterId::None) {
      text += "  " + graph_.role_text(index);
    }
    const std::uint32_t hidden = branches_.at(index).hidden;
    return printable(text) + (hidden > 0 ? fmt::format("  [+{}]", hidden) : "");
  }

  std::string_view verb(const LineageEdge& edge) const {
    if (edge.kind == EdgeKind::View && graph_.node(edge.from).is_tensor()) {
      return answer_.downstream ? "has the view" : "view of";
    }
    return (answer_.downstream ? kDownstreamVerbs : kUpstreamVerbs)[raw(edge.kind)];
  }

  void write_children(NodeIndex node, const std::string& indent, int level) {
    const std::vector<LineageEdge>& children = branches_.at(node).children;
    for (const LineageEdge& edge : children) {
      const bool is_last = &edge == &children.back();
      const NodeIndex child = far_end(edge);
      const Branch& branch = branches_.at(child);
      text_ += fmt::format("{}{} {} {}", indent, is_last ? "└" : "├", verb(edge), node_text(child));
      if (branch.children.empty()) {
        text_ += '\n';
      } else if (branch.parent != node) {
        text_ += "  (expanded elsewhere)\n";
      } else if (level >= kDeepestLevel && graph_.node(child).is_tensor()) {
        text_ += "  (continued below)\n";
        roots_.push_back(child);
      } else {
        text_ += '\n';
        write_children(child, indent + (is_last ? "  " : "│ "), level + 1);
      }
    }
  }

  const LineageAnswer& answer_;
  const LineageGraph& graph_;
  std::unordered_map<NodeIndex, Branch> branches_;
  std::deque<NodeIndex> roots_;
  std::string text_;
  bool has_hidden_ = false;
};

std::string event_line(const Process& process, const LifeEvent& event) {
  const bool of_memory = event.kind == LifeEventKind::Allocated || event.kind == LifeEventKind::Freed;
  const std::string what =
      std::string(life_event_name(event.kind)) + (of_memory ? "" : fmt::format(" v{}", event.version));
  const StepLog& steps = process.history.steps;
  const std::string when = event.step
                               ? fmt::format("step {} + {}", *event.step,
                                             duration_text(event.time_ns - steps[*event.step].time.begin_ns))
                           : event.time_ns < steps.front().time.begin_ns ? "before step 0"
                                                                         : "after the last step";
  const std::string who = event.span ? std::string(process.catalog.text(event.name)) +
                                           place_text(process, "", event.module, event.span)
                                     : "outside any operator";
  return fmt::format("  {:<12} {:<20} {}\n", what, when, printable(who));
}

}  // namespace

std::string_view source_of(const Process& process, const SpanRef& span) {
  const auto view = process.find_span(span);
  return view ? process.catalog.text(view->span.source) : std::string_view();
}

std::string lineage_text(const LineageAnswer& answer) {
  if (answer.around.nodes.empty()) return printable(answer.note) + '\n';
  const TensorLife& life = answer.life;
  std::string text = Tree(answer).text();
  if (!answer.note.empty()) text += "\nNote: " + printable(answer.note) + ".\n";
  text += fmt::format("\nLife, with the uses in step {}\n", answer.graph.step());
  if (!life.allocation_note.empty()) text += fmt::format("  {:<12} {}\n", "allocated", life.allocation_note);
  for (const LifeEvent& event : life.events) text += event_line(answer.process, event);
  if (!life.free_note.empty()) text += fmt::format("  {:<12} {}\n", "freed", life.free_note);
  return text;
}

}  // namespace stepscope
