// Paints the lanes of one process at a cost that follows pixels: each is queried, laid out as one row of
// device pixels, and stretched to its height.
#pragma once

#include <QColor>
#include <QString>

#include <optional>
#include <unordered_map>
#include <vector>

#include "model/analysis/span_queries.h"
#include "widgets/timeline/annotations.h"

class QImage;
class QPainter;

namespace stepscope {

// Lives for one frame.
class LanePainter {
 public:
  LanePainter(QPainter& painter, const TimeAxis& axis, const Process& process, const QString& search);

  void paint(const Lane& lane, const LaneHits* hits, int top, int height);
  // Where the lane's spans are not in memory. It goes underneath.
  void paint_overview(const LaneKey& key, int top, int height);

 private:
  struct Look {
    QRgb colour = 0;
    QString name;
    QString short_name;
  };

  const Look& look_of(const LaneCell& cell);
  bool is_dimmed(const LaneCell& cell) const;
  void query(const Lane& lane);
  int width_in_columns() const;
  double column_of(std::int64_t time_ns) const;
  QImage pixel_row(bool is_overview);
  void paint_mark(const LaneCell& cell, const QRectF& area);
  void paint_label(const LaneCell& cell, const QRectF& area);
  void paint_hits(const LaneHits& hits, int top, int height);

  QPainter& painter_;
  const TimeAxis& axis_;
  const Process& process_;
  double pixel_ratio_;
  std::optional<SpanMatcher> matcher_;
  std::unordered_map<std::uint64_t, Look> looks_;
  std::vector<LaneCell> cells_;
  std::vector<bool> paged_out_;  // By column. Empty if none is.
};

}  // namespace stepscope
