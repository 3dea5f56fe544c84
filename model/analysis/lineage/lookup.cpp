#include "model/analysis/lineage/lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>
#include <vector>

#include "model/format/error.h"
#include "model/format/names.h"

namespace stepscope {
namespace {

constexpr std::size_t kMaxSuggestions = 4;

struct NamedParameter {
  std::string model;
  std::string path;
  ParameterId id{};
  bool removed = false;

  std::string full_path() const { return model + ':' + path; }
};

template <typename Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string comma_list(const auto& words) {
  std::string text;
  for (const auto& word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

std::vector<NamedParameter> names_in(const Catalog& catalog, std::string_view model) {
  std::vector<NamedParameter> names;
  for (const auto& [id, parameter] : catalog.structure->parameters) {
    if (parameter.attributes.empty()) names.push_back({"", catalog.parameter_path(id), id});
    for (const Attribute& attribute : parameter.attributes) {
      const ModuleDefinition* owner = catalog.module(attribute.module);
      names.push_back(
          {owner != nullptr ? owner->model : "", catalog.attribute_path(attribute), id, parameter.removed});
    }
  }
  if (model.empty()) return names;
  std::set<std::string> models;
  for (const NamedParameter& name : names) {
    if (!name.model.empty()) models.insert(name.model);
  }
  std::erase_if(names, [&](const NamedParameter& name) { return name.model != model; });
  if (!names.empty()) return names;
  throw Error(fmt::format("no model is called '{}'; {}", model,
                          models.empty() ? "leave the model out" : "choose among " + comma_list(models)));
}

// A path goes to what is still in place, and among equals to the newest.
std::optional<ParameterId> match(const std::vector<NamedParameter>& names, std::string_view path) {
  std::set<std::string> choices;
  const NamedParameter* best = nullptr;
  for (const NamedParameter& name : names) {
    if (name.path != path && !(path.ends_with(name.path) && name.full_path() == path)) continue;
    if (best != nullptr && best->id == name.id) continue;
    if (!name.removed) choices.insert(name.full_path());
    if (best == nullptr || best->removed || !name.removed) best = &name;
  }
  if (choices.size() > 1) {
    throw Error(fmt::format("several models have '{}'; write one of {}", path, comma_list(choices)));
  }
  return best != nullptr ? std::optional(best->id) : std::nullopt;
}

// How much of the text is found at the two ends of the path, or anywhere in it as a whole.
std::size_t likeness(std::string_view path, std::string_view text) {
  if (path.find(text) != std::string_view::npos) return text.size();
  const std::size_t front = std::ranges::mismatch(path, text).in1 - path.begin();
  const auto back = std::mismatch(path.rbegin(), path.rend() - front, text.rbegin(), text.rend() - front);
  return front + (back.first - path.rbegin());
}

[[noreturn]] void reject_path(std::vector<NamedParameter> names, std::string_view path) {
  if (names.empty())
    throw Error(fmt::format("the run has no parameters, so no '{}'; give a tensor's ID", path));
  std::ranges::stable_sort(names, std::greater(),
                           [&](const NamedParameter& name) { return likeness(name.path, path); });
  std::vector<std::string_view> nearest;
  for (const NamedParameter& name : names) {
    if (nearest.size() < kMaxSuggestions && std::ranges::count(nearest, name.path) == 0)
      nearest.push_back(name.path);
  }
  throw Error(fmt::format("no parameter is called '{}'; the nearest are {}", path, comma_list(nearest)));
}

void choose_part(const Process& process, std::string_view part, TensorQuery& query) {
  query.role = BindingRole::Gradient;
  if (part == "grad") return;
  query.role = BindingRole::OptimizerState;
  std::set<std::string_view> parts{"grad"};
  for (const BindingKey& key : std::views::keys(process.history.bindings)) {
    if (key.parameter != query.parameter || key.role != query.role) continue;
    query.state_name = key.name;
    if (process.catalog.text(key.name) == part) return;
    parts.insert(process.catalog.text(key.name));
  }
  throw Error(fmt::format("{} has no '{}'; choose among {}", process.catalog.parameter_path(query.parameter),
                          part, comma_list(parts)));
}

std::string_view without_margins(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\n")));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

// Oldest first.
std::vector<NodeIndex> candidates(const LineageGraph& graph, const TensorQuery& query) {
  if (query.parameter == ParameterId::None) return graph.versions_of(query.tensor);
  std::vector<NodeIndex> found;
  for (NodeIndex index = 0; index < graph.nodes().size(); ++index) {
    const LineageNode& node = graph.node(index);
    if (node.is_tensor() && node.parameter == query.parameter && node.role == query.role &&
        node.state_name == query.state_name) {
      found.push_back(index);
    }
  }
  std::ranges::stable_sort(found, {}, [&](NodeIndex index) { return graph.node(index).span.begin_ns; });
  return found;
}

// As the optimizer found it; without one, as it was before being zeroed.
NodeIndex gradient_as_used(const LineageGraph& graph, std::span<const NodeIndex> versions) {
  NodeIndex last = versions.front();
  std::optional<NodeIndex> optimized;
  for (const NodeIndex index : versions) {
    const LineageNode& node = graph.node(index);
    const bool is_zeroing = graph.catalog().text(node.name).ends_with("zero_");
    if (node.phase == Phase::Optimizer || (is_zeroing && graph.node(last).span)) continue;
    last = index;
    for (const LineageEdge& edge : graph.edges_out_of(index)) {
      if (graph.node(edge.to).phase == Phase::Optimizer) optimized = index;
    }
  }
  return optimized.value_or(last);
}

bool step_uses(const Process& process, const Step& step, TensorId tensor, const std::stop_token& stop) {
  if (step.detail == StepDetail::Light) return false;
  bool found = false;
  for (const Lane& lane : std::views::values(process.lanes)) {
    lane.for_each(step.time, [&](const SpanView& view) {
      found = std::ranges::count(view.inputs, tensor, &TensorUse::tensor) > 0 ||
              std::ranges::count(view.outputs, tensor, &TensorUse::tensor) > 0;
      return !found && !stop.stop_requested();
    });
    if (found) break;
  }
  return found;
}

}  // namespace

ParameterId find_parameter(const Process& process, std::string_view path, std::string_view model) {
  std::vector<NamedParameter> names = names_in(process.catalog, model);
  if (const auto id = match(names, path)) return *id;
  reject_path(std::move(names), path);
}

TensorQuery parse_tensor_query(const Process& process, std::string_view text, std::string_view model) {
  TensorQuery query;
  text = without_margins(text);
  if (text.empty()) throw Error("nothing to look for; give a tensor's ID, as #412, or a parameter's path");
  if (const std::size_t mark = text.rfind(" v"); mark != std::string_view::npos) {
    // A spec may follow, as in a label that was pasted.
    query.version = whole_number<std::uint32_t>(text.substr(mark + 2, text.find(' ', mark + 2) - mark - 2));
    if (query.version) text = without_margins(text.substr(0, mark));
  }

  std::vector<NamedParameter> names = names_in(process.catalog, model);
  const std::size_t dot = text.rfind('.');
  if (const auto id = whole_number<std::uint64_t>(text.substr(text.starts_with('#') ? 1 : 0));
      id && *id > 0) {
    query.tensor = TensorId{*id};
  } else if (text.starts_with('#')) {
    throw Error(fmt::format("'{}' is no tensor's ID; write it as #412, or #412 v2", text));
  } else if (const auto parameter = match(names, text)) {
    query.parameter = *parameter;
  } else if (const auto owner = match(names, text.substr(0, dot))) {
    query.parameter = *owner;
    choose_part(process, text.substr(dot + 1), query);
  } else {
    reject_path(std::move(names), text);
  }
  return query;
}

std::optional<NodeIndex> find_node(const LineageGraph& graph, const TensorQuery& query) {
  std::vector<NodeIndex> found = candidates(graph, query);
  if (query.version) {
    std::erase_if(found, [&](NodeIndex index) { return graph.node(index).version != *query.version; });
  }
  if (found.empty()) return std::nullopt;
  const bool is_gradient = query.parameter != ParameterId::None && query.role == BindingRole::Gradient;
  if (is_gradient) return gradient_as_used(graph, found);
  // After `.data =`, a path has stood for several tensors, each with its v0. The step began with the first.
  return query.version == 0U ? found.front() : found.back();
}

std::string unread_gradient_text(const LineageGraph& graph, NodeIndex node) {
  const LineageNode& tensor = graph.node(node);
  std::vector<NodeIndex> versions = graph.versions_of(tensor.use.tensor);
  if (versions.empty()) versions.push_back(node);
  bool is_gradient = tensor.parameter != ParameterId::None && tensor.role == BindingRole::Gradient;
  for (const NodeIndex version : std::views::reverse(versions)) {
    const auto leads_on = [](const LineageEdge& edge) { return edge.kind != EdgeKind::Keep; };
    if (std::ranges::any_of(graph.edges_out_of(version), leads_on)) return "";
    if (graph.catalog().text(graph.node(version).name) == kAccumulateGradName) {
      is_gradient = true;
      break;
    }
  }
  if (!is_gradient) return "";
  return fmt::format(
      "no operator read this gradient in {}step {}; an update that comes after the step's end is in the next "
      "step, so look there, or call stepscope.step() after the update",
      graph.complete() ? "" : "the recorded part of ", graph.step());
}

std::string absence_text(const Process& process, const LineageGraph& graph, const TensorQuery& query) {
  const std::string name = query.parameter == ParameterId::None
                               ? fmt::format("tensor #{}", raw(query.tensor))
                               : role_path(graph.catalog(), query.parameter, query.role, query.state_name);
  const std::int64_t step = graph.step();
  if (const auto found = candidates(graph, query); !found.empty() && query.version) {
    return fmt::format("{} has no v{} in step {}; its last version is v{}", name, *query.version, step,
                       graph.node(found.back()).version);
  }
  if (is_none_gradient(process, step, query)) {
    const ParameterDefinition* parameter = process.catalog.parameter(query.parameter);
    const GradientSample* sample = process.history.gradient_at(query.parameter, step);
    const char* cause = parameter != nullptr && parameter->is_buffer ? "it is a buffer"
                        : sample != nullptr && sample->state == GradientState::Frozen
                            ? "the parameter does not require a gradient"
                            : "no backward pass reached the parameter";
    return fmt::format("{} is None in step {}: {}", name, step, cause);
  }
  return fmt::format("no operator used {} in {}step {}; try another step", name,
                     graph.complete() ? "" : "the recorded part of ", step);
}

bool is_none_gradient(const Process& process, std::int64_t step, const TensorQuery& query) {
  if (query.parameter == ParameterId::None || query.role != BindingRole::Gradient) return false;
  if (const GradientSample* sample = process.history.gradient_at(query.parameter, step)) {
    return sample->state == GradientState::None || sample->state == GradientState::Frozen;
  }
  const ParameterDefinition* parameter = process.catalog.parameter(query.parameter);
  return parameter != nullptr && (parameter->is_buffer || !parameter->requires_grad);
}

std::optional<std::int64_t> step_with_tensor(const Process& process, TensorId tensor, std::int64_t near_step,
                                             const std::stop_token& stop) {
  const StepLog& steps = process.history.steps;
  const std::int64_t count = std::ssize(steps);
  if (count == 0 || tensor == TensorId::None) return std::nullopt;
  const AppendLog<Step>& exact = steps.exact();
  const std::int64_t start =
      steps.exact_from(std::clamp<std::int64_t>(near_step, 0, count - 1)).begin() - exact.begin();
  // 0, -1, +1, -2, +2 and so on.
  for (std::int64_t turn = 0; turn <= 2 * std::ssize(exact) && !stop.stop_requested(); ++turn) {
    const std::int64_t at = start + (turn % 2 == 0 ? turn / 2 : -(turn + 1) / 2);
    if (at >= 0 && at < std::ssize(exact) && step_uses(process, exact[at], tensor, stop))
      return exact[at].number;
  }
  return std::nullopt;
}

}  // namespace stepscope
