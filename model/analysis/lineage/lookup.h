// From what a user types or selects to a node of a lineage graph. Errors are one line with a remedy.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "model/analysis/lineage/graph.h"

namespace stepscope {

// A tensor by its ID, or else by its parameter.
struct TensorQuery {
  TensorId tensor{};
  ParameterId parameter{};
  BindingRole role{};
  StringId state_name{};
  std::optional<std::uint32_t> version;
};

// "412", "#412", "#412 v2", "fc.weight", "fc.weight v0", "fc.weight.grad", "fc.weight.exp_avg". Where several
// models have the path, `model` or a prefix as in "Critic:fc.weight" chooses. Throws Error.
TensorQuery parse_tensor_query(const Process& process, std::string_view text, std::string_view model = {});

// By any of its names, with the same choice of model. Buffers count too. Throws Error, with suggestions.
ParameterId find_parameter(const Process& process, std::string_view path, std::string_view model = {});

// Without a version the last; of a gradient, the last before the optimizer or zero_grad() changed it.
std::optional<NodeIndex> find_node(const LineageGraph& graph, const TensorQuery& query);

// Why find_node() found nothing: "fc.weight.grad is None in step 3: the parameter is frozen".
std::string absence_text(const Process& process, const LineageGraph& graph, const TensorQuery& query);

bool is_none_gradient(const Process& process, std::int64_t step, const TensorQuery& query);

// The detailed step nearest to `near_step` in which an operator used the tensor. May read every span.
std::optional<std::int64_t> step_with_tensor(const Process& process, TensorId tensor, std::int64_t near_step,
                                             const std::stop_token& stop = {});

// Why nothing follows from a gradient that no operator read in its step. Empty for any other tensor.
std::string unread_gradient_text(const LineageGraph& graph, NodeIndex node);

}  // namespace stepscope
