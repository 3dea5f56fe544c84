#include "widgets/tables/cells.h"

#include <cmath>
#include <limits>

#include "model/analysis/units.h"
#include "widgets/shared/text.h"

namespace stepscope {

QString count_of(std::uint64_t count, const QString& noun) {
  return display_text(count_text(count)) + ' ' + noun + (count == 1 ? "" : "s");
}

QString tensor_id_text(TensorId tensor) {
  return tensor == TensorId::None ? QString() : '#' + QString::number(raw(tensor));
}

QString optimizer_label(const OptimizerDefinition& optimizer) {
  return display_text(optimizer.class_name + (optimizer.name.empty() ? "" : " (" + optimizer.name + ')'));
}

QString hyperparameter_text(std::string_view json) {
  if (json == "true") return "True";
  if (json == "false") return "False";
  if (json == "null") return "None";
  const QString text = display_text(json);
  if (!text.startsWith('[')) {
    bool is_number = false;
    const double number = text.toDouble(&is_number);
    return is_number && (text.contains('.') || text.contains('e')) ? QString::number(number, 'g', 6) : text;
  }
  return text.contains('"') || text.contains(", ") ? text : QString(text).replace(",", ", ");
}

Cell duration_cell(std::int64_t duration_ns) {
  return {.text = display_text(duration_text(duration_ns)), .rank = static_cast<double>(duration_ns)};
}

Cell count_cell(std::uint64_t count) {
  return {.text = display_text(count_text(count)), .rank = static_cast<double>(count)};
}

Cell bytes_cell(std::uint64_t bytes) {
  return {.text = display_text(bytes_text(bytes)),
          .rank = static_cast<double>(bytes),
          .tooltip = count_of(bytes, "byte")};
}

Cell value_cell(double value) {
  return {.text = display_text(value_text(value)),
          .tone = std::isfinite(value) ? Tone::Value : Tone::NonFinite,
          .rank = std::isnan(value) ? std::numeric_limits<double>::infinity() : value};
}

Cell absent_cell(const QString& text, const QString& why) {
  return {.text = text, .tone = Tone::Absent, .tooltip = why};
}

Table empty_table(const ViewState& state, const QString& title, const QString& hint) {
  const bool early = state.live && (!state.process || state.process->history.steps.empty());
  return {.empty_title = early ? QString("Waiting for the first step") : title, .empty_hint = hint};
}

}  // namespace stepscope
