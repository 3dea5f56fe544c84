// One row of labelled swatches.
#pragma once

#include <QColor>
#include <QRect>
#include <QString>

#include <cstdint>
#include <optional>
#include <vector>

class QPainter;

namespace stepscope {

enum class Swatch : std::uint8_t { Block, Line, Underline };

struct LegendEntry {
  QString label;
  QColor colour;
  Swatch swatch = Swatch::Block;
  QString value;
  bool shown = true;
};

// Entries that do not fit are counted in a last one, "+3 more".
class Legend {
 public:
  Legend(std::vector<LegendEntry> entries, const QRect& area, Qt::Alignment alignment = Qt::AlignLeft);

  void paint(QPainter& painter) const;
  QRect bounds() const;
  QRect area_of(std::size_t entry) const;  // Null if it did not fit.
  std::optional<std::size_t> entry_at(QPoint position) const;
  QRect overflow_area() const { return overflow_area_; }

 private:
  QString overflow_text() const;

  std::vector<LegendEntry> entries_;
  std::vector<QRect> areas_;
  QRect overflow_area_;
};

}  // namespace stepscope
