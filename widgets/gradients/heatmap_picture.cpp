#include "widgets/gradients/heatmap_picture.h"

#include <QPainter>

#include <algorithm>
#include <cmath>

#include "model/format/digest.h"
#include "widgets/gradients/gradient_text.h"
#include "widgets/shared/colour_map.h"
#include "widgets/shared/painting.h"

namespace stepscope {
namespace {

constexpr int kLeastRowPx = 5;  // Rows that do not fit at this height scroll, at a height that holds a label.
constexpr int kTallestRowPx = 72;
constexpr int kRowPxWithGap = 9;
constexpr double kNonFiniteWidthPx = 3;
constexpr std::uint8_t kClipped = SeriesMarks::kZero;  // Which the marks of steps have no use for.

Extent marks_of(const Step& step) {
  std::uint8_t mark = was_clipped(step) ? kClipped : 0;
  if (step.gradient_norm && !std::isfinite(*step.gradient_norm)) mark = SeriesMarks::kNonFinite;
  return Extent::of_mark(step.number, step.skipped ? SeriesMarks::kSkipped : mark);
}

Extent marks_of_bucket(const CompactedSteps& bucket) {
  const Digest& digest = *bucket.digest;
  const ValueDigest& before = digest.norm_before_clipping;
  const ValueDigest& after = digest.gradient_norm;
  Extent marks = Extent::of_mark(after.non_finite > 0 ? after.first_non_finite_step : bucket.first_step,
                                 after.non_finite > 0 ? SeriesMarks::kNonFinite : 0);
  if (digest.skipped_steps > 0) marks.marks |= SeriesMarks::kSkipped;
  if (after.has_value() &&
      was_clipped({.gradient_norm = after.maximum, .norm_before_clipping = before.maximum}))
    marks.marks |= kClipped;
  return marks;
}

void lay_out(HeatmapPicture& picture, bool has_step_marks) {
  const Canvas& canvas = picture.request.canvas;
  picture.rows_area = canvas.area;
  if (has_step_marks) {
    picture.steps_area = {canvas.area.topLeft(), QSize(canvas.area.width(), canvas.text_height_px - 6)};
    picture.rows_area.setTop(picture.steps_area.bottom() + 5);
  }
  const int height = std::max(1, picture.rows_area.height());
  const auto count = static_cast<int>(picture.rows.size());
  const int shown =
      count * kLeastRowPx <= height ? count : std::clamp(height / canvas.text_height_px, 1, count);
  picture.row_height_px = std::min<double>(kTallestRowPx, static_cast<double>(height) / std::max(1, shown));
  picture.first_row = std::clamp(picture.request.first_row, 0, count - shown);
  picture.cells.resize(shown);
}

class CellPainter {
 public:
  explicit CellPainter(HeatmapPicture& picture)
      : picture_(picture),
        colours_(*picture.request.canvas.colours),
        looks_(looks_of({.conditions = 0xff}, colours_)),
        painter_(&picture.image) {
    painter_.translate(-picture.request.canvas.area.topLeft());
  }

  void paint_row(int row) {
    const int top = picture_.top_of(row);
    const int bottom = picture_.top_of(row + 1) - (picture_.row_height_px >= kRowPxWithGap ? 1 : 0);
    const std::vector<Tally>& cells = picture_.cells[row - picture_.first_row];
    if (cells.empty()) return;
    const QRectF whole = area_of(0, top, bottom) | area_of(std::ssize(cells) - 1, top, bottom);
    if (!std::ranges::all_of(cells, &Tally::measured)) unmeasured_look(colours_).paint(painter_, whole);
    for (std::int64_t column = 0; column < std::ssize(cells); ++column) {
      for (const CellBand& band : bands_of(cells[column], top, bottom))
        paint_band(cells[column], band, area_of(column, band.top, band.bottom));
    }
    for (std::int64_t column = 0; column < std::ssize(cells); ++column) {
      if (cells[column].has(Condition::NonFinite))
        painter_.fillRect(widened(area_of(column, top, bottom)), colours_.non_finite);
    }
  }

