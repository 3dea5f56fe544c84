// What is alive at the shown moment, in groups, largest first.
#pragma once

#include <stop_token>

#include "widgets/tables/table.h"

namespace stepscope {

enum class Grouping : std::uint8_t { Module, Operator, Category };  // ViewState::variant

std::vector<TableColumn> alive_columns();
Table alive_table(const ViewState& state, const std::stop_token& stop);

}  // namespace stepscope
