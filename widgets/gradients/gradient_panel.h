// Gradient norms over steps: the total, and every parameter with those of the selection emphasised.
#pragma once

#include <QTimer>

#include <memory>
#include <optional>

#include "widgets/gradients/gradient_picking.h"
#include "widgets/shared/background_job.h"
#include "widgets/shared/legend.h"
#include "widgets/shared/step_chart.h"

namespace stepscope {

class GradientPanel final : public StepChart {
  Q_OBJECT

 public:
  explicit GradientPanel(Session& session, QWidget* parent = nullptr);

  QSize sizeHint() const override { return {800, 200}; }
  QSize minimumSizeHint() const override { return {240, 120}; }

  // What is on show. It trails the session while a newer one is being drawn.
  const std::optional<GradientPlot>& plot() const { return plot_; }

 protected:
  void view_changed() override;
  QString hover(std::optional<QPoint> position) override;
  void click(QPoint position) override;
  void paintEvent(QPaintEvent* event) override;
  void showEvent(QShowEvent* event) override;

 private:
  void paint_scale(QPainter& painter) const;
  void paint_lines(QPainter& painter) const;
  void paint_empty(QPainter& painter) const;

  std::shared_ptr<GradientPlotter> plotter_ = std::make_shared<GradientPlotter>();
  PlotRequest requested_;
  std::optional<GradientPlot> plot_;
  std::vector<LegendEntry> legend_;
  std::optional<QPoint> pointer_;
  QTimer pace_;
  BackgroundJob job_;
};

}  // namespace stepscope
