#include "widgets/ranks/rank_chart.h"

#include <QImage>
#include <QKeyEvent>
#include <QPainter>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>

#include "widgets/shared/legend.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr double kLeastColumnPx = 3;
constexpr double kLeastBarRowPx = 18;
constexpr double kLeastMarkPx = 3;  // So that one late rank among hundreds shows, and can be clicked.
constexpr double kMarkedLateShare = 0.1;

QColor working_colour() { return theme().other_phase; }

bool is_marked(const RankCell& cell) { return cell.share_of(cell.late_ns) >= kMarkedLateShare; }

QColor heat_of(const RankCell& cell) {
  const QColor base = blend(theme().background, working_colour(), 0.55F);
  if (is_marked(cell))
    return blend(base, RankChart::late_colour(),
                 std::min(1.0F, 0.35F + static_cast<float>(cell.share_of(cell.late_ns))));
  return blend(base, RankChart::waiting_colour(), static_cast<float>(cell.share_of(cell.waiting_ns)));
}

QBrush unknown_brush() { return {theme().hatching, Qt::BDiagPattern}; }

QString known_or_not(std::optional<std::int64_t> time_ns) {
  return time_ns ? duration_label(*time_ns) : QStringLiteral("not known");
}

}  // namespace

QColor RankChart::waiting_colour() { return theme().category(MemoryCategory::Parameter); }
QColor RankChart::late_colour() { return theme().series(1); }

RankChart::RankChart(Session& session, QWidget* parent) : StepChart(session, false, parent) {
  setAccessibleName("Step time and waiting by rank");
  rest_.setSingleShot(true);
  connect(&rest_, &QTimer::timeout, this, &RankChart::view_changed);
}

StepBuckets RankChart::columns() const {
  const auto width = static_cast<std::int64_t>(std::bit_ceil(
      static_cast<std::uint64_t>(std::ceil(kLeastColumnPx / std::max(axis().step_width_px(), 1e-9)))));
  const std::int64_t begin =
      std::max<std::int64_t>(0, static_cast<std::int64_t>(axis().first())) / width * width;
  const std::int64_t end = std::min(axis().step_count(), static_cast<std::int64_t>(std::ceil(axis().last())));
  return {begin, width, std::max<std::int64_t>(0, (end - begin + width - 1) / width)};
}

void RankChart::view_changed() {
  const Question question{session().snapshot(), session().process(), columns()};
  if (!grid_.rows.empty() && !question.snapshot->find(grid_.rows.front().stream)) grid_ = {};
  if (!isVisible() || !question.process) {
    asked_ = {};  // It would keep a closed capture in memory.
    job_.cancel();
    return;
  }
  const bool is_new_data = asked_.snapshot && question.snapshot != asked_.snapshot;
  if (question == asked_ || (is_new_data && session().live() && (job_.busy() || rest_.isActive()))) return;
  asked_ = question;
  job_.refresh(
      [question](const std::stop_token& stop) {
        return rank_grid(*question.snapshot, *question.process, question.buckets, stop);
      },
      [this, began = std::chrono::steady_clock::now()](RankGrid grid) {
        grid_ = std::move(grid);
        rest_.start(rest_after_work(began));
        update();
      });
}

void RankChart::showEvent(QShowEvent* /*event*/) { view_changed(); }

double RankChart::row_height_px() const {
  return plot_area().height() / static_cast<double>(std::max<std::size_t>(grid_.rows.size(), 1));
}

bool RankChart::has_bars() const { return row_height_px() >= kLeastBarRowPx; }

QRectF RankChart::area_of(std::size_t row, std::int64_t column) const {
  const double top = plot_area().top() + (static_cast<double>(row) * row_height_px());
  return {QPointF(axis().left_of(grid_.buckets, column), top),
          QPointF(axis().right_of(grid_.buckets, column), top + row_height_px())};
}

