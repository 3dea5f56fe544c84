// The colours and fonts of every view. Read theme() while painting and keep no colour: a change of theme
// changes the application's palette, which repaints every widget. GUI thread only.
#pragma once

#include <QColor>
#include <QFont>

#include <array>
#include <cstdint>

#include "model/analysis/memory/category.h"
#include "model/format/detail.h"
#include "model/store/history.h"

namespace stepscope {

enum class ThemeChoice : std::uint8_t { System, Light, Dark };

struct Theme {
  bool dark = false;
  QColor window;      // Behind toolbars, tabs and headers.
  QColor background;  // Behind data.
  QColor text;
  QColor muted_text;
  QColor border;
  QColor grid;
  QColor hatching;  // Over time that was not recorded.
  QColor selection;
  QColor good;
  QColor warning;
  QColor error;
  QColor non_finite;  // NaN and Inf, and nothing else.
  QColor other_phase;
  std::array<QColor, kPhaseCount> phases;
  std::array<QColor, 6> series_colours;
  std::array<QColor, kMemoryCategoryCount> category_colours;

  QColor phase(Phase which) const { return phases[raw(which)]; }
  QColor category(MemoryCategory which) const { return category_colours[raw(which)]; }
  QColor series(std::size_t index) const { return series_colours[index % series_colours.size()]; }
  // The kind gives the family, cool for forward and warm for backward, and a hash of the name the shade.
  // `text` is legible on all of them.
  QColor span(SpanKind kind, std::uint32_t name_hash = 0) const;
};

const Theme& theme();
void apply_theme(ThemeChoice choice);

QFont fixed_font();  // For tensors, numbers in columns and logs.
QFont chart_font();  // For axes, legends and span labels.

}  // namespace stepscope
