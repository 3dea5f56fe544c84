// The bars of the step strip and the marks that go with them.
#pragma once

#include <QRect>

#include <span>

#include "widgets/shared/step_axis.h"

class QPainter;

namespace stepscope {

// A step's duration in nanoseconds, with marks for its detail, a skipped update, and a non-finite loss or
// norm.
Extent step_duration_point(const Step& step);
Extent bucket_durations(const CompactedSteps& bucket);

// A round duration that holds every bar but the outliers, such as a first step that compiles the model.
std::int64_t bar_scale_ns(std::span<const Extent> durations);

// The step that a bar stands for: the first with a NaN or Inf, or else the slowest.
std::int64_t telling_step(const Extent& durations);

struct StepBars {
  const History& history;
  const StepAxis& axis;
  StepBuckets buckets;
  std::span<const Extent> durations;

  // A bar of several steps shows the slowest, paler above the height of the fastest.
  void paint_bars(QPainter& painter, const QRect& area, std::int64_t scale_ns) const;
  void paint_detail_marks(QPainter& painter, const QRect& area) const;
  void paint_alarms(QPainter& painter, const QRect& area, int skipped_top) const;

 private:
  QRectF column(const QPainter& painter, std::int64_t bucket, const QRect& area) const;
};

}  // namespace stepscope
