#include "widgets/tensor/tensor_status.h"

#include "model/analysis/tensor/choice.h"
#include "model/format/tensor_limits.h"
#include "model/format/trace_gaps.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"
#include "widgets/tensor/copy_text.h"

namespace stepscope {
namespace {

QString how_to_keep(const Process& process, const BindingKey& tensor) {
  return "To keep it, view it while the job runs, or record with: stepscope run --snapshot '" +
         tensor_path_text(process, tensor) + "' --snapshot-every N";
}

TensorAbsence why_no_tensor(const Session& session, const Process* process) {
  if (process && process->info.trace) {
    return {"No tensors to show", display_text(why_trace_lacks(process->info, TracePart::Values))};
  }
  if (process && !process->catalog.structure->parameters.empty()) return {"Choosing a tensor…"};
  return {session.live() || !process ? "No parameters yet" : "The run has no parameters",
          "The gradients, weights and optimizer state of a module or an optimizer appear here."};
}

}  // namespace

std::optional<TensorAbsence> why_no_values(const Session& session, const TensorFollower& follower) {
  if (!follower.tensor()) return why_no_tensor(session, follower.process().get());
  const Process& process = *follower.process();
  const QString path = tensor_path_text(process, *follower.tensor());
  if (!follower.copy()) {
    if (follower.is_fetching()) return {{"Fetching " + path, waiting_text(session, follower)}};
    return {{"No copy of " + path + " was kept", how_to_keep(process, *follower.tensor())}};
  }
  const CopyHead& head = *follower.copy()->head;
  const QString when = " in " + QString::fromStdString(step_text_of_copy(process, head));
  if (head.outcome == CopyOutcome::IsNone) {
    return {{path + " is None" + when, head.tensor.role == BindingRole::Gradient
                                           ? "The parameter is frozen, or the loss did not depend on it."
                                           : "The job had no such tensor at that moment."}};
  }
  if (!holds_values(head.outcome)) {
    return {{path + " was not copied" + when, display_text(head.refusal)}};
  }
  if (follower.copy()->element_count() == 0) return {{path + " has no elements", "One of its sizes is 0."}};
  return std::nullopt;
}

QString waiting_text(const Session& session, const TensorFollower& follower) {
  if (!follower.is_fetching()) return {};
  if (session.paused()) return "The views are paused; resume to see the new copy.";
  return QString("Waiting for the job's next %1. It copies up to %2.")
      .arg(follower.tensor()->role == BindingRole::OptimizerState ? "update" : "reading of gradients",
           fetch_cap_text());
}

QString mismatch_text(const Session& session, const TensorFollower& follower) {
  const Selection& selection = session.selection();
  if (!follower.copy()) return {};
  if (selection.tensor != TensorId::None && selection.parameter == ParameterId::None) {
    return tensor_id_text(selection.tensor) +
           " is no gradient, weight or optimizer state, so it has no copy.";
  }
  const std::int64_t step = step_of_copy(*follower.process(), *follower.copy()->head);
  if (!selection.step || step == selection.step) return {};
  return QString("Step %1 is selected, but this copy is of step %2.").arg(*selection.step).arg(step);
}

QString shortfall_text(const TensorCanvas& canvas, bool can_get_tiles, bool live) {
  const TensorRaster* raster = canvas.raster();
  if (!raster || raster->origin == BinOrigin::Elements) return {};
  const std::size_t missing = raster->missing_tiles.size();
  const bool from_overview = raster->origin == BinOrigin::Overview;
  QString text = "Hatched elements are not here.";
  if (from_overview) {
    const Overview& overview = canvas.shown()->source.copy->head->overview;
    text = QString("%1 the extremes of blocks of %2 × %3, not elements.")
               .arg(missing == canvas.shown()->source.copy->tiles.size() ? "Overview:" : "From the overview:")
               .arg(overview.rows_per_cell)
               .arg(overview.columns_per_cell);
  }
  if (!can_get_tiles) {
    return text + (live ? " Fetch a new copy for those." : " --snapshot keeps every element.");
  }
  if (from_overview && missing > kMostTilesFetchedUnasked) return text + " Zoom in to fetch those.";
  return text + " Fetching " + count_of(missing, "tile") + "…";
}

QString picture_text(const TensorCanvas& canvas) {
  if (!canvas.shown()) return {};
  if (canvas.marked()) return element_text(*canvas.shown(), *canvas.marked());
  const TensorRaster* raster = canvas.raster();
  if (!raster || raster->origin != BinOrigin::Elements) return {};
  QString text = "Each cell is one element.";
  if (raster->grid.is_reduced()) {
    text = QString("Each dot is the farthest from zero of %1 × %2 elements.")
               .arg(raster->grid.bin_size.row)
               .arg(raster->grid.bin_size.column);
  }
  if (canvas.shown()->source.copy->element_count() == 1) return text;
  return text + (canvas.shown()->summary.first_non_finite ? " J jumps to the next NaN or Inf."
                                                          : " The wheel zooms; J jumps to the largest.");
}

}  // namespace stepscope
