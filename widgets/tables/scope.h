// Which stretch of the run a total covers, and the words that say so.
#pragma once

#include <QString>

#include <optional>

#include "widgets/tables/table.h"

namespace stepscope {

struct Scope {
  std::optional<TimeRange> time;  // Nothing for the whole recording.
  QString name;                   // "Step 12", "Selected 3.70 ms"
  QString caveat;                 // ", detailed parts only", where some of it has no operators.
  bool recorded = true;           // Whether any of it has them.
  bool paused = false;            // All of it lies in a pause of the recording.
  QString compacted;              // Why, for a step that is.
  std::optional<Offer> offer;     // The nearest detailed step, when none has.
  bool evicted = false;           // It had them.
};

// The selected range, or else the selected step, or else everything. Needs a process.
Scope scope_of(const ViewState& state);
Scope scope_of_step(const Process& process, std::int64_t step);

// The same for a view that reads every page of it, whether in memory or not.
Scope paged_in_scope_of(const ViewState& state);

// Why a scope that is not `recorded` has no operators, and how to get them.
Table unrecorded_table(const Scope& scope);

inline constexpr const char* kDetailHint = "To detail every step, record with stepscope run --detail all.";

}  // namespace stepscope
