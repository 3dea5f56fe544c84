// What the header says about a run. Only what was measured.
#pragma once

#include <QString>

#include "widgets/tables/table.h"

namespace stepscope {

// Each is empty where there is nothing to say.
struct RunFacts {
  QString step;
  QString step_remark;  // For the end of its tooltip.
  QString detail;
  QString overhead;
  QString overhead_tooltip;
  QString dropped;
  bool any_dropped = false;
};

RunFacts run_facts(const ViewState& state);  // Reads every step.

}  // namespace stepscope
