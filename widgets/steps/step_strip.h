// The whole run at a glance: a bar for each step, under the loss and the logged series.
#pragma once

#include <map>
#include <vector>

#include "widgets/shared/legend.h"
#include "widgets/shared/step_chart.h"
#include "widgets/steps/finding_pins.h"

namespace stepscope {

class StepStrip final : public StepChart {
  Q_OBJECT

 public:
  explicit StepStrip(Session& session, QWidget* parent = nullptr);

  QSize sizeHint() const override;
  QSize minimumSizeHint() const override;

  QRect bar_area() const;
  QRect curve_area() const;
  Legend curve_legend() const;  // The loss, if there is one, and then the logged series.
  std::vector<FindingPin> finding_pins() const;
  // Of the selected step, or else the latest. The loss has no name.
  QString legend_value(StringId name) const;

 protected:
  void view_changed() override;
  QString hover(std::optional<QPoint> position) override;
  void click(QPoint position) override;
  void paintEvent(QPaintEvent* event) override;

 private:
  struct Curve {
    QString name;
    Series series;
    std::size_t colour = 0;
    bool shown = true;
  };

  Curve& curve(StringId name);
  std::vector<StringId> curve_names() const;
  Extent scale_of(const Curve& curve) const;
  Legend bar_legend() const;
  std::optional<Extent> durations_at(QPoint position) const;
  std::optional<std::int64_t> peak_at(QPoint position) const;
  QString step_hover_text(const Extent& durations, std::int64_t step) const;
  void toggle(StringId name);
  void offer_all_curves(QPoint position);
  void paint_visible_range(QPainter& painter) const;
  void paint_curves(QPainter& painter) const;
  void paint_empty(QPainter& painter) const;

  std::shared_ptr<const Process> process_;
  Series durations_;
  std::map<StringId, Curve> curves_;  // The loss has no name.
  std::optional<std::int64_t> hovered_step_;
};

}  // namespace stepscope
