#include "widgets/gradients/norms_page.h"

#include <QMouseEvent>
#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/gradients/gradient_text.h"
#include "widgets/shared/legend.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/series_line.h"
#include "widgets/shared/step_text.h"

namespace stepscope {
namespace {

// A few parameters get a colour and a label each; more share one.
std::map<ParameterId, QColor> colours_of(const Emphasis& emphasis) {
  const bool few = emphasis.parameters.size() <= theme().series_colours.size();
  std::map<ParameterId, QColor> colours;
  for (const ParameterId parameter : emphasis.parameters)
    colours.emplace(parameter, theme().series(few ? colours.size() : 0));
  return colours;
}

std::vector<LegendEntry> legend_of(const GradientPlot& plot, const Emphasis& emphasis, std::int64_t step) {
  const Process& process = *plot.request.canvas.process;
  const History& history = process.history;
  std::vector<LegendEntry> entries{{QStringLiteral("total"), theme().text, Swatch::Line}};
  if (!plot.before_clipping.empty())
    entries.push_back({QStringLiteral("before clipping"), clipped_look(theme()).ground, Swatch::Line});
  const std::size_t count = emphasis.parameters.size();
  if (count > theme().series_colours.size()) {
    entries.push_back(
        {emphasis.subject, theme().series(0), Swatch::Line, QStringLiteral("%1 parameters").arg(count)});
  } else {
    const auto colours = colours_of(emphasis);
    for (const ParameterId parameter : emphasis.parameters) {
      QString path = display_text(process.catalog.parameter_path(parameter));
      if (parameter != emphasis.parameters.front() && path.startsWith(emphasis.subject + u'.'))
        path.remove(0, emphasis.subject.size());
      const GradientSample* sample = history.gradient_at(parameter, step);
      const bool has_room = count <= 2 && sample && sample->state == GradientState::Measured;
      entries.push_back({path, colours.at(parameter), Swatch::Line,
                         has_room ? value_label(sample->statistics.norm()) : QString()});
    }
  }
  const std::size_t drawn = plot.lines.size() - 1;
  const QColor faint = blend(theme().background, theme().muted_text, 0.5F);
  if (drawn < plot.matching) {
    entries.push_back({QStringLiteral("the worst %1 of %2").arg(drawn).arg(count_label(plot.matching)), faint,
                       Swatch::Line});
  } else if (drawn > count) {
    const QString label = count == 0 ? QStringLiteral("each parameter (%1)") : QStringLiteral("others (%1)");
    entries.push_back({label.arg(drawn - count), faint, Swatch::Line});
  }
  return entries;
}

}  // namespace

NormsPage::NormsPage(GradientContext& context, QWidget* parent)
    : StepChart(context.session(), false, parent),
      context_(context),
      drawing_([this] { view_changed(); }, [this] { update(); }) {
  setAccessibleName(QStringLiteral("Gradient norms over steps"));
  connect(&context, &GradientContext::changed, this, &NormsPage::view_changed);
}

void NormsPage::showEvent(QShowEvent* /*event*/) { view_changed(); }

void NormsPage::view_changed() {
  const auto process = context_.process();
  if (process && (!isVisible() || axis().step_count() != std::ssize(process->history.steps))) return;
  drawing_.ask({Canvas::of(*this, process, plot_area()), axis(), context_.choices().search,
                colours_of(context_.emphasis())},
               session().live(),
               [plotter = plotter_, shared = context_.index()](const PlotRequest& request,
                                                               const std::stop_token& stop) {
                 const std::scoped_lock lock(shared->mutex);
                 return plotter->plot(request, shared->index, stop);
               });
  update();
}

QString NormsPage::hover(std::optional<QPoint> position) {
  pointer_ = position;
  update();
  const auto pick = plot() && position ? pick_gradient(*plot(), *position) : std::nullopt;
  return pick ? gradient_tooltip(*plot(), *pick) : QString();
}

void NormsPage::click(QPoint position) {
  if (!plot() || position.y() < plot_area().top() || position.x() < plot_area().left()) return;
  const auto pick = pick_gradient(*plot(), position);
  if (pick && pick->parameter != ParameterId::None) {
    context_.select({pick->parameter, pick->step});
  } else {
    choose_step(pick ? pick->step : static_cast<std::int64_t>(axis().position_at(position.x())));
  }
}

void NormsPage::mouseDoubleClickEvent(QMouseEvent* event) {
  const auto pick = plot() ? pick_gradient(*plot(), event->position()) : std::nullopt;
  if (pick && pick->parameter != ParameterId::None) context_.show_values({pick->parameter, pick->step});
}

void NormsPage::paint_scale(QPainter& painter) const {
  const QRect area = plot_area();
  paint_scale_label(painter, Qt::LeftEdge, QRectF(legend_area()).center().y(), QStringLiteral("L2 norm"),
                    theme().muted_text);
  for (const MarkRow& row : plot()->rows) {
    paint_scale_label(painter, Qt::LeftEdge, QRectF(row.area).center().y(), row.look.label,
                      row.condition == Condition::NonFinite ? theme().non_finite : theme().text);
  }
  if (!plot()->scale) return;
  for (const ScaleTick& tick : plot()->scale->ticks(text_height() + 5)) {
    painter.fillRect(QRectF(area.left(), std::floor(tick.y), area.width(), 1), theme().grid);
    const auto is_near = [&](const MarkRow& row) {
      return std::abs(row.area.center().y() - tick.y) < text_height() - 2;
    };
    if (std::ranges::any_of(plot()->rows, is_near)) continue;
    paint_scale_label(painter, Qt::LeftEdge, tick.y, tick.label, theme().muted_text);
  }
}

void NormsPage::paint_lines(QPainter& painter) const {
  painter.save();
  painter.setClipRect(plot_area());
  paint_moved_image(painter, plot()->image, plot()->request.canvas.area, plot()->request.axis, axis());

  const auto pick = pointer_ ? pick_gradient(*plot(), *pointer_) : std::nullopt;
  if (pick && plot()->scale) {
    const PlotLine& line = plot()->lines[pick->line];
    const auto emphasis = plot()->request.emphasised.find(line.parameter);
    const QColor plain = pick->on_total ? theme().text : theme().muted_text;
    const QColor colour = emphasis == plot()->request.emphasised.end() ? plain : emphasis->second;
    paint_series_line(painter, axis(), plot()->buckets, line.extents,
                      [this](double norm) { return plot()->scale->y_of(norm); }, {colour, 2.2, false});
  }
  if (pick) {
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().selection, 1.6));
    painter.setBrush(theme().background);
    painter.drawEllipse(QPointF(axis().centre_of(pick->step), pick->position.y()), 3.5, 3.5);
  }
  painter.restore();
}

void NormsPage::paintEvent(QPaintEvent* /*event*/) {
  if (plot() && !plot()->request.canvas.suits(*this)) view_changed();
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (!plot()) {
    paint_reading_message(painter, rect());
    return;
  }
  painter.setFont(chart_font());
  paint_scale(painter);
  paint_selected_step(painter);
  paint_lines(painter);
  paint_step_axis(painter);
  Legend(legend_of(*plot(), context_.emphasis(), context_.step()), legend_area().adjusted(6, 0, 0, 0))
      .paint(painter);
}

}  // namespace stepscope
