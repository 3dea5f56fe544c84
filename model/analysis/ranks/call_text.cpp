#include "model/analysis/ranks/call_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/analysis/units.h"

namespace stepscope {

std::string group_text(const Process& process, GroupId group) {
  const GroupDefinition* known = process.distributed ? process.distributed->group(group) : nullptr;
  if (known == nullptr) return {};
  const bool is_described = !known->description.empty() && known->description != "undefined";
  return fmt::format("{}{}: {} rank{}{}", known->name, is_described ? " (" + known->description + ')' : "",
                     known->size, known->size == 1 ? "" : "s",
                     known->backend.empty() ? "" : ", " + known->backend);
}

std::string size_text(const Collective& call) {
  if (call.kind == CollectiveKind::Barrier) return {};
  if (call.input_bytes == call.output_bytes || is_point_to_point(call.kind))
    return bytes_text(std::max(call.input_bytes, call.output_bytes));
  return bytes_text(call.input_bytes) + " in, " + bytes_text(call.output_bytes) + " out";
}

std::string outcome_text(const Collective& call) {
  if (call.state == CollectiveState::Open) return "has not completed";
  if (call.state == CollectiveState::Issued) return "issued; its backend does not tell when it completed";
  return (call.state == CollectiveState::Failed ? "failed after " : "completed after ") +
         duration_text(call.end_ns - call.begin_ns);
}

}  // namespace stepscope
