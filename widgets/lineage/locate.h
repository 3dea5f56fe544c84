// Between the shared selection and the nodes of a lineage graph.
#pragma once

#include <QString>

#include <optional>
#include <stop_token>

#include "widgets/lineage/exploration.h"
#include "widgets/tables/table.h"

namespace stepscope {

// What the lineage view makes of a selection.
struct Located {
  std::optional<std::int64_t> step;
  std::optional<Exploration> exploration;
  QString remark;  // On a focus that is not quite what was selected.
  QString reason;  // Without an exploration: why,
  QString remedy;  // and how to get one.
  std::optional<Offer> offer;
  bool provisional = false;  // More data may change the answer.
};

// These three may read a whole run: keep them off the GUI thread. Without a selected step they begin at the
// latest detailed one.
Located locate(const ViewState& state, const std::stop_token& stop);
// What an ID or a path names, for select_subject(). Throws Error.
Selection subject_named(const ViewState& state, const QString& text, const std::stop_token& stop);
// In that step, or else in the nearest that has it. Null if none has.
LineageGraphPtr graph_with_tensor(const Process& process, TensorId tensor, std::int64_t step,
                                  const std::stop_token& stop);

std::optional<NodeIndex> selected_tensor_node(const LineageGraph& graph, const Selection& selection);

// What a click on the node selects.
Selection subject_of(const LineageGraph& graph, NodeIndex index);

}  // namespace stepscope
