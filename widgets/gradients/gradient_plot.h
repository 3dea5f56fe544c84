// Reduces and draws every parameter's gradient norms, off the GUI thread.
#pragma once

#include <QImage>

#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "model/store/snapshot.h"
#include "widgets/gradients/log_scale.h"
#include "widgets/shared/step_axis.h"
#include "widgets/shared/theme.h"

namespace stepscope {

struct PlotRequest {
  std::shared_ptr<const Process> process;
  StepAxis axis;
  QRect area;
  double pixel_ratio = 1;
  int row_height_px = 0;
  const Theme* colours = nullptr;
  std::map<ParameterId, QColor> emphasised;
  bool operator==(const PlotRequest&) const = default;
};

struct PlotLine {
  ParameterId parameter{};  // None for the total.
  std::vector<Extent> extents;
};

// What is not a value has a row of its own, above or below the scale, where it occurs.
struct MarkRow {
  std::uint8_t mark = 0;
  QString label;
  QColor colour;
  QRect area;
};

struct GradientPlot {
  PlotRequest request;
  StepBuckets buckets;
  std::vector<PlotLine> lines;  // In the order they are drawn: faint, emphasised, the total.
  std::vector<MarkRow> rows;
  std::optional<LogScale> scale;  // None if no step in view has a positive, finite norm.
  QImage image;                   // Of `request.area`; transparent behind the lines.
};

// Keeps the summary trees between plots. One thread at a time.
class GradientPlotter {
 public:
  GradientPlot plot(const PlotRequest& request, std::stop_token stop);

 private:
  StreamId stream_{};
  Series total_;
  std::map<ParameterId, Series> norms_;
};

}  // namespace stepscope
