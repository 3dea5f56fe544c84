#include "widgets/shared/legend.h"

#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr int kSwatchPx = 9;
constexpr int kInnerGapPx = 5;
constexpr int kEntryGapPx = 13;
constexpr int kMaxLabelPx = 230;

// Counts every digit as equally wide and rounds up, so that a changing value seldom moves its neighbours.
int value_width(const QFontMetrics& metrics, const QString& value) {
  if (value.isEmpty()) return 0;
  const int unit = 2 * metrics.horizontalAdvance(QLatin1Char('0'));
  return kInnerGapPx + ((metrics.horizontalAdvance(value) + unit - 1) / unit * unit);
}

QRectF swatch_area(Swatch swatch, const QRect& entry) {
  const double height = swatch == Swatch::Block ? kSwatchPx : (swatch == Swatch::Line ? 2 : 3);
  const int centre = entry.center().y() + (swatch == Swatch::Underline ? 4 : 1);
  return {static_cast<double>(entry.left()), centre - std::ceil(height / 2), kSwatchPx, height};
}

}  // namespace

Legend::Legend(std::vector<LegendEntry> entries, const QRect& area, Qt::Alignment alignment)
    : entries_(std::move(entries)) {
  const QFontMetrics metrics(chart_font());
  const int overflow_width = metrics.horizontalAdvance(overflow_text()) + 2;
  int x = area.left();
  for (LegendEntry& entry : entries_) {
    entry.label = metrics.elidedText(entry.label, Qt::ElideMiddle, kMaxLabelPx);
    const int width = kSwatchPx + kInnerGapPx + metrics.horizontalAdvance(entry.label) +
                      value_width(metrics, entry.value) + 1;
    const int reserved = &entry == &entries_.back() ? 0 : kEntryGapPx + overflow_width;
    if (x + width + reserved > area.right() + 1) {
      overflow_area_ = {x, area.top(), overflow_width, area.height()};
      break;
    }
    areas_.emplace_back(x, area.top(), width, area.height());
    x += width + kEntryGapPx;
  }
  if (alignment != Qt::AlignRight) return;
  const int shift = area.right() - bounds().right();
  for (QRect& entry_area : areas_) entry_area.translate(shift, 0);
  overflow_area_.translate(shift, 0);
}

QString Legend::overflow_text() const {
  return QStringLiteral("+%1 more").arg(entries_.size() - areas_.size());
}

QRect Legend::bounds() const {
  return areas_.empty() ? overflow_area_ : areas_.front() | areas_.back() | overflow_area_;
}

QRect Legend::area_of(std::size_t entry) const { return entry < areas_.size() ? areas_[entry] : QRect(); }

std::optional<std::size_t> Legend::entry_at(QPoint position) const {
  const auto found = std::ranges::find_if(areas_, [&](const QRect& area) { return area.contains(position); });
  if (found == areas_.end()) return std::nullopt;
  return found - areas_.begin();
}

void Legend::paint(QPainter& painter) const {
  painter.save();
  painter.setFont(chart_font());
  painter.setRenderHint(QPainter::Antialiasing);
  for (std::size_t index = 0; index < areas_.size(); ++index) {
    const LegendEntry& entry = entries_[index];
    painter.setOpacity(entry.shown ? 1 : 0.45);
    painter.setPen(Qt::NoPen);
    painter.setBrush(entry.shown ? entry.colour : theme().muted_text);
    painter.drawRoundedRect(swatch_area(entry.swatch, areas_[index]), 1.5, 1.5);
    QRect text = areas_[index].adjusted(kSwatchPx + kInnerGapPx, 0, 0, 0);
    painter.setPen(theme().muted_text);
    painter.drawText(text, Qt::AlignVCenter, entry.label);
    text.setLeft(text.left() + painter.fontMetrics().horizontalAdvance(entry.label) + kInnerGapPx);
    painter.setPen(theme().text);
    painter.drawText(text, Qt::AlignVCenter, entry.value);
  }
  painter.setOpacity(1);
  painter.setPen(theme().muted_text);
  if (!overflow_area_.isNull()) painter.drawText(overflow_area_, Qt::AlignVCenter, overflow_text());
  painter.restore();
}

}  // namespace stepscope
