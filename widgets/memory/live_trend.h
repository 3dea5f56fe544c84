// The bytes alive at the end of every step, light ones too, under each step's peak.
#pragma once

#include "widgets/shared/memory_feed.h"
#include "widgets/shared/step_chart.h"

namespace stepscope {

class LiveTrend final : public StepChart {
  Q_OBJECT

 public:
  LiveTrend(Session& session, QWidget* parent);

 private:
  QString hover(std::optional<QPoint> position) override;
  void click(QPoint position) override;
  void paintEvent(QPaintEvent* event) override;
  std::optional<std::int64_t> step_at(
      QPoint position) const;  // Of those there, the one with the highest peak.

  const MemoryFeed& feed_;
};

}  // namespace stepscope
