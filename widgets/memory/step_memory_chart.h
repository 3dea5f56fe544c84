// The timeline's memory chart for just the shown step, with its phases beneath. A click selects a moment.
#pragma once

#include <QWidget>

#include <optional>

#include "widgets/memory/memory_focus.h"
#include "widgets/timeline/memory_chart.h"

namespace stepscope {

class StepMemoryChart final : public QWidget {
  Q_OBJECT

 public:
  StepMemoryChart(const MemoryFocus& focus, QWidget* parent);

 private:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;

  TimeAxis axis_of(const ViewState& state) const;
  std::optional<MemoryChart> chart_of(const ViewState& state) const;  // Valid for as long as the state.
  void paint_time_axis(QPainter& painter, const ViewState& state, int top) const;

  const MemoryFocus& focus_;
};

}  // namespace stepscope
