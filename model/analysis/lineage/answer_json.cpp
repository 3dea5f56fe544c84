#include <nlohmann/json.hpp>

#include <array>

#include "model/analysis/inventory.h"
#include "model/analysis/lineage/answer.h"

namespace stepscope {
namespace {

using Json = nlohmann::ordered_json;

template <typename Id>
Json id_json(Id id) {
  return id == Id::None ? Json() : Json(raw(id));
}

Json text_json(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json module_json(const Catalog& catalog, ModuleId id) {
  const ModuleDefinition* module = catalog.module(id);
  return module != nullptr ? Json(module->path) : Json();
}

void add_tensor(const Catalog& catalog, const LineageNode& node, Json& json) {
  constexpr std::array kRoles{"value", "gradient", "optimizer_state"};
  const TensorSpec* spec = catalog.spec(node.use.spec);
  const bool has_role = node.parameter != ParameterId::None && raw(node.role) < kRoles.size();
  json["role"] = has_role ? Json(kRoles[raw(node.role)]) : Json();
  json["state"] = text_json(catalog.text(node.state_name));
  json["tensor_id"] = id_json(node.use.tensor);
  json["version"] = node.version;
  const bool non_finite = (node.use.flags & TensorUse::kNonFinite) != 0;
  json["non_finite"] = non_finite || (node.use.flags & TensorUse::kScanned) != 0 ? Json(non_finite) : Json();
  json["spec"] = catalog.spec_text(node.use.spec);
  json["storage_id"] = id_json(node.use.storage);
  json["offset"] = node.use.offset;
  json["strides"] = spec != nullptr && spec->layout == "strided" ? Json(spec->strides) : Json();
}

Json node_json(const LineageAnswer& answer, const Neighbour& neighbour) {
  const Catalog& catalog = answer.graph.catalog();
  const LineageNode& node = answer.graph.node(neighbour.node);
  Json json{{"id", neighbour.node},
            {"kind", node.is_tensor() ? "tensor" : "operator"},
            {"label", answer.graph.label(neighbour.node)},
            {"phase", node.phase ? Json(kStepPartNames[raw(*node.phase)]) : Json()},
            {"module", module_json(catalog, node.module)},
            {"parameter",
             node.parameter == ParameterId::None ? Json() : Json(catalog.parameter_path(node.parameter))}};
  if (node.is_tensor()) {
    add_tensor(catalog, node, json);
  } else {
    json["name"] = catalog.text(node.name);
    json["span_id"] = id_json(node.span.id);
    json["source"] = text_json(source_of(answer.process, node.span));
  }
  json["hidden_upstream"] = neighbour.hidden_upstream;
  json["hidden_downstream"] = neighbour.hidden_downstream;
  return json;
}

Json edge_json(const LineageEdge& edge) {
  constexpr std::array kKinds{"read", "produce", "view", "write", "keep"};
  Json json{{"from", edge.from}, {"to", edge.to}, {"kind", kKinds[raw(edge.kind)]}};
  if (edge.member != 0) json["member"] = edge.member;
  return json;
}

Json life_json(const LineageAnswer& answer) {
  const Catalog& catalog = answer.graph.catalog();
  Json events = Json::array();
  for (const LifeEvent& event : answer.life.events) {
    const bool of_memory = event.kind == LifeEventKind::Allocated || event.kind == LifeEventKind::Freed;
    events.push_back({{"event", life_event_name(event.kind)},
                      {"step", event.step ? Json(*event.step) : Json()},
                      {"time_us", static_cast<double>(event.time_ns - answer.process.time.begin_ns) / 1000},
                      {"operator", text_json(catalog.text(event.name))},
                      {"module", module_json(catalog, event.module)},
                      {"version", of_memory ? Json() : Json(event.version)}});
  }
  return {{"events", std::move(events)},
          {"allocation_note", text_json(answer.life.allocation_note)},
          {"free_note", text_json(answer.life.free_note)}};
}

}  // namespace

std::string lineage_json(const LineageAnswer& answer) {
  const std::vector<Neighbour>& nodes = answer.around.nodes;
  const auto rank = answer.process.info.rank;
  Json json{{"rank", rank ? Json(*rank) : Json()},
            {"step", answer.graph.step()},
            {"complete", answer.graph.complete()},
            {"direction", answer.downstream ? "downstream" : "upstream"},
            {"root", nodes.empty() ? Json() : Json(nodes.front().node)},
            {"tensor_id", nodes.empty() ? Json() : id_json(answer.graph.node(nodes.front().node).use.tensor)},
            {"note", text_json(answer.note)},
            {"life", nodes.empty() ? Json() : life_json(answer)},
            {"nodes", Json::array()},
            {"edges", Json::array()}};
  for (const Neighbour& neighbour : nodes) json["nodes"].push_back(node_json(answer, neighbour));
  for (const LineageEdge& edge : answer.around.edges) json["edges"].push_back(edge_json(edge));
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace stepscope
