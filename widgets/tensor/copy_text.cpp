#include "widgets/tensor/copy_text.h"

#include <QStringList>

#include <algorithm>
#include <array>

#include "model/analysis/tensor/choice.h"
#include "model/analysis/units.h"
#include "model/format/tensor_limits.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

QString list_text(const std::vector<std::int64_t>& numbers) {
  QStringList parts;
  for (const std::int64_t number : numbers) parts << QString::number(number);
  return '[' + parts.join(", ") + ']';
}

QString index_text(const TensorPlane& plane, std::uint64_t element) {
  return list_text(unravel_index(element, plane.sizes()));
}

QString exact_text(const ShownTensor& shown, double value) {
  return display_text(exact_value_text(value, shown.source.copy->head->type));
}

QString range_text(std::int64_t first, std::int64_t end) {
  return end - first == 1 ? QString::number(first) : QString("%1 to %2").arg(first).arg(end - 1);
}

// A value from a later version of the format has no name here.
template <typename Enum, std::size_t kCount>
QString name_of(Enum value, const std::array<const char*, kCount>& names) {
  return raw(value) < kCount ? names[raw(value)] : "unknown";
}

QString read_point_text(const CopyHead& head) {
  if (head.tensor.role == BindingRole::OptimizerState) return "read after the update";
  if (head.tensor.role == BindingRole::Value) return "read before the update";
  return name_of(head.point, std::array{"read at the optimizer's step, after any clipping",
                                        "read at the end of backward, before any clipping",
                                        "read in a step that GradScaler skipped, before any clipping",
                                        "read before clipping"});
}

void add_window(const GridWindow& window, TooltipTable& table) {
  table.row(QStringLiteral("rows"), range_text(window.first.row, window.end.row));
  table.row(QStringLiteral("columns"), range_text(window.first.column, window.end.column));
}

QString overview_tooltip(const ShownTensor& shown, const GridWindow& dot) {
  const auto [window, cell] = worst_overview_block(shown.source.copy->head->overview, shown.plane, dot);
  TooltipTable table("A block of the overview, not an element");
  add_window(window, table);
  if (cell.minimum <= cell.maximum) {
    table.row(QStringLiteral("least"), value_label(cell.minimum))
        .row(QStringLiteral("greatest"), value_label(cell.maximum));
  }
  if (cell.nans > 0) table.row(QStringLiteral("NaN"), count_text(cell.nans));
  if (cell.infinities > 0) table.row(QStringLiteral("Inf"), count_text(cell.infinities));
  return table.html();
}

}  // namespace

QString tensor_role_text(const Process& process, const BindingKey& tensor) {
  if (tensor.role != BindingRole::OptimizerState) return tensor.role == BindingRole::Value ? "value" : "grad";
  QString name = display_text(process.catalog.text(tensor.name));
  const auto is_namesake = [&](const BindingKey& other) {
    return other.name == tensor.name && other != tensor;
  };
  if (std::ranges::none_of(tensors_of_parameter(process, tensor.parameter), is_namesake)) return name;
  return name + QString(" (optimizer %1)").arg(raw(tensor.optimizer));
}

QString tensor_path_text(const Process& process, const BindingKey& tensor) {
  const QString path = display_text(process.catalog.parameter_path(tensor.parameter));
  return tensor.role == BindingRole::Value ? path : path + '.' + tensor_role_text(process, tensor);
}

QString copy_label(const Process& process, const TensorCopy& copy) {
  const CopyHead& head = *copy.head;
  QString what = name_of(head.reason, std::array{"fetched", "overview", "detailed", "anomaly", "snapshot"});
  if (head.outcome == CopyOutcome::IsNone) what = "None";
  if (head.outcome == CopyOutcome::Refused) what = "refused";
  if (head.outcome == CopyOutcome::OverviewOnly && head.reason != CopyReason::Overview) what += ", overview";
  return QString("%1 · %2").arg(QString::fromStdString(step_text_of_copy(process, head))).arg(what);
}