// Where rows are thinner than a mark, the mark wins.
std::optional<RankChart::Spot> RankChart::spot_at(QPoint position) const {
  const auto column = axis().bucket_at(grid_.buckets, position.x());
  if (!plot_area().contains(position) || !column || *column >= std::ssize(grid_.columns)) return std::nullopt;
  const std::vector<RankCell>& cells = grid_.columns[*column].cells;
  if (cells.empty()) return std::nullopt;
  const auto row_at = [&](double y) {
    return static_cast<std::size_t>(
        std::clamp((y - plot_area().top()) / row_height_px(), 0.0, static_cast<double>(cells.size() - 1)));
  };
  const double y = position.y() + 0.5;
  std::size_t row = row_at(y);
  if (row_height_px() >= kLeastMarkPx) return Spot{row, *column};
  for (std::size_t near = row_at(y - (kLeastMarkPx / 2)); near <= row_at(y + (kLeastMarkPx / 2)); ++near) {
    if (is_marked(cells[near]) && cells[near].late_ns > cells[row].late_ns) row = near;
  }
  return Spot{row, *column};
}

QString RankChart::hover(std::optional<QPoint> position) {
  const auto spot = position ? spot_at(*position) : std::nullopt;
  if (!spot) return {};
  const RankColumn& column = grid_.columns[spot->column];
  const RankCell& cell = column.cells[spot->row];
  QString title = QString("Rank %1, step %2").arg(grid_.rows[spot->row].rank).arg(*column.step);
  if (grid_.buckets.width > 1) title += QString(", the slowest of %1").arg(grid_.buckets.width);
  if (!cell.duration_ns) return TooltipTable(title).row(QStringLiteral("Step time"), known_or_not({})).html();
  return TooltipTable(title)
      .row(QStringLiteral("Step time"), duration_label(*cell.duration_ns))
      .row(QStringLiteral("In collectives"), known_or_not(cell.in_collectives_ns))
      .row(QStringLiteral("Waiting for others"), known_or_not(cell.waiting_ns))
      .row(QStringLiteral("Late by"), cell.late_ns > 0 ? duration_label(*cell.late_ns) : QString())
      .row(QStringLiteral("Note"), column.note)
      .html();
}

void RankChart::click(QPoint position) {
  const auto spot = spot_at(position);
  if (!spot) return;
  session().select_step_of(grid_.rows[spot->row].stream, *grid_.columns[spot->column].step);
  session().reveal_selection();
}

void RankChart::keyPressEvent(QKeyEvent* event) {
  const auto row = session().process() ? grid_.row_of(session().process()->stream) : std::nullopt;
  if (!row || (event->key() != Qt::Key_Up && event->key() != Qt::Key_Down))
    return StepChart::keyPressEvent(event);
  const std::size_t next = event->key() == Qt::Key_Up ? std::max<std::size_t>(*row, 1) - 1
                                                      : std::min(*row + 1, grid_.rows.size() - 1);
  session().select_process(grid_.rows[next].stream);
}

void RankChart::paint_bars(QPainter& painter) const {
  const QRect plot = plot_area();
  for (std::size_t row = 0; row < grid_.rows.size(); ++row) {
    painter.fillRect(QRectF(plot.left(), std::floor(area_of(row, 0).bottom()), plot.width(), 1),
                     theme().border);
    for (std::int64_t column = 0; column < std::ssize(grid_.columns); ++column) {
      QRectF room = area_of(row, column).adjusted(0, 4, 0, 0);
      room.setBottom(std::floor(room.bottom()));
      if (room.width() >= 4) room.adjust(0, 0, -1, 0);
      const std::vector<RankCell>& cells = grid_.columns[column].cells;
      if (cells.empty()) painter.fillRect(snapped(painter, room), unknown_brush());
      if (cells.empty() || !cells[row].duration_ns) continue;
      const RankCell& cell = cells[row];
      const double share = static_cast<double>(*cell.duration_ns) / static_cast<double>(grid_.full_height_ns);
      QRectF bar = snapped(painter, room);
      bar.setTop(bar.bottom() - std::max(1.0, std::min(share, 1.0) * room.height()));
      painter.fillRect(bar, working_colour());
      if (!cell.waiting_ns) painter.fillRect(bar, QBrush(theme().background, Qt::BDiagPattern));
      const double waiting_px = bar.height() * cell.share_of(cell.waiting_ns);
      const double late_px = std::min(bar.height() - waiting_px, bar.height() * cell.share_of(cell.late_ns));
      painter.fillRect(QRectF(bar.left(), bar.top(), bar.width(), waiting_px), waiting_colour());
      painter.fillRect(QRectF(bar.left(), bar.top() + waiting_px, bar.width(), late_px), late_colour());
      if (share > 1) painter.fillRect(QRectF(bar.left(), bar.top() - 3, bar.width(), 2), theme().muted_text);
    }
  }
}

