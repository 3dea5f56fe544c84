#include "widgets/gradients/heatmap_page.h"

#include <QKeyEvent>
#include <QPainter>
#include <QScrollBar>

#include <algorithm>

#include "widgets/gradients/gradient_text.h"
#include "widgets/gradients/heatmap_margins.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/step_text.h"

namespace stepscope {
namespace {

constexpr int kScrollBarPx = 10;
constexpr int kReachPx = 3;  // Within which a NaN is meant, rather than the cell beside it.
constexpr int kRowsPerNotch = 3;
constexpr double kMostOfWidthForNames = 0.34;

bool holds(const ParameterRow& row, ParameterId parameter) {
  return std::ranges::find(row.parameters, parameter) != row.parameters.end();
}

std::optional<std::int64_t> column_at(const HeatmapPicture& picture, int row, int x) {
  const auto column_of = [&](int at) { return picture.request.axis.bucket_at(picture.columns, at + 0.5); };
  for (const int offset : {0, -1, 1, -kReachPx, kReachPx}) {
    const auto column = column_of(x + offset);
    const bool is_narrow = picture.request.axis.step_width_px() < 2 * kReachPx;
    if (is_narrow && column && picture.cells[row - picture.first_row][*column].has(Condition::NonFinite))
      return column;
  }
  return column_of(x);
}

}  // namespace

HeatmapPage::HeatmapPage(GradientContext& context, QWidget* parent)
    : StepChart(context.session(), true, parent),
      context_(context),
      scroll_bar_(new QScrollBar(Qt::Vertical, this)),
      drawing_([this] { view_changed(); }, [this] { take_picture(); }) {
  setAccessibleName(QStringLiteral("Heatmap of parameters against steps"));
  scroll_bar_->setRange(0, 0);
  scroll_bar_->hide();
  connect(scroll_bar_, &QScrollBar::valueChanged, this, &HeatmapPage::view_changed);
  connect(&context, &GradientContext::changed, this, &HeatmapPage::view_changed);
  connect(&context, &GradientContext::subject_chosen, this, [this] {
    reveal_pending_ = true;
    reveal_emphasis();
  });
}

void HeatmapPage::showEvent(QShowEvent* /*event*/) { view_changed(); }

void HeatmapPage::view_changed() {
  const auto process = context_.process();
  if (process && (!isVisible() || axis().step_count() != std::ssize(process->history.steps))) return;
  drawing_.ask(
      {Canvas::of(*this, process, plot_area()), axis(), context_.choices(), opened_, scroll_bar_->value()},
      session().live(),
      [drawer = drawer_, shared = context_.index()](const HeatmapRequest& request,
                                                    const std::stop_token& stop) {
        const std::scoped_lock lock(shared->mutex);
        return drawer->draw(request, shared->index, stop);
      });
  update();
}

void HeatmapPage::take_picture() {
  const HeatmapPicture& shown = *picture();
  const auto rows_in_view = static_cast<int>(shown.cells.size());
  const int hidden_rows = static_cast<int>(shown.rows.size()) - rows_in_view;
  scroll_bar_->setPageStep(rows_in_view);
  scroll_bar_->setRange(0, hidden_rows);
  scroll_bar_->setGeometry(shown.rows_area.right() + 1, shown.rows_area.top(), kScrollBarPx,
                           shown.rows_area.height());
  scroll_bar_->setVisible(hidden_rows > 0);
  // The margin only grows, so that the cells stay where they are while the user searches.
  const int names_px = std::min(std::max(names_width_px(shown), plot_area().left()),
                                static_cast<int>(kMostOfWidthForNames * width()));
  const int own_margin_px = plot_area().left() - extra_margins().left();
  set_extra_margins({std::max(0, names_px - own_margin_px), 0, kScrollBarPx, 0});
  reveal_emphasis();
  update();
}

// A folded row stays folded for a parameter, which a click on it may have chosen, but opens for a finding.
void HeatmapPage::reveal_emphasis() {
  const bool is_current =
      picture() && picture()->request.opened == opened_ && picture()->request.choices == context_.choices();
  if (!reveal_pending_ || !is_current) return;
  const std::set<ParameterId> emphasised = context_.emphasis().as_set();
  const auto is_emphasised = [&](ParameterId id) { return emphasised.contains(id); };
  std::optional<int> first;
  bool in_view = false;
  for (int index = 0; index < std::ssize(picture()->rows); ++index) {
    const ParameterRow& row = picture()->rows[index];
    if (row.kind == ParameterRow::Kind::Opened || std::ranges::none_of(row.parameters, is_emphasised))
      continue;
    if (context_.emphasis().of_finding && !std::ranges::all_of(row.parameters, is_emphasised))
      opened_.insert(row.label);
    first = first.value_or(index);
    in_view = in_view || (index >= picture()->first_row && index < picture()->end_row());
  }
  reveal_pending_ = picture()->request.opened != opened_;
  if (first && !in_view && !reveal_pending_) scroll_bar_->setValue(*first - (scroll_bar_->pageStep() / 3));
  view_changed();
}

std::optional<int> HeatmapPage::selected_row() const {
  const std::vector<ParameterRow>& rows = picture()->rows;
  const auto found = std::ranges::find_if(rows, [&](const ParameterRow& row) {
    return row.kind != ParameterRow::Kind::Opened && holds(row, session().selection().parameter);
  });
  return found != rows.end() ? std::optional(static_cast<int>(found - rows.begin())) : std::nullopt;
}

std::optional<ReadingPlace> HeatmapPage::place_at(QPoint position) const {
  const auto row =
      picture() && plot_area().contains(position) ? picture()->row_at(position.y()) : std::nullopt;
  const auto column = row ? column_at(*picture(), *row, position.x()) : std::nullopt;
  if (!column) return std::nullopt;
  const HeatmapPicture& shown = *picture();
  const std::vector<ParameterId>& parameters = shown.rows[*row].parameters;
  const std::int64_t first_step = shown.columns.begin_of(*column);
  for (const CellBand& band :
       bands_of(shown.cells[*row - shown.first_row][*column], shown.top_of(*row), shown.top_of(*row + 1))) {
    if (position.y() >= band.bottom) continue;
    return find_reading(shown.request.canvas.process->history, shown.request.choices.metric, parameters,
                        first_step, shown.columns.begin_of(*column + 1), band.shows);
  }
  return ReadingPlace{parameters.front(), first_step};
}

QString HeatmapPage::tooltip_at(QPoint position) const {
  const HeatmapPicture& shown = *picture();
  const Process& process = *shown.request.canvas.process;
  if (position.y() < plot_area().top()) return looks_tooltip(theme());
  if (shown.steps_area.contains(position)) {
    const auto column = shown.request.axis.bucket_at(shown.columns, position.x() + 0.5);
    return column ? tooltip_text(step_caption(process, shown.marked_step(*column), Metric::Norm)) : QString();
  }
  if (!hovered_row_) return {};
  const ParameterRow& row = shown.rows[*hovered_row_];
  if (const auto place = place_at(position)) {
    TooltipTable table = reading_tooltip(process, *place, row.none_is_unused);
    if (row.is_group()) table.row(QStringLiteral("stands for"), row_label(row));
    return table.row(QStringLiteral("values"), QStringLiteral("double-click")).html();
  }
  return position.x() < plot_area().left() ? tooltip_text(row_label(row)) : QString();
}

QString HeatmapPage::hover(std::optional<QPoint> position) {
  const auto row = picture() && position ? picture()->row_at(position->y()) : std::nullopt;
  if (std::exchange(hovered_row_, row) != row) update();
  return picture() && position ? tooltip_at(*position) : QString();
}

void HeatmapPage::toggle(int row) {
  const std::string& pattern = picture()->rows[row].label;
  if (opened_.erase(pattern) == 0) opened_.insert(pattern);
  view_changed();
}

void HeatmapPage::select_row(int row) {
  session().select_parameter(picture()->rows[row].parameters.front(), session().selection().step);
}

void HeatmapPage::click(QPoint position) {
  if (!picture()) return;
  const auto row = picture()->row_at(position.y());
  if (const auto place = place_at(position)) {
    context_.select(*place);
  } else if (row && position.x() < plot_area().left()) {
    picture()->rows[*row].is_group() ? toggle(*row) : select_row(*row);
  } else if (const auto column = picture()->request.axis.bucket_at(picture()->columns, position.x() + 0.5);
             column && position.y() >= plot_area().top()) {
    choose_step(picture()->marked_step(*column));
  }
}

void HeatmapPage::mouseDoubleClickEvent(QMouseEvent* event) {
  if (!picture() || event->button() != Qt::LeftButton) return;
  const auto row = picture()->row_at(event->pos().y());
  if (const auto place = place_at(event->pos())) {
    context_.show_values(*place);
  } else if (row && event->pos().x() < plot_area().left() && !picture()->rows[*row].is_group()) {
    context_.show_values({picture()->rows[*row].parameters.front(), context_.step()});
  }
}

void HeatmapPage::wheelEvent(QWheelEvent* event) {
  const bool over_plot =
      event->position().x() >= plot_area().left() && event->position().x() <= plot_area().right();
  if (over_plot && !event->modifiers().testFlag(Qt::ControlModifier)) {
    StepChart::wheelEvent(event);
    return;
  }
  wheel_rest_ += event->angleDelta().y() * kRowsPerNotch;
  scroll_bar_->setValue(scroll_bar_->value() - (wheel_rest_ / QWheelEvent::DefaultDeltasPerStep));
  wheel_rest_ %= QWheelEvent::DefaultDeltasPerStep;
}

void HeatmapPage::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  if (!picture() || picture()->rows.empty() ||
      (key != Qt::Key_Up && key != Qt::Key_Down && key != Qt::Key_Space)) {
    StepChart::keyPressEvent(event);
    return;
  }
  const std::vector<ParameterRow>& rows = picture()->rows;
  int row = selected_row().value_or(-1);
  if (key == Qt::Key_Space) {
    while (row >= 0 && rows[row].kind == ParameterRow::Kind::Member) --row;
    if (row >= 0 && rows[row].is_group()) toggle(row);
    return;
  }
  const int direction = key == Qt::Key_Down || row < 0 ? 1 : -1;
  for (row += direction; row >= 0 && row < std::ssize(rows); row += direction) {
    if (rows[row].kind == ParameterRow::Kind::Opened) continue;
    select_row(row);
    return;
  }
}