  void paint_step_marks(const std::vector<Extent>& marks) {
    const QRect& band = picture_.steps_area;
    painter_.fillRect(band, colours_.grid);
    for (const auto& [mark, look] : {std::pair(kClipped, clipped_look(colours_)),
                                     std::pair(SeriesMarks::kSkipped, looks_[raw(Condition::Overflow)]),
                                     std::pair(SeriesMarks::kNonFinite, looks_[raw(Condition::NonFinite)])}) {
      for (std::int64_t column = 0; column < std::ssize(marks); ++column) {
        const QRectF area = area_of(column, band.top(), band.bottom() + 1);
        if (marks[column].has(mark)) look.paint(painter_, mark == kClipped ? area : widened(area));
      }
    }
  }

 private:
  QRectF area_of(std::int64_t column, int top, int bottom) const {
    const StepAxis& axis = picture_.request.axis;
    return snapped(painter_, QRectF(QPointF(axis.left_of(picture_.columns, column), top),
                                    QPointF(axis.right_of(picture_.columns, column), bottom)));
  }

  QRectF widened(const QRectF& area) const {
    const double more = std::max(0.0, kNonFiniteWidthPx - area.width()) / 2;
    return snapped(painter_, area.adjusted(-more, 0, more, 0));
  }

  void paint_band(const Tally& cell, const CellBand& band, const QRectF& area) {
    if (const auto* condition = std::get_if<Condition>(&band.shows)) {
      looks_[raw(*condition)].paint(painter_, area);
    } else if (counts_non_finite(picture_.request.choices.metric)) {
      finite_.paint(painter_, area);
    } else {
      const double value = std::get<Extreme>(band.shows) == Extreme::Largest ? cell.maximum : cell.minimum;
      painter_.fillRect(area, QColor(ColourMap::sequential(colours_.dark).at(picture_.share_of(value))));
    }
  }