void RankChart::paint_heatmap(QPainter& painter) const {
  if (grid_.columns.empty()) return;
  const int rows = static_cast<int>(grid_.rows.size());
  const int count = static_cast<int>(grid_.columns.size());
  const QRectF whole = area_of(0, 0) | area_of(rows - 1, count - 1);
  painter.fillRect(whole, unknown_brush());
  // One pixel a cell, transparent where nothing is known.
  QImage image(count, rows, QImage::Format_ARGB32_Premultiplied);
  image.fill(Qt::transparent);
  std::vector<std::pair<QRectF, QColor>> marks;
  for (int column = 0; column < count; ++column) {
    const std::vector<RankCell>& cells = grid_.columns[column].cells;
    for (int row = 0; row < std::ssize(cells); ++row) {
      if (!cells[row].waiting_ns) continue;
      const QColor colour = heat_of(cells[row]);
      image.setPixel(column, row, colour.rgb());
      if (row_height_px() >= kLeastMarkPx || !is_marked(cells[row])) continue;
      const double margin_px = (kLeastMarkPx - row_height_px()) / 2;
      marks.emplace_back(area_of(row, column).adjusted(0, -margin_px, 0, margin_px), colour);
    }
  }
  // The last column may hold fewer steps than the others.
  const double width_px = static_cast<double>(count * grid_.buckets.width) * axis().step_width_px();
  painter.setClipRect(whole, Qt::IntersectClip);
  painter.drawImage(QRectF(whole.left(), whole.top(), width_px, whole.height()), image);
  for (const auto& [area, colour] : marks) painter.fillRect(snapped(painter, area), colour);
}

void RankChart::paint_rank_labels(QPainter& painter) const {
  const auto label_of = [&](std::size_t row) { return QString("rank %1").arg(grid_.rows[row].rank); };
  const auto selected = grid_.row_of(session().process()->stream);
  const double selected_y = selected ? area_of(*selected, 0).center().y() : -text_height();
  const auto stride =
      std::bit_ceil(static_cast<std::size_t>(std::ceil((text_height() + 2) / row_height_px())));
  for (std::size_t row = 0; row < grid_.rows.size(); row += stride) {
    const double y = area_of(row, 0).center().y();
    if (std::abs(y - selected_y) >= text_height() && y + (text_height() / 2.0) <= plot_area().bottom() + 2)
      paint_scale_label(painter, Qt::LeftEdge, y, label_of(row), theme().muted_text);
  }
  if (!selected) return;
  const QRectF margin(0, 0, plot_area().left() - 2, plot_area().bottom() + 2);
  const QRectF badge = badge_area(painter, label_of(*selected), {margin.right(), selected_y}, margin);
  paint_badge(painter, badge, label_of(*selected), theme().selection, theme().background);
}

void RankChart::paint_legend(QPainter& painter) const {
  std::vector<LegendEntry> entries{
      {"waiting", waiting_colour()}, {"late", late_colour()}, {"rest", working_colour()}};
  const QRect area = legend_area();
  const Legend legend(std::move(entries), area);
  legend.paint(painter);
  const QRect rest = area.adjusted(legend.bounds().right() - area.left() + 12, 0, 0, 0);
  const QString scale = has_bars() ? "full bar " + duration_label(grid_.full_height_ns) : "share of the step";
  const QString both = scale + QStringLiteral(" · ") + grid_.clocks;
  painter.setPen(theme().muted_text);
  for (const QString& text : {both, scale}) {
    if (painter.fontMetrics().horizontalAdvance(text) <= rest.width())
      return painter.drawText(rest, Qt::AlignRight | Qt::AlignVCenter, text);
  }
}

void RankChart::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (grid_.rows.empty() || !session().process() || plot_area().isEmpty()) return;
  if (axis().step_count() == 0)
    return paint_empty_message(painter, rect(), "No finished step", "Ranks are compared step by step.");
  painter.setFont(chart_font());
  painter.save();
  painter.setClipRect(plot_area());
  has_bars() ? paint_bars(painter) : paint_heatmap(painter);
  painter.restore();
  paint_selected_step(painter);
  paint_rank_labels(painter);
  paint_legend(painter);
  paint_step_axis(painter);
}

}  // namespace stepscope
