// The two tables of the Ranks view.
#pragma once

#include <stop_token>
#include <vector>

#include "widgets/tables/table.h"

namespace stepscope {

// A row for each rank: of the selected step, or else the mean.
std::vector<TableColumn> rank_columns();
Table rank_table(const ViewState& state, const std::stop_token& stop);

// A row for each collective of the selected step, or else of the latest that every rank has, with its ranks.
std::vector<TableColumn> collective_columns();
Table collective_table(const ViewState& state, const std::stop_token& stop);

}  // namespace stepscope