  const HeatmapPicture& picture_;
  const Theme& colours_;
  std::vector<Look> looks_;  // By Condition.
  Look finite_ = finite_look(colours_);
  QPainter painter_;
};

// False if stopped.
bool fill_cells(HeatmapPicture& picture, GradientIndex& index, const std::stop_token& stop) {
  const Process& process = *picture.request.canvas.process;
  const auto [first_step, width, count] = picture.columns;
  for (int row = picture.first_row; row < picture.end_row(); ++row) {
    const StepTree* tree =
        index.tree(process, picture.request.choices.metric, picture.rows[row].parameters, stop);
    if (!tree) return false;
    std::vector<Tally>& cells = picture.cells[row - picture.first_row];
    cells = tree->reduce(process.history, first_step, width, count);
    if (picture.rows[row].none_is_unused) std::ranges::for_each(cells, &Tally::call_none_unused);
  }
  return true;
}

void choose_scale_and_looks(HeatmapPicture& picture, const Extent& step_marks) {
  const Canvas& canvas = picture.request.canvas;
  const Metric metric = picture.request.choices.metric;
  Tally all;
  bool has_gap = false;
  for (const std::vector<Tally>& row : picture.cells) {
    for (const Tally& cell : row) all.add(cell);
    has_gap = has_gap || !std::ranges::all_of(row, &Tally::measured);
  }
  if (all.has_value() && is_magnitude(metric))
    picture.scale = LogScale(all.minimum, all.maximum, canvas.area.top(), canvas.area.bottom() + 1);
  if (step_marks.has(SeriesMarks::kNonFinite)) all.add(Tally::of(Condition::NonFinite));
  if (step_marks.has(SeriesMarks::kSkipped)) all.add(Tally::of(Condition::Overflow));
  picture.looks = looks_of(all, *canvas.colours);
  if (all.has_value() && counts_non_finite(metric)) picture.looks.push_back(finite_look(*canvas.colours));
  if (step_marks.has(kClipped)) picture.looks.push_back(clipped_look(*canvas.colours));
  if (has_gap) picture.looks.push_back(unmeasured_look(*canvas.colours));
}

}  // namespace

std::vector<CellBand> bands_of(const Tally& cell, int top, int bottom) {
  if (cell.has(Condition::NonFinite)) return {{Condition::NonFinite, top, bottom}};
  std::vector<CellBand> bands;
  if (cell.has_value()) bands.push_back({Extreme::Largest});
  if (cell.minimum < cell.maximum) bands.push_back({Extreme::Smallest});
  for (std::size_t index = 0; index < kConditionCount && cell.conditions != 0; ++index) {
    if (cell.has(static_cast<Condition>(index))) bands.push_back({static_cast<Condition>(index)});
  }
  const auto count = static_cast<int>(bands.size());
  for (int index = 0; index < count; ++index) {
    bands[index].top = index == 0 ? top : bands[index - 1].bottom;
    bands[index].bottom = top + ((bottom - top) * (index + 2) / (count + 1));  // The first is twice as tall.
  }
  return bands;
}

int HeatmapPicture::top_of(int row) const {
  return rows_area.top() + qRound((row - first_row) * row_height_px);
}

std::optional<int> HeatmapPicture::row_at(int y) const {
  for (int row = first_row; row < end_row(); ++row) {
    if (y >= top_of(row) && y < top_of(row + 1)) return row;
  }
  return std::nullopt;
}

std::int64_t HeatmapPicture::marked_step(std::int64_t column) const {
  const StepLog& steps = request.canvas.process->history.steps;
  const std::int64_t end = std::min(columns.begin_of(column + 1), std::ssize(steps));
  for (const std::uint8_t mark : {SeriesMarks::kNonFinite, SeriesMarks::kSkipped, kClipped}) {
    for (const Step& step : steps.exact_in(columns.begin_of(column), end)) {
      if (marks_of(step).has(mark)) return step.number;
    }
    for (const CompactedSteps& bucket : steps.compacted_in(columns.begin_of(column), end)) {
      const Extent marks = marks_of_bucket(bucket);
      if (marks.has(mark))
        return mark == kClipped ? bucket.digest->norm_before_clipping.maximum_step : marks.non_finite_step;
    }
  }
  return columns.begin_of(column);
}

double HeatmapPicture::share_of(double value) const {
  const QRect& area = request.canvas.area;
  return scale ? (area.bottom() + 1 - scale->y_of(value)) / area.height() : value;
}

std::optional<HeatmapPicture> HeatmapDrawer::draw(const HeatmapRequest& request, GradientIndex& index,
                                                  const std::stop_token& stop) {
  const Process& process = *request.canvas.process;
  const GradientChoices& choices = request.choices;
  const auto list = index.list(process, choices.metric, choices.search, stop);
  if (!list) return std::nullopt;
  HeatmapPicture picture{
      request, cell_columns(request.axis),
      arrange_rows(*list, choices.metric, {choices.fold, choices.worst_first, request.opened})};
  picture.ever_measured = list->ever_measured();
  const StepBuckets fine = picture.columns;
  step_marks_.update(process.history.steps, marks_of, marks_of_bucket);
  const Extent step_marks = step_marks_.extent(fine.first_step, fine.end_step());
  lay_out(picture, step_marks.marks != 0);

  if (!fill_cells(picture, index, stop)) return std::nullopt;
  if (!is_of_every_step(choices.metric)) {
    picture.columns = columns_without_gaps(request.axis, fine, [&](std::int64_t column) {
      return std::ranges::any_of(picture.cells, [&](const auto& row) { return row[column].has_value(); });
    });
    if (picture.columns.width != fine.width && !fill_cells(picture, index, stop)) return std::nullopt;
  }
  choose_scale_and_looks(picture, step_marks);

  picture.image = request.canvas.blank_image();
  {
    CellPainter painter(picture);
    if (step_marks.marks != 0) painter.paint_step_marks(step_marks_.reduce(picture.columns));
    for (int row = picture.first_row; row < picture.end_row(); ++row) painter.paint_row(row);
  }
  return picture;
}

}  // namespace stepscope
