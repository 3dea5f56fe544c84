// Questions about the spans of one process. Those with a stop token may read every span: keep them off the
// GUI thread. A stopped one returns early with a partial answer. Of a paged process, those that return
// views of spans see only the pages in memory, but for find_next(); the others read the pages that they need.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// Of the spans that begin in the range.
Totals totals_in(const Process& process, TimeRange range, std::stop_token stop = {});

struct ShapeTotal {
  StringId name{};
  bool is_range = false;
  std::string inputs;  // As tensor_list_text() writes them.
  TimeTotal total;
  std::vector<std::string> outputs;  // Each different list that these calls returned, sorted.
};

// Operators and ranges that begin in the range, by name and input shapes; with a module, those inside it.
std::vector<ShapeTotal> totals_by_shape(const Process& process, TimeRange range,
                                        ModuleId within = ModuleId::None, std::stop_token stop = {});

// Every span of every process, by begin, outer before inner.
void for_each_in_time_order(const Snapshot& snapshot,
                            const std::function<void(const Process&, const SpanView&)>& visit);

// "f32[16, 32], [f32[4], f32[4]], None"
std::string tensor_list_text(const Catalog& catalog, std::span<const TensorUse> tensors);

// In the order they began.
std::vector<SpanView> backward_nodes_in(const Process& process, TimeRange range);

// "Executing: VarMeanBackward0 with grad_outputs: [None,f32[]]"
std::string autograd_line(const Catalog& catalog, const SpanView& node);

// The backward nodes that this operator, or one inside it, created; looks to the end of the next step.
std::vector<SpanView> backward_nodes_of(const Process& process, const Span& forward);

// The last AccumulateGrad of the parameter in that step.
std::optional<SpanView> accumulation_of(const Process& process, ParameterId parameter, std::int64_t step);

// Case-insensitive, on operator names and module paths.
class SpanMatcher {
 public:
  SpanMatcher(const Catalog& catalog, std::string_view text);
  bool matches(SpanKind kind, StringId name, ModuleId module) const;
  bool matches_nothing() const;

 private:
  std::vector<bool> names_;
  std::vector<ModuleId> modules_;  // Sorted.
};

enum class SearchDirection : bool { Forward, Backward };

// The next match after or before `from_ns`, wrapping around. Of a paged process, without its tensors and
// launch.
std::optional<SpanView> find_next(const Process& process, const SpanMatcher& matcher, std::int64_t from_ns,
                                  SearchDirection direction, std::stop_token stop = {});

}  // namespace stepscope
