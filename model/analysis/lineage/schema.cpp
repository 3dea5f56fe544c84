#include "model/analysis/lineage/schema.h"

#include <algorithm>
#include <initializer_list>

namespace stepscope {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// The first `wanted` outside brackets and quotes, or the text's size.
std::size_t find_outside(std::string_view text, char wanted) {
  int depth = 0;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
      if (c == '\\') ++i;
    } else if (depth == 0 && c == wanted) {
      return i;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else {
      depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    }
  }
  return text.size();
}

// The declarations of a list, without their default values.
std::vector<std::string_view> declarations(std::string_view list) {
  std::vector<std::string_view> parts;
  while (!trimmed(list).empty()) {
    const std::string_view part = list.substr(0, find_outside(list, ','));
    parts.push_back(trimmed(part.substr(0, find_outside(part, '='))));
    list.remove_prefix(std::min(list.size(), part.size() + 1));
  }
  return parts;
}

bool is_annotated_as_written(std::string_view declaration) {
  return declaration.find('!') != std::string_view::npos;
}

void parse_arguments(std::string_view list, OperatorSchema& schema) {
  bool keyword_only = false;
  for (const std::string_view declaration : declarations(list)) {
    if (declaration == "*") {
      keyword_only = true;
      continue;
    }
    SchemaArgument& argument = schema.arguments.emplace_back();
    argument.name = declaration.substr(declaration.rfind(' ') + 1);
    if (!is_annotated_as_written(declaration)) continue;
    // Only in ATen is a written keyword argument always a place for a result.
    argument.access = keyword_only && schema.name.starts_with("aten::") ? Access::Overwrite : Access::Update;
  }
}

void parse_results(std::string_view text, OperatorSchema& schema) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  for (const std::string_view declaration : declarations(text)) {
    schema.written_results.push_back(is_annotated_as_written(declaration));
  }
}

std::optional<std::uint16_t> position_of(const OperatorSchema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema.arguments, name, &SchemaArgument::name);
  if (found == schema.arguments.end()) return std::nullopt;
  return static_cast<std::uint16_t>(found - schema.arguments.begin());
}

void set_update(OperatorSchema& schema, std::string_view name, std::optional<std::uint16_t> condition) {
  if (const auto position = position_of(schema, name)) {
    schema.arguments[*position].access = Access::Update;
    schema.arguments[*position].condition = condition;
  }
}

void correct_running_statistics(std::string_view name, OperatorSchema& schema) {
  if (!is_one_of(name,
                 {"batch_norm", "instance_norm", "native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm",
                  "_batch_norm_impl_index", "_native_batch_norm_legit", "batch_norm_update_stats",
                  "batch_norm_gather_stats", "batch_norm_gather_stats_with_counts"})) {
    return;
  }
  const auto training = position_of(schema, name == "instance_norm" ? "use_input_stats" : "training");
  set_update(schema, "running_mean", training);
  set_update(schema, "running_var", training);
}

bool changes_only_metadata(std::string_view name) {
  return is_one_of(name, {"as_strided_", "detach_", "resize_", "resize_as_", "_resize_output_", "set_",
                          "set_data", "squeeze_", "unsqueeze_", "swapaxes_", "swapdims_", "t_", "transpose_",
                          "rename_", "requires_grad_", "retain_grad", "record_stream", "_coalesced_"});
}

bool overwrites_self(std::string_view name) {
  return is_one_of(name,
                   {"copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_", "bernoulli_", "cauchy_",
                    "exponential_", "geometric_", "log_normal_", "normal_", "random_", "uniform_"});
}

void correct_aten(std::string_view name, OperatorSchema& schema) {
  Access& self = schema.arguments.front().access;
  if (changes_only_metadata(name)) {
    self = name.starts_with("set_") ? Access::Ignore : Access::Read;
    schema.written_results.clear();
  }
  if (overwrites_self(name)) self = Access::Overwrite;
  if (name == "_no_grad_embedding_renorm_") self = Access::Update;
  correct_running_statistics(name, schema);

  const auto loss_scale = position_of(schema, "grad_scale");
  const bool is_fused_optimizer = name.starts_with("_fused_") && loss_scale;
  if (is_fused_optimizer && name.ends_with('_')) set_update(schema, "grads", loss_scale);  // To unscale them.
  schema.works_by_member = is_fused_optimizer || name.find("_foreach_") != std::string_view::npos;
  schema.may_leave_base = is_one_of(name, {"as_strided", "as_strided_", "set_", "resize_", "resize_as_"});
  schema.adopts_argument = name == "lift_fresh";
}

void correct(OperatorSchema& schema) {
  if (schema.arguments.empty()) return;
  const std::string_view name = schema.name;
  if (constexpr std::string_view kAten = "aten::"; name.starts_with(kAten)) {
    correct_aten(name.substr(kAten.size()), schema);
  } else if (name.starts_with("c10d::") && name.ends_with('_') && name != "c10d::monitored_barrier_") {
    // Collectives have no annotations, and leave their result in the first argument.
    SchemaArgument& first = schema.arguments.front();
    const bool receives = first.name.starts_with("output") || name.starts_with("c10d::recv");
    first.access = receives ? Access::Overwrite : Access::Update;
  }
}

bool holds(const SpanView& call, std::uint16_t position) {
  if (position < 32 && ((call.span.true_arguments >> position) & 1U) != 0) return true;
  // Conditions come late in a schema, after lists that may be long.
  for (auto input = call.inputs.rbegin(); input != call.inputs.rend() && input->position >= position;
       ++input) {
    if (input->position == position && input->spec != SpecId::None) return true;
  }
  return false;
}

}  // namespace

Access OperatorSchema::access(const SpanView& call, const TensorUse& input) const {
  if (input.position >= arguments.size()) return Access::Read;
  const SchemaArgument& argument = arguments[input.position];
  return argument.condition && !holds(call, *argument.condition) ? Access::Read : argument.access;
}

bool OperatorSchema::writes_result(const TensorUse& output) const {
  return output.position < written_results.size() && written_results[output.position];
}

OperatorSchema parse_schema(std::string_view text) {
  OperatorSchema schema;
  const std::size_t open = text.find('(');
  if (open == std::string_view::npos) return schema;
  std::string_view rest = text.substr(open + 1);
  const std::size_t close = find_outside(rest, ')');
  if (close == rest.size()) return schema;

  schema.name = text.substr(0, std::min(open, text.find('.')));
  parse_arguments(rest.substr(0, close), schema);
  rest = trimmed(rest.substr(close + 1));
  if (rest.starts_with("->")) parse_results(trimmed(rest.substr(2)), schema);
  correct(schema);
  return schema;
}

}  // namespace stepscope
