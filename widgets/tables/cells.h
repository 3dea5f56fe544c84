// Cells and phrases that several views share.
#pragma once

#include <QString>

#include <cstdint>
#include <string_view>

#include "widgets/tables/table.h"

namespace stepscope {

QString count_of(std::uint64_t count, const QString& noun);  // "1 step", "1,200 steps"
QString tensor_id_text(TensorId tensor);                     // "#412"; empty for none.
QString optimizer_label(const OptimizerDefinition& optimizer);
QString hyperparameter_text(std::string_view json);  // As Python writes it: True, None, 0.001.

Cell duration_cell(std::int64_t duration_ns);
Cell count_cell(std::uint64_t count);
Cell bytes_cell(std::uint64_t bytes);
Cell value_cell(double value);
Cell absent_cell(const QString& text, const QString& why);

// No rows: "Waiting for data" while live, and otherwise `title`.
Table empty_table(const ViewState& state, const QString& title, const QString& hint);

}  // namespace stepscope
