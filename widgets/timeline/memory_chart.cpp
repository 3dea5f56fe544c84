#include "widgets/timeline/memory_chart.h"

#include <QPainter>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "model/store/paging.h"
#include "widgets/shared/memory_text.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"
#include "widgets/timeline/ruler.h"

namespace stepscope {
namespace {

constexpr int kHeadroomPx = 13;         // For the peak's label.
constexpr double kLeastListedPx = 0.5;  // A thinner category would take the room of one that can be seen.
constexpr int kPeakReachPx = 3;
constexpr int kDotPitchPx = 6;

QColor reserved_colour() { return theme().series(3); }
QColor envelope_colour() { return blend(theme().background, theme().muted_text, 0.14F); }

}  // namespace

std::uint64_t MemoryChart::Column::top_bytes() const {
  return std::max(stack_bytes(), peak.has_value() ? whole_bytes(peak.maximum) : 0);
}

MemoryChart::MemoryChart(const ProcessMemory& memory, const TimeAxis& axis, int top, int height)
    : memory_(memory),
      axis_(axis),
      plot_(qRound(axis.left_px), top, std::max(1, qRound(axis.width_px)), height) {
  for (const MemoryColumn& detail : memory_columns(*memory.run, axis.view, plot_.width()))
    columns_.push_back({detail});
  columns_.resize(plot_.width());
  add_step_totals();
  // Of equal heights, one with detail has more to show.
  const auto highest = std::ranges::max_element(
      columns_, {}, [](const Column& column) { return std::pair(column.top_bytes(), column.stack_bytes()); });
  highest_column_ = static_cast<int>(highest - columns_.begin());
  highest_bytes_ = highest->top_bytes();
  scale_bytes_ = highest_bytes_;
  add_reserved();
  scale_bytes_ = round_up_bytes(scale_bytes_);
}

// A level holds until the next record, so each column also has the last one before it.
void MemoryChart::add_reserved() {
  const AllocatorCounts counts = memory_.counts();
  if (counts.records().empty()) return;
  auto first = static_cast<std::int64_t>(counts.records_until(axis_.view.begin_ns));
  for (int x = 0; x < plot_.width() && axis_.time_at(plot_.left() + x) <= memory_.process->time.end_ns; ++x) {
    const auto end = static_cast<std::int64_t>(counts.records_until(axis_.time_at(plot_.left() + x + 1)));
    const Extent reserved = memory_.reserved_records.extent(std::exchange(first, end) - 1, end);
    if (!reserved.has_value()) continue;
    columns_[x].reserved_bytes = whole_bytes(reserved.maximum);
    scale_bytes_ = std::max(scale_bytes_, *columns_[x].reserved_bytes);
  }
}

const Refusal* MemoryChart::refusal_at(int x) const {
  const auto found = std::ranges::find_if(memory_.refusals, [&](const Refusal& refusal) {
    return refusal.allocator == memory_.allocator() &&
           std::abs(axis_.x_of(refusal.seen.time_ns) - x) <= kPeakReachPx;
  });
  return found != memory_.refusals.end() ? &*found : nullptr;
}

void MemoryChart::add_step_totals() {
  const StepLog& steps = memory_.process->history.steps;
  std::int64_t first = steps.first_ending_after(axis_.view.begin_ns);
  for (int x = 0; x < plot_.width(); ++x) {
    const std::int64_t end_ns = axis_.time_at(plot_.left() + x + 1);
    const std::int64_t open = steps.first_ending_after(end_ns);
    const bool open_has_begun = open < std::ssize(steps) && steps[open].time.begin_ns < end_ns;
    Column& column = columns_[x];
    const Series& peaks = column.known() ? memory_.light_peak_bytes : memory_.peak_bytes;
    column.peak = peaks.extent(first, open + (open_has_begun ? 1 : 0));
    if (!column.known()) column.live = memory_.live_bytes.extent(first, open);
    first = open;
  }
}

std::vector<LegendEntry> MemoryChart::legend() const {
  CategoryBytes most;
  for (const Column& column : columns_) {
    if (column.known()) most.raise_to(column.detail.highest.bytes);
  }
  std::vector<LegendEntry> entries;
  const auto light =
      std::ranges::count_if(columns_, [](const Column& it) { return !it.known() && it.peak.has_value(); });
  if (light > 0) {
    entries.push_back({holds_all_detail(*memory_.process) ? QStringLiteral("light step's peak")
                                                          : QStringLiteral("step's peak"),
                       theme().muted_text, Swatch::Line});
    entries.push_back({QStringLiteral("at its end"), theme().text, Swatch::Line});
  }
  // What covers more of the chart comes first, since the legend may be cut short.
  auto place = std::ranges::count_if(columns_, &Column::known) > light ? entries.begin() : entries.end();
  for (const MemoryCategory category : kMemoryCategories) {
    if (y_of(0) - y_of(static_cast<double>(most[category])) >= kLeastListedPx)
      place = entries.insert(place, {category_label(category), theme().category(category)}) + 1;
  }
  if (std::ranges::any_of(columns_, [](const Column& column) { return column.reserved_bytes.has_value(); }))
    entries.insert(entries.begin(), {QStringLiteral("reserved"), reserved_colour(), Swatch::Line});
  return entries;
}

const MemoryChart::Column& MemoryChart::column_at(int x) const {
  const int index = std::clamp(x - plot_.left(), 0, plot_.width() - 1);
  // Within a wide light step, every column is as high as the marked one.
  const bool near_peak =
      std::abs(index - highest_column_) <= kPeakReachPx && columns_[index].top_bytes() < highest_bytes_;
  return columns_[near_peak ? highest_column_ : index];
}

std::int64_t MemoryChart::moment_at(int x) const {
  if (const Refusal* refusal = refusal_at(x)) return refusal->seen.time_ns;
  const Column& column = column_at(x);
  if (column.known() && column.stack_bytes() == column.top_bytes()) return column.detail.highest.time_ns;
  const std::int64_t time_ns = axis_.time_at(x + 0.5);
  if (!column.peak.has_value()) return time_ns;
  const TimeRange step = memory_.process->history.steps[column.peak.maximum_step].time;
  return std::min(std::max(time_ns, step.begin_ns + 1), step.end_ns);
}

QString MemoryChart::tooltip(int x) const {
  const Column& column = column_at(x);
  const Process& process = *memory_.process;
  if (const Refusal* refusal = refusal_at(x)) return tooltip_text(refusal_text(process.history, *refusal));
  if (column.known() && column.stack_bytes() == column.top_bytes()) {
    const MemoryMoment& moment = column.detail.highest;
    TooltipTable table(bytes_label(moment.bytes.total()) + " alive on " +
                       display_text(memory_.allocator().in_words()));
    if (const auto reserved = memory_.counts().reserved_at(moment.time_ns))
      table.row(QStringLiteral("reserved"), bytes_label(*reserved));
    if (const StepMemoryPtr step = memory_.run->at(moment.time_ns)) {
      table.row(QStringLiteral("when"), QStringLiteral("%1, %2 in")
                                            .arg(stretch_name(process, *step),
                                                 exact_time_text(moment.time_ns - step->time.begin_ns)));
    }
    for (const MemoryCategory category : std::views::reverse(kMemoryCategories)) {
      if (moment.bytes[category] > 0)
        table.row(category_label(category), bytes_label(moment.bytes[category]));
    }
    return table.html();
  }
  const bool incomplete = column.detail.state == MemoryColumn::State::Incomplete;
  const QString why = incomplete ? QStringLiteral("unknown: records were lost, or are still to come")
                                 : QStringLiteral("unknown: allocations were not recorded here");
  if (!column.peak.has_value())
    return process.time.contains(axis_.time_at(x)) ? tooltip_text(QStringLiteral("Memory is ") + why)
                                                   : QString();
  return step_bytes_tooltip(memory_, column.peak.maximum_step).row(QStringLiteral("categories"), why).html();
}

double MemoryChart::y_of(double bytes) const {
  return plot_.top() + plot_.height() -
         (bytes / static_cast<double>(scale_bytes_) * (plot_.height() - kHeadroomPx));
}

void MemoryChart::paint_scale(QPainter& painter) const {
  const int text_height = painter.fontMetrics().height();
  const int parts = plot_.height() >= 4 * text_height ? 2 : 1;
  painter.setPen(theme().muted_text);
  for (int part = 0; part <= parts; ++part) {
    const std::uint64_t bytes = scale_bytes_ / parts * part;
    const int y = qRound(y_of(static_cast<double>(bytes)));
    if (part > 0) painter.fillRect(plot_.left() - 3, y, plot_.width() + 3, 1, theme().grid);
    const int top = std::min(y - (text_height / 2), plot_.bottom() + 1 - text_height);
    painter.drawText(QRect(0, top, plot_.left() - 6, text_height), Qt::AlignRight | Qt::AlignVCenter,
                     part == 0 ? QStringLiteral("0") : bytes_label(bytes));
  }
}

// A step's total is known only at its end, so a wide step has a dot there and no line.
void MemoryChart::paint_step_totals(QPainter& painter) const {
  const StepLog& steps = memory_.process->history.steps;
  const double floor_y = y_of(0);
  for (int x = 0; x < plot_.width(); ++x) {
    const Column& column = columns_[x];
    if (column.detail.state == MemoryColumn::State::Incomplete)
      painter.fillRect(plot_.left() + x, plot_.top(), 1, plot_.height(), with_alpha(theme().warning, 0.1F));
    if (!column.peak.has_value()) continue;
    const double y = std::round(y_of(column.peak.maximum));
    painter.fillRect(QRectF(plot_.left() + x, y, 1, floor_y - y), envelope_colour());
    painter.fillRect(QRectF(plot_.left() + x, y - 1, 1, 1), theme().muted_text);
  }
  for (int x = 0; x < plot_.width(); ++x) {
    const Extent& live = columns_[x].live;
    if (!live.has_value()) continue;
    const double step_px = axis_.width_of(steps[live.maximum_step].time);
    const double width = step_px >= kDotPitchPx ? 3 : std::max(1.0, std::ceil(step_px));
    const double thickness = step_px >= kDotPitchPx ? 3 : 1;
    const double top = std::round(y_of(live.maximum)) - thickness;
    painter.fillRect(QRectF(plot_.left() + x + 1 - width, top, width, std::round(y_of(live.minimum)) - top),
                     theme().text);
  }
}

void MemoryChart::paint_reserved(QPainter& painter) const {
  std::optional<double> last_y;
  for (int x = 0; x < plot_.width(); ++x) {
    if (!columns_[x].reserved_bytes) continue;
    const double y = std::round(y_of(static_cast<double>(*columns_[x].reserved_bytes)));
    const double from_y = std::exchange(last_y, y).value_or(y);
    painter.fillRect(QRectF(plot_.left() + x, y, 1, y_of(0) - y), with_alpha(reserved_colour(), 0.1F));
    painter.fillRect(QRectF(plot_.left() + x, std::min(y, from_y) - 1, 1, std::abs(y - from_y) + 1),
                     reserved_colour());
  }
}

void MemoryChart::paint_refusals(QPainter& painter) const {
  const QString text = QStringLiteral("out of memory");
  QRectF badge;
  for (const Refusal& refusal : memory_.refusals) {
    if (refusal.allocator != memory_.allocator() || !axis_.view.contains(refusal.seen.time_ns)) continue;
    const double x = std::min<double>(std::floor(axis_.x_of(refusal.seen.time_ns)), plot_.right());
    painter.fillRect(QRectF(x - 1, plot_.top(), 2, plot_.height()), theme().error);
    badge = badge_area(painter, text, QPointF(x, plot_.bottom() - 12), plot_);
  }
  if (!badge.isNull()) paint_badge(painter, badge, text, theme().error, theme().background);
}

// Neighbours that hold the same are one rectangle.
void MemoryChart::paint_stacks(QPainter& painter) const {
  const double ratio = painter.device()->devicePixelRatio();
  const auto edge_of = [&](std::uint64_t bytes) {
    return std::round(y_of(static_cast<double>(bytes)) * ratio) / ratio;
  };
  for (int left = 0, right = 1; left < plot_.width(); left = right++) {
    if (!columns_[left].known()) continue;
    const CategoryBytes& bytes = columns_[left].detail.highest.bytes;
    while (right < plot_.width() && columns_[right].known() && columns_[right].detail.highest.bytes == bytes)
      ++right;
    std::uint64_t below = 0;
    for (const MemoryCategory category : kMemoryCategories) {
      const double bottom = edge_of(below);
      below += bytes[category];
      const double top = edge_of(below);
      if (top < bottom)
        painter.fillRect(QRectF(plot_.left() + left, top, right - left, bottom - top),
                         theme().category(category));
    }
  }
}

void MemoryChart::paint_peak(QPainter& painter) const {
  const RunMemory& run = *memory_.run;
  const std::uint64_t run_peak =
      std::max(run.peak_bytes.value_or(0), run.peak_step ? run.peak_step->peak.bytes.total() : 0);
  const QString text =
      (highest_bytes_ >= run_peak ? QStringLiteral("peak %1") : QStringLiteral("peak in view %1"))
          .arg(bytes_label(highest_bytes_));
  const QPointF tip(plot_.left() + highest_column_ + 0.5, y_of(static_cast<double>(highest_bytes_)));
  paint_arrow_head(painter, tip, {0, 5}, theme().text);
  const double offset = (painter.fontMetrics().horizontalAdvance(text) / 2.0) + 12;
  const bool fits_right = tip.x() + (2 * offset) < plot_.right();
  const QPointF centre(tip.x() + (fits_right ? offset : -offset), tip.y() - 8);
  paint_badge(painter, badge_area(painter, text, centre, plot_), text, with_alpha(theme().background, 0.85F),
              theme().text);
}

void MemoryChart::paint(QPainter& painter) const {
  painter.save();
  if (highest_bytes_ > 0) paint_scale(painter);
  painter.setClipRect(plot_, painter.hasClipping() ? Qt::IntersectClip : Qt::ReplaceClip);
  paint_reserved(painter);
  paint_step_totals(painter);
  paint_stacks(painter);
  paint_refusals(painter);
  if (highest_bytes_ > 0) {
    paint_peak(painter);
  } else {
    painter.setPen(theme().muted_text);
    painter.drawText(
        plot_, Qt::AlignCenter,
        std::ranges::any_of(columns_, &Column::known)
            ? QStringLiteral("The %1 allocator holds nothing here").arg(allocator_label(memory_.allocator()))
            : QStringLiteral("Memory is not known here"));
  }
  painter.restore();
}

}  // namespace stepscope