void HeatmapPage::paintEvent(QPaintEvent* /*event*/) {
  if (picture() && !picture()->request.canvas.suits(*this)) view_changed();
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (!picture() || picture()->rows.empty()) {
    picture() ? paint_no_match_message(painter, rect()) : paint_reading_message(painter, rect());
    return;
  }
  const HeatmapPicture& shown = *picture();
  if (!shown.ever_measured) {
    paint_unmeasured_message(painter, rect(), shown.request.choices.metric);
    return;
  }
  painter.setFont(chart_font());
  const QRect plot = plot_area();
  painter.setClipRect(plot);
  paint_moved_image(painter, shown.image, shown.request.canvas.area, shown.request.axis, axis());
  const auto row = selected_row();
  paint_step_frame(painter, axis(), session().selection().step, plot);
  if (row && *row >= shown.first_row && *row < shown.end_row())
    paint_frame(painter, QRectF(QPointF(plot.left(), shown.top_of(*row)),
                                QPointF(plot.right(), shown.top_of(*row + 1) - 1)));
  painter.setClipping(false);
  paint_row_names(painter, shown, context_.emphasis(), row, hovered_row_);
  paint_heatmap_key(painter, shown, legend_area().adjusted(8 - plot.left(), 0, 0, 0),
                    plot.right() + kScrollBarPx + 4);
  paint_step_axis(painter);
}

}  // namespace stepscope
