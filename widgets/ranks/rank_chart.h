// A row for each rank over the steps: bars where there is room, and otherwise a heatmap. A click selects the
// rank and the step; Up and Down select the neighbouring rank.
#pragma once

#include <QTimer>

#include <optional>
#include <utility>

#include "widgets/ranks/rank_grid.h"
#include "widgets/shared/background_job.h"
#include "widgets/shared/step_chart.h"

namespace stepscope {

class RankChart final : public StepChart {
 public:
  RankChart(Session& session, QWidget* parent);

  const RankGrid& grid() const { return grid_; }
  QRectF area_of(std::size_t row, std::int64_t column) const;
  static QColor waiting_colour();
  static QColor late_colour();

 private:
  struct Question {
    SnapshotPtr snapshot;
    std::shared_ptr<const Process> process;
    StepBuckets buckets;
    bool operator==(const Question&) const = default;
  };
  struct Spot {
    std::size_t row = 0;
    std::int64_t column = 0;
  };

  void view_changed() override;
  QString hover(std::optional<QPoint> position) override;
  void click(QPoint position) override;
  void keyPressEvent(QKeyEvent* event) override;
  void showEvent(QShowEvent* event) override;
  void paintEvent(QPaintEvent* event) override;

  StepBuckets columns() const;
  double row_height_px() const;
  bool has_bars() const;
  std::optional<Spot> spot_at(QPoint position) const;
  void paint_bars(QPainter& painter) const;
  void paint_heatmap(QPainter& painter) const;
  void paint_rank_labels(QPainter& painter) const;
  void paint_legend(QPainter& painter) const;

  Question asked_;
  RankGrid grid_;
  QTimer rest_;
  BackgroundJob job_;
};

}  // namespace stepscope
