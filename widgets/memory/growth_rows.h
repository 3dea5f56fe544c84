// Tensors that outlive their step: who made them, who holds them, and how fast they pile up.
#pragma once

#include <stop_token>

#include "widgets/shared/memory_feed.h"
#include "widgets/tables/table.h"

namespace stepscope {

std::vector<TableColumn> growth_columns();
Table growth_table(const ViewState& state, const std::stop_token& stop);

struct GrowthNotice {
  QString text;
  Offer offer;  // Leads to the operator that is most to blame; its subject is empty if that is unknown.
};

std::optional<GrowthNotice> growth_notice(const ProcessMemory& memory);

}  // namespace stepscope
