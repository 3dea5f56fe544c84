// What a tree or table shows, as plain values that a background job can build.
#pragma once

#include <QString>

#include <cstdint>
#include <optional>
#include <vector>

#include "model/analysis/memory/category.h"
#include "widgets/shared/series.h"
#include "widgets/shared/session.h"

namespace stepscope {

struct ProcessMemory;

enum class Tone : std::uint8_t {
  Value,
  Strong,
  Derived,    // Worked out from other rows, not measured.
  Absent,     // None, frozen, not recorded.
  NonFinite,  // NaN or Inf.
};

struct Cell {
  QString text;
  Tone tone = Tone::Value;
  std::optional<double> rank;     // What a numeric column sorts by; never NaN. Rows without one come last.
  QString note;                   // Quieter text after `text`.
  QString tooltip;                // Plain text.
  double share = 0;               // From 0 to 1, drawn as a bar behind the text.
  std::vector<Extent> sparkline;  // One for each step from 0, or for each run of steps.
  std::optional<MemoryCategory> swatch;  // Its colour, before the text.
  bool operator==(const Cell&) const = default;
};

struct TableRow {
  QString key;  // Unique among its siblings, and the same from one refresh to the next.
  std::vector<Cell> cells;
  std::vector<TableRow> children;
  Selection subject;  // What a click selects; see select_subject().
  bool starts_expanded = false;
};

// A way out of the present scope, shown as a button beside the caption.
struct Offer {
  QString text;
  Selection subject;
};

struct Table {
  std::vector<TableRow> rows;
  QString caption;  // What the numbers cover.
  std::optional<Offer> offer;
  QString empty_title;  // Without rows: why,
  QString empty_hint;   // and how to get some.
};

struct TableColumn {
  QString title;
  QString tooltip;
  QString widest_text;  // Sets the width. The first column takes what is left.
  bool numeric = false;
  bool has_sparkline = false;
  bool starts_hidden = false;  // Until it is chosen from the header's menu.
};

// Everything that a view's contents follow from.
struct ViewState {
  SnapshotPtr snapshot;
  std::shared_ptr<const Process> process;  // Null while there is none.
  Selection selection;
  std::optional<std::int64_t> step;  // The selected one, or else the latest.
  bool live = false;
  std::shared_ptr<const ProcessMemory> memory;  // For a view that follows it; null until it is worked out.
  int variant = 0;                              // Which of its forms the view shows.

  static ViewState of(const Session& session);
  const Step* selected_step() const;
  bool operator==(const ViewState&) const = default;
};

// Selects the most specific thing that `subject` names; an empty one clears the selection.
void select_subject(Session& session, const Selection& subject);

}  // namespace stepscope