QString copy_caption(const Process& process, const CopyHead& head) {
  QStringList parts{name_of(head.type, std::array{"f16", "bf16", "f32", "f64"}) + list_text(head.sizes),
                    QString::fromStdString(step_text_of_copy(process, head))};
  if (head.loss_scale != 1) parts << QString("loss scale %1 divided out").arg(head.loss_scale, 0, 'g', 12);
  return (parts << read_point_text(head)).join(" · ");
}

QString fetch_cap_text() { return display_text(bytes_text(kMaxCopyBytes)); }

QString element_text(const ShownTensor& shown, std::uint64_t element) {
  const auto value = shown.source.at(element);
  const QString index = index_text(shown.plane, element);
  return value ? index + " = " + exact_text(shown, *value) : index;
}

std::pair<QString, QString> axis_titles(const TensorPlane& plane) {
  const Slicing& slicing = plane.slicing();
  const std::size_t dimensions = plane.sizes().size();
  if (slicing.arrangement == Arrangement::Filters) {
    return {"output channel", plane.filters_per_row() > 1 ? "output" : "input"};
  }
  if (slicing.arrangement == Arrangement::Slice) {
    return {QString("dim %1").arg(slicing.row_dimension), QString("dim %1").arg(slicing.column_dimension)};
  }
  if (dimensions < 2) return {{}, "dim 0"};
  return {"dim 0", dimensions == 2 ? "dim 1" : QString("dims 1–%1").arg(dimensions - 1)};
}

QString heatmap_tooltip(const ShownTensor& shown, const GridWindow& dot, GridPoint point) {
  const auto pointed_at = shown.plane.element_at(point);
  if (pointed_at && !shown.source.at(*pointed_at)) {
    if (has_usable_overview(shown.source, shown.plane)) return overview_tooltip(shown, dot);
    return tooltip_text(index_text(shown.plane, *pointed_at) + " is not here");
  }
  const auto worst = worst_element(shown.source, shown.plane, dot);
  if (!worst) return {};
  TooltipTable table(element_text(shown, *worst));
  if (const ElementSource& source = shown.source; source.baseline) {
    table.row(QStringLiteral("shown copy"), exact_text(shown, *ElementSource{source.copy}.at(*worst)));
    table.row(QStringLiteral("pinned copy"), exact_text(shown, *ElementSource{source.baseline}.at(*worst)));
  }
  const GridPoint size{dot.end.row - dot.first.row, dot.end.column - dot.first.column};
  if (size != GridPoint{1, 1})
    table.row(QStringLiteral("the extreme of"), QString("a block of %1 × %2").arg(size.row).arg(size.column));
  return table.html();
}

QString profile_tooltip(const ShownTensor& shown, const TensorRaster& raster, Qt::Orientation along,
                        GridPoint bin) {
  const bool across = along == Qt::Horizontal;
  const ProfilePoint& point = across ? raster.column_profile[bin.column] : raster.row_profile[bin.row];
  const RasterBin& range = point.range;
  if (range.origin == BinOrigin::Missing || (!range.has_finite() && !range.non_finite)) return {};
  TooltipTable table(QString(across ? "Column profile" : "Row profile") +
                     (range.origin == BinOrigin::Overview ? ", from the overview" : ", of what is in view"));
  const GridWindow& view = raster.grid.window;
  const GridWindow part = raster.grid.window_of(bin);
  if (shown.plane.slicing().arrangement != Arrangement::Filters) {
    add_window(across ? GridWindow{{view.first.row, part.first.column}, {view.end.row, part.end.column}}
                      : GridWindow{{part.first.row, view.first.column}, {part.end.row, view.end.column}},
               table);
  }
  if (range.has_finite())
    table.row(QStringLiteral("least"), value_label(range.minimum))
        .row(QStringLiteral("greatest"), value_label(range.maximum));
  if (const auto rms = point.rms()) table.row(QStringLiteral("RMS"), value_label(*rms));
  if (range.non_finite) table.row(QStringLiteral("also"), QString("NaN or Inf"));
  return table.html();
}

}  // namespace stepscope
