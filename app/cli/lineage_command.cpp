#include <fmt/format.h>

#include <limits>
#include <stop_token>

#include "app/cli/choose_step.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/load.h"
#include "model/analysis/lineage/answer.h"
#include "model/analysis/lineage/lookup.h"
#include "model/analysis/trace_limits.h"
#include "model/format/error.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

constexpr int kTextDepth = 8;

TensorQuery query_of(const Process& process, const LineageArguments& arguments) {
  if (arguments.tensor) return parse_tensor_query(process, *arguments.tensor, arguments.model);
  return {.parameter = find_parameter(process, *arguments.parameter, arguments.model),
          .role = BindingRole::Gradient};
}

std::int64_t step_of(const Process& process, const TensorQuery& query, std::optional<std::int64_t> given) {
  if (given) return *given;
  if (query.tensor == TensorId::None) throw Error("--step is required with a parameter's path; add --step N");
  std::optional<std::int64_t> step;
  std::stop_source found;
  for_each_window(process, kAllTime, found.get_token(), [&](const Process& in_window, TimeRange /*window*/) {
    step = step_with_tensor(in_window, query.tensor, 0);
    if (step) found.request_stop();
  });
  if (step) return *step;
  throw Error(fmt::format("no operator of a detailed step used tensor #{}; `stepscope export` lists the IDs",
                          raw(query.tensor)));
}

[[noreturn]] void reject_absent(const Process& process, const LineageGraph& graph, const TensorQuery& query) {
  const auto other = step_with_tensor(process, query.tensor, graph.step());
  if (!other || *other == graph.step()) throw Error(absence_text(process, graph, query));
  throw Error(fmt::format("no operator used tensor #{} in step {}; try step {}", raw(query.tensor),
                          graph.step(), *other));
}

}  // namespace

int lineage_command(const LineageArguments& arguments) {
  if (arguments.parameter.has_value() == arguments.tensor.has_value()) {
    throw Error("give either --parameter PATH or --tensor ID; see `stepscope lineage --help`");
  }
  const SnapshotPtr snapshot = load_sources({&arguments.source, 1});
  const Process& chosen = choose_process(*snapshot, arguments.source, arguments.rank);
  if (chosen.info.trace) throw Error(absent_from_trace(TraceContent::Tensors).line());
  TensorQuery query = query_of(chosen, arguments);
  const std::int64_t step = step_of(chosen, query, arguments.step);
  detailed_step(chosen.history, step);
  refuse_if_evicted(chosen, step);
  const auto at_step = with_step(chosen, step);
  const Process& process = *at_step;
  if (arguments.downstream && query.role != BindingRole::Gradient && !query.version) query.version = 0;

  const LineageGraphPtr graph = build_lineage(process, step, {}, query.tensor);
  LineageAnswer answer{process, *graph, arguments.downstream};
  if (const auto root = find_node(*graph, query)) {
    const int depth = arguments.depth.value_or(arguments.json ? kAnyDepth : kTextDepth);
    answer.around = neighbourhood(*graph, *root,
                                  {.upstream = arguments.downstream ? 0 : depth,
                                   .downstream = arguments.downstream ? depth : 0,
                                   .max_nodes = std::numeric_limits<std::size_t>::max()});
    answer.life = tensor_life(process, *graph, *root);
    answer.note = unread_gradient_text(*graph, *root);
  } else if (is_none_gradient(process, step, query)) {
    answer.note = absence_text(process, *graph, query);
  } else {
    reject_absent(process, *graph, query);
  }
  print_output(arguments.json ? lineage_json(answer) : lineage_text(answer));
  warn_if_partial(process, step);
  return 0;
}

}  // namespace stepscope
