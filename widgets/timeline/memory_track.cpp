#include "widgets/timeline/memory_track.h"

#include <QPainter>

#include <algorithm>

#include "model/format/trace_gaps.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr int kScrollBarRoomPx = 12;
const QString kPeakText = QStringLiteral("Peak");

int badge_width(const QString& text) { return QFontMetrics(chart_font()).horizontalAdvance(text) + 14; }

}  // namespace

MemoryTrack::MemoryTrack(const Scene& scene, const Row& row)
    : stream_(row.process->stream),
      memory_(scene.memory.find(stream_)),
      allocators_(scene.memory.allocators(stream_)),
      absence_(why_trace_lacks(row.process->info, TracePart::Memory)) {
  const int left = scene.metrics.gutter_width;
  heading_ = {left, scene.top_of(row), scene.size.width() - left - (row.pinned ? 4 : kScrollBarRoomPx),
              scene.metrics.lane_height + 1};
  body_ = {left, heading_.bottom() + 1, scene.size.width() - left, row.height - heading_.height() - 1};
  if (memory_ && !row.folded)
    chart_.emplace(*memory_, scene.axis_of(*row.process), body_.top(), body_.height());
}

std::optional<MemoryTrack> MemoryTrack::at(const Scene& scene, QPoint point) {
  const Row* row = scene.row_at(point);
  if (!row || row->kind != RowKind::Memory) return std::nullopt;
  return MemoryTrack(scene, *row);
}

QRect MemoryTrack::peak_button() const {
  return heading_.adjusted(heading_.width() - badge_width(kPeakText), 2, 0, -2);
}

QRect MemoryTrack::allocator_button() const {
  if (allocators_.size() < 2) return {};
  return {heading_.left(), heading_.top() + 2, badge_width(allocator_label(allocators_.back())),
          heading_.height() - 4};
}

Allocator MemoryTrack::next_allocator() const {
  const auto next = std::ranges::upper_bound(allocators_, memory_->allocator());
  return next != allocators_.end() ? *next : allocators_.front();
}

QString MemoryTrack::growth_text() const {
  const auto rate = memory_ ? growth_per_step(*memory_) : std::nullopt;
  return rate ? QStringLiteral("Grows %1 a step").arg(bytes_label(*rate)) : QString();
}

QRect MemoryTrack::growth_area() const {
  const QString text = growth_text();
  if (text.isEmpty()) return {};
  const QRectF bounds =
      chart_ ? body_.adjusted(4, 0, 0, -4) : heading_.adjusted(allocator_button().width(), 0, 0, -2);
  const int height = peak_button().height();
  return {static_cast<int>(bounds.left()), static_cast<int>(bounds.bottom()) - height, badge_width(text),
          height};
}

std::optional<std::int64_t> MemoryTrack::moment_at(QPoint point) const {
  return chart_ && body_.contains(point) ? std::optional(chart_->moment_at(point.x())) : std::nullopt;
}

QString MemoryTrack::tooltip(QPoint point) const {
  if (peak_button().contains(point)) return tooltip_text(QStringLiteral("Go to the peak of memory (M)"));
  if (allocator_button().contains(point))
    return tooltip_text("Show the memory of " + display_text(next_allocator().in_words()) + " instead");
  if (growth_area().contains(point))
    return tooltip_text(QStringLiteral("Tensors outlive their step and pile up. The Memory tab says whose."));
  if (chart_ && body_.contains(point)) return chart_->tooltip(point.x());
  if (!chart_ || !heading_.contains(point)) return {};
  TooltipTable table(
      QStringLiteral("Bytes of PyTorch's %1 allocator").arg(allocator_label(memory_->allocator())));
  for (const LegendEntry& entry : chart_->legend()) table.row(entry.colour, entry.label);
  return table.html();
}

void MemoryTrack::paint(QPainter& painter) const {
  if (!absence_.empty()) {
    painter.setPen(theme().muted_text);
    painter.drawText(heading_, Qt::AlignVCenter, display_text(absence_));
    return;
  }
  const QRect allocator = allocator_button();
  if (!allocator.isNull())
    paint_badge(painter, allocator, allocator_label(memory_->allocator()), theme().selection,
                theme().background);
  const QRect button = peak_button();
  paint_badge(painter, button, kPeakText, blend(theme().window, theme().selection, 0.18F), theme().text);
  if (chart_) {
    Legend(chart_->legend(),
           heading_.adjusted(allocator.isNull() ? 0 : allocator.width() + 10, 0, -button.width() - 6, 0))
        .paint(painter);
    chart_->paint(painter);
  } else if (body_.height() > 0) {
    painter.setPen(theme().muted_text);
    painter.drawText(body_, Qt::AlignCenter, QStringLiteral("Adding up…"));
  }
  if (const QString text = growth_text(); !text.isEmpty())
    paint_badge(painter, growth_area(), text, theme().warning, theme().background);
}

}  // namespace stepscope
