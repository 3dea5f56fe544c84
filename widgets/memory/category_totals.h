// The bytes of each category at the shown moment, and what they leave out.
#pragma once

#include <QWidget>

#include <vector>

#include "widgets/memory/memory_focus.h"

namespace stepscope {

class CategoryTotals final : public QWidget {
  Q_OBJECT

 public:
  struct Line {
    QString label;
    std::uint64_t bytes = 0;
    std::optional<MemoryCategory> category;  // None for a total.
  };

  CategoryTotals(const MemoryFocus& focus, QWidget* parent);

  std::vector<Line> lines() const;  // Of a light step, just its peak and its total.

 private:
  void paintEvent(QPaintEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;

  const MemoryFocus& focus_;
};

}  // namespace stepscope
