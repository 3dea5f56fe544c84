#include "widgets/timeline/lane_painter.h"

#include <QImage>
#include <QPainter>

#include <algorithm>

#include "model/format/names.h"
#include "model/store/page_directory.h"
#include "widgets/shared/gpu_look.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kMinLabelledPx = 26;
constexpr int kLabelInsetPx = 3;
constexpr std::string_view kPathDigits = ".0123456789";
constexpr double kMinMarkPx = 3;
constexpr std::uint8_t kMarkedFlags = SpanFlags::kNonFiniteOutput | SpanFlags::kThrew;
constexpr float kDimmedAlpha = 0.22F;
constexpr double kSparseAlpha = 0.72;  // Of a pixel whose spans fill almost none of it.
constexpr double kOverviewAlpha = 0.6;

// The same in every run, unlike qHash.
std::uint32_t stable_hash(std::string_view text) { return qChecksum(QByteArrayView(text)) * 40503U; }

std::string_view without_prefixes(std::string_view name) {
  for (const std::string_view prefix :
       {kBackwardWrapperPrefix, std::string_view("torch::autograd::"), std::string_view("aten::")}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

// "mlp.0" of "blocks.2.mlp.0".
std::string_view last_named_part(std::string_view path) {
  return path.substr(path.rfind('.', path.find_last_not_of(kPathDigits)) + 1);
}

QRectF at_least(QRectF area, double width) {
  const double missing = std::max(0.0, width - area.width());
  return area.adjusted(-missing / 2, 0, missing / 2, 0);
}

}  // namespace

LanePainter::LanePainter(QPainter& painter, const TimeAxis& axis, const Process& process,
                         const QString& search)
    : painter_(painter), axis_(axis), process_(process), pixel_ratio_(painter.device()->devicePixelRatio()) {
  if (!search.isEmpty()) matcher_.emplace(process.catalog, search.toStdString());
  if (!process.pages) return;
  for (const Coverage& part : process.coverage(axis.view)) {
    if (part.availability != Availability::PagedOut) continue;
    const int width = width_in_columns();
    paged_out_.resize(width);
    const int begin = std::clamp(static_cast<int>(column_of(part.time.begin_ns)), 0, width - 1);
    const int end = std::clamp(static_cast<int>(std::ceil(column_of(part.time.end_ns))), begin + 1, width);
    std::fill(paged_out_.begin() + begin, paged_out_.begin() + end, true);
  }
}

int LanePainter::width_in_columns() const {
  return static_cast<int>(std::ceil(axis_.width_px * pixel_ratio_));
}

double LanePainter::column_of(std::int64_t time_ns) const {
  return std::clamp<double>((axis_.x_of(time_ns) - axis_.left_px) * pixel_ratio_, -4,
                            (axis_.width_px * pixel_ratio_) + 5);
}

const LanePainter::Look& LanePainter::look_of(const LaneCell& cell) {
  const bool is_module = track_of(cell.kind) == Track::Modules;
  const std::uint64_t key =
      (std::uint64_t{raw(cell.kind)} << 32U) | (is_module ? raw(cell.module) : raw(cell.name));
  const auto [entry, is_new] = looks_.try_emplace(key);
  if (!is_new) return entry->second;

  const std::string name = process_.span_name({.kind = cell.kind, .name = cell.name, .module = cell.module});
  if (track_of(cell.kind) == Track::Device) {
    const QString brief = display_text(short_work_name(name));
    return entry->second = {work_colour(classify_work(name), stable_hash(name)).rgb(), brief, brief};
  }
  const ModuleDefinition* module = is_module ? process_.catalog.module(cell.module) : nullptr;
  const std::string_view family = module ? module->class_name : without_prefixes(name);
  entry->second = {theme().span(cell.kind, stable_hash(family)).rgb(), display_text(name),
                   display_text(module ? last_named_part(name) : family)};
  // The members of a Sequential have only numbers.
  if (module && name.find_first_not_of(kPathDigits) == std::string::npos) {
    entry->second.name += u' ' + display_text(family);
    entry->second.short_name = entry->second.name;
  }
  return entry->second;
}

bool LanePainter::is_dimmed(const LaneCell& cell) const {
  return matcher_ && !matcher_->matches(cell.kind, cell.name, cell.module);
}

QImage LanePainter::pixel_row(bool is_overview) {
  const int width = width_in_columns();
  QImage row(width, 1, QImage::Format_ARGB32);
  row.fill(Qt::transparent);
  auto* pixels = reinterpret_cast<QRgb*>(row.bits());
  for (const LaneCell& cell : cells_) {
    // A narrow cell colours every pixel that it touches, so that only idle pixels stay blank. A wide one
    // leaves a pixel to part it from the next.
    const double left = column_of(cell.time.begin_ns);
    const double right = column_of(cell.time.end_ns);
    const bool wide = right - left > 4 && !is_overview;
    const int begin = static_cast<int>(wide ? std::round(left) : std::floor(left));
    const int end = std::max(begin + 1, static_cast<int>(wide ? std::round(right) - 1 : std::ceil(right)));
    const double busy =
        std::min(1.0, static_cast<double>(cell.busy_ns) * pixel_ratio_ / axis_.ns_per_px() / (end - begin));
    const double alpha = (is_overview ? kOverviewAlpha : std::lerp(kSparseAlpha, 1.0, busy)) *
                         (is_dimmed(cell) ? kDimmedAlpha : 1);
    const QRgb colour = (look_of(cell).colour & RGB_MASK) | (static_cast<QRgb>(alpha * 255) << 24U);
    for (int column = std::max(0, begin); column < std::min(width, end); ++column) {
      if (is_overview && !paged_out_[column]) continue;
      if (qAlpha(colour) >= qAlpha(pixels[column])) pixels[column] = colour;
    }
  }
  return row;
}

void LanePainter::paint_label(const LaneCell& cell, const QRectF& area) {
  const Look& look = look_of(cell);
  const QFontMetrics metrics = painter_.fontMetrics();
  const QRectF inner = area.adjusted(kLabelInsetPx, 0, -kLabelInsetPx, 0);
  const auto room = static_cast<int>(inner.width());
  const int full_width = metrics.horizontalAdvance(look.name);
  const float alpha = is_dimmed(cell) ? 0.35F : 1;
  const QString& text = full_width <= room ? look.name : look.short_name;
  painter_.setPen(with_alpha(theme().text, alpha));
  if (full_width > room && metrics.horizontalAdvance(text) > room + kLabelInsetPx - 1) {
    // Fading out leaves room for two more letters than an ellipsis would.
    QLinearGradient fade(area.right() - 11, 0, area.right() - 1, 0);
    fade.setStops({{0, painter_.pen().color()}, {1, with_alpha(theme().text, 0)}});
    painter_.setPen(QPen(fade, 1));
  }
  painter_.drawText(inner, Qt::AlignVCenter | Qt::TextDontClip, text.left(room / 2));

  constexpr int kGapPx = 8;
  if (full_width + kGapPx > room) return;
  const QString duration = duration_label(cell.time.duration_ns());
  if (full_width + kGapPx + metrics.horizontalAdvance(duration) > room) return;
  painter_.setPen(with_alpha(theme().text, alpha * 0.65F));
  painter_.drawText(inner.adjusted(full_width + kGapPx, 0, 0, 0), Qt::AlignVCenter | Qt::TextDontClip,
                    duration);
}

void LanePainter::paint_hits(const LaneHits& hits, int top, int height) {
  const auto underline = [&](const std::vector<TimeRange>& ranges, const QColor& colour) {
    for (const TimeRange range : ranges) {
      if (!range.touches(axis_.view)) continue;
      const QRectF area = snapped(painter_, at_least(axis_.area_of(range, top, height), 2));
      painter_.fillRect(area, with_alpha(colour, area.width() < 4 ? 0.55F : 0.12F));
      painter_.fillRect(area.adjusted(0, height - 2, 0, 0), colour);
    }
  };
  underline(hits.selected, theme().selection);
  underline(hits.searched, theme().warning);
}

void LanePainter::query(const Lane& lane) {
  cells_.clear();
  lane.query(axis_.view, std::max<std::int64_t>(1, axis_.ns_in(1 / pixel_ratio_)), cells_);
}

void LanePainter::paint_mark(const LaneCell& cell, const QRectF& area) {
  const bool non_finite = (cell.flags & SpanFlags::kNonFiniteOutput) != 0;
  if (!non_finite && (cell.flags & SpanFlags::kThrew) == 0) return;
  const QColor colour = non_finite ? theme().non_finite : theme().error;
  const QRectF mark = at_least(area, kMinMarkPx);
  painter_.fillRect(mark, with_alpha(colour, area.width() < kMinMarkPx ? 1 : 0.25F));
  painter_.fillRect(mark.adjusted(0, 0, 0, 2 - area.height()), colour);
}

void LanePainter::paint_overview(const LaneKey& key, int top, int height) {
  if (paged_out_.empty()) return;
  const auto lane = process_.pages->overview.find(key);
  if (lane == process_.pages->overview.end()) return;
  query(lane->second);
  const QImage row = pixel_row(true);
  painter_.drawImage(QRectF(axis_.left_px, top, row.width() / pixel_ratio_, height), row);
  for (const LaneCell& cell : cells_) {
    if ((cell.flags & kMarkedFlags) == 0) continue;
    const int column = std::clamp(static_cast<int>(column_of(cell.time.end_ns)), 0, row.width() - 1);
    if (paged_out_[column]) paint_mark(cell, axis_.area_of(cell.time, top, height));
  }
}

void LanePainter::paint(const Lane& lane, const LaneHits* hits, int top, int height) {
  query(lane);
  if (cells_.empty()) return;
  const QImage row = pixel_row(false);
  painter_.drawImage(QRectF(axis_.left_px, top, row.width() / pixel_ratio_, height), row);
  if (hits) paint_hits(*hits, top, height);
  const std::int64_t labelled_ns = axis_.ns_in(kMinLabelledPx - 1);
  for (const LaneCell& cell : cells_) {
    if ((cell.flags & kMarkedFlags) == 0 && cell.time.duration_ns() < labelled_ns) continue;
    const QRectF area = axis_.area_of(cell.time, top, height);
    paint_mark(cell, area);
    if (cell.count == 1 && area.width() >= kMinLabelledPx) paint_label(cell, area);
  }
}

}  // namespace stepscope
