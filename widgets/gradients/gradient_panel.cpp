#include "widgets/gradients/gradient_panel.h"

#include <QPainter>

#include <algorithm>
#include <cmath>

#include "widgets/shared/painting.h"
#include "widgets/shared/series_line.h"
#include "widgets/shared/step_text.h"

namespace stepscope {
namespace {

constexpr int kLiveIntervalMs = 200;  // Leaves the processor to the training.

struct Emphasis {
  QString subject;
  std::vector<ParameterId> parameters;
};

Emphasis emphasis_of_module(const Catalog& catalog, ModuleId module) {
  Emphasis emphasis{display_text(catalog.module_label(module))};
  for (const auto& [id, parameter] : catalog.structure->parameters) {
    const auto is_inside = [&](const Attribute& attribute) {
      return catalog.module_contains(module, attribute.module);
    };
    if (std::ranges::any_of(parameter.attributes, is_inside)) emphasis.parameters.push_back(id);
  }
  return emphasis;
}

Emphasis emphasis_of_optimizer(const OptimizerDefinition& optimizer,
                               std::optional<std::uint32_t> only_group) {
  Emphasis emphasis{display_text(optimizer.name.empty() ? optimizer.class_name : optimizer.name)};
  if (only_group) emphasis.subject += QStringLiteral(" group %1").arg(*only_group);
  for (std::uint32_t group = 0; group < optimizer.groups.size(); ++group) {
    if (only_group && group != *only_group) continue;
    emphasis.parameters.insert(emphasis.parameters.end(), optimizer.groups[group].begin(),
                               optimizer.groups[group].end());
  }
  return emphasis;
}

Emphasis emphasis_of(const Process& process, const Selection& selection) {
  const Catalog& catalog = process.catalog;
  const auto optimizer = catalog.structure->optimizers.find(selection.optimizer);
  Emphasis emphasis;
  if (selection.parameter != ParameterId::None) {
    emphasis = {display_text(catalog.parameter_path(selection.parameter)), {selection.parameter}};
  } else if (selection.module != ModuleId::None) {
    emphasis = emphasis_of_module(catalog, selection.module);
  } else if (optimizer != catalog.structure->optimizers.end()) {
    emphasis = emphasis_of_optimizer(optimizer->second, selection.group);
  }
  std::erase_if(emphasis.parameters, [&](ParameterId id) { return !process.history.gradients.contains(id); });
  return emphasis;
}

// A few parameters get a colour and a label each; more share one.
std::map<ParameterId, QColor> colours_of(const Emphasis& emphasis) {
  const bool few = emphasis.parameters.size() <= theme().series_colours.size();
  std::map<ParameterId, QColor> colours;
  for (const ParameterId parameter : emphasis.parameters)
    colours.emplace(parameter, theme().series(few ? colours.size() : 0));
  return colours;
}

std::vector<LegendEntry> legend_of(const Process& process, const Emphasis& emphasis, std::int64_t step) {
  const History& history = process.history;
  const std::optional<double> total = history.steps[step].gradient_norm;
  std::vector<LegendEntry> entries{{QStringLiteral("total at step %1").arg(step), theme().text, Swatch::Line,
                                    total ? value_label(*total) : QStringLiteral("not read")}};
  const std::size_t count = emphasis.parameters.size();
  if (count > theme().series_colours.size()) {
    entries.push_back(
        {emphasis.subject, theme().series(0), Swatch::Line, QStringLiteral("%1 parameters").arg(count)});
  } else {
    const auto colours = colours_of(emphasis);
    for (const ParameterId parameter : emphasis.parameters) {
      QString path = display_text(process.catalog.parameter_path(parameter));
      if (entries.size() > 1 && path.startsWith(emphasis.subject + u'.'))
        path.remove(0, emphasis.subject.size());
      const GradientSample* sample = history.gradient_at(parameter, step);
      const bool has_room = count <= 2 && sample && sample->state == GradientState::Measured;
      entries.push_back({path, colours.at(parameter), Swatch::Line,
                         has_room ? value_label(sample->statistics.norm()) : QString()});
    }
  }
  if (const std::size_t rest = history.gradients.size() - std::min(count, history.gradients.size());
      rest > 0) {
    const QString label = count == 0 ? QStringLiteral("each parameter (%1)") : QStringLiteral("others (%1)");
    entries.push_back({label.arg(rest), blend(theme().background, theme().muted_text, 0.5F), Swatch::Line});
  }
  return entries;
}

}  // namespace

GradientPanel::GradientPanel(Session& session, QWidget* parent) : StepChart(session, false, parent) {
  setAccessibleName(QStringLiteral("Gradients"));
  pace_.setSingleShot(true);
  pace_.setInterval(kLiveIntervalMs);
  connect(&pace_, &QTimer::timeout, this, &GradientPanel::view_changed);
}

void GradientPanel::showEvent(QShowEvent* /*event*/) { view_changed(); }

void GradientPanel::view_changed() {
  const auto process = session().process();
  const bool has_data = process && !process->history.gradients.empty() && axis().step_count() > 0;
  if (requested_.process && (!has_data || requested_.process->stream != process->stream)) {
    job_.cancel();
    plotter_ = std::make_shared<GradientPlotter>();
    plot_.reset();
    requested_ = {};
  }
  if (!has_data || !isVisible()) return;

  const Emphasis emphasis = emphasis_of(*process, session().selection());
  legend_ = legend_of(*process, emphasis, std::min(*session().current_step(), axis().step_count() - 1));
  const PlotRequest request{process,       axis(),   plot_area(),         devicePixelRatio(),
                            text_height(), &theme(), colours_of(emphasis)};
  const bool can_wait =
      pace_.isActive() && process != requested_.process && request.emphasised == requested_.emphasised;
  if (request == requested_ || can_wait) return;
  if (session().live()) pace_.start();
  requested_ = request;
  job_.refresh([plotter = plotter_, request](std::stop_token stop) { return plotter->plot(request, stop); },
               [this](GradientPlot plot) {
                 plot_ = std::move(plot);
                 update();
               });
}

QString GradientPanel::hover(std::optional<QPoint> position) {
  pointer_ = position;
  update();
  const auto pick = plot_ && position ? pick_gradient(*plot_, *position) : std::nullopt;
  return pick ? gradient_tooltip(*plot_->request.process, *pick) : QString();
}

void GradientPanel::click(QPoint position) {
  if (!plot_ || position.y() < plot_area().top() || position.x() < plot_area().left()) return;
  const auto pick = pick_gradient(*plot_, position);
  if (pick && pick->parameter != ParameterId::None) {
    session().select_parameter(pick->parameter, pick->step);
    session().reveal_selection();
  } else {
    choose_step(static_cast<std::int64_t>(axis().position_at(position.x())));
  }
}

void GradientPanel::paint_scale(QPainter& painter) const {
  const QRect area = plot_area();
  paint_scale_label(painter, Qt::LeftEdge, QRectF(legend_area()).center().y(), QStringLiteral("L2 norm"),
                    theme().muted_text);
  for (const MarkRow& row : plot_->rows) {
    paint_scale_label(painter, Qt::LeftEdge, QRectF(row.area).center().y(), row.label, row.colour);
  }
  if (!plot_->scale) return;
  for (const ScaleTick& tick : plot_->scale->ticks(text_height() + 5)) {
    painter.fillRect(QRectF(area.left(), std::floor(tick.y), area.width(), 1), theme().grid);
    const auto is_near = [&](const MarkRow& row) {
      return std::abs(row.area.center().y() - tick.y) < text_height() - 2;
    };
    if (std::ranges::any_of(plot_->rows, is_near)) continue;
    paint_scale_label(painter, Qt::LeftEdge, tick.y, tick.label, theme().muted_text);
  }
}

void GradientPanel::paint_lines(QPainter& painter) const {
  const StepAxis& drawn = plot_->request.axis;
  painter.save();
  painter.setClipRect(plot_area());
  // Until the next plot arrives, the last one moves with the axis.
  QRectF target = plot_->request.area;
  target.setLeft(axis().x_of(drawn.first()));
  target.setRight(axis().x_of(drawn.last()));
  painter.drawImage(target, plot_->image);

  const auto pick = pointer_ ? pick_gradient(*plot_, *pointer_) : std::nullopt;
  if (pick && plot_->scale) {
    const PlotLine& line = plot_->lines[pick->line];
    const auto emphasis = plot_->request.emphasised.find(line.parameter);
    const QColor plain = pick->on_total ? theme().text : theme().muted_text;
    const QColor colour = emphasis == plot_->request.emphasised.end() ? plain : emphasis->second;
    paint_series_line(painter, axis(), plot_->buckets, line.extents,
                      [this](double norm) { return plot_->scale->y_of(norm); }, {colour, 2.2, false});
  }
  if (pick) {
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().selection, 1.6));
    painter.setBrush(theme().background);
    painter.drawEllipse(QPointF(axis().centre_of(pick->step), pick->position.y()), 3.5, 3.5);
  }
  painter.restore();
}

void GradientPanel::paint_empty(QPainter& painter) const {
  if (requested_.process) {
    paint_empty_message(painter, rect(), QStringLiteral("Reading the gradient history…"), {});
    return;
  }
  const bool more_to_come = session().live() || !session().process();
  paint_empty_message(
      painter, rect(),
      more_to_come ? QStringLiteral("No gradients yet") : QStringLiteral("No gradients were recorded"),
      QStringLiteral("Norms appear for each finished step in which the script calls backward()."));
}

void GradientPanel::paintEvent(QPaintEvent* /*event*/) {
  // Neither a new theme nor a move to another screen has an event of its own in every Qt.
  if (requested_.colours != &theme() || requested_.pixel_ratio != devicePixelRatio()) view_changed();
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (!plot_) {
    paint_empty(painter);
    return;
  }
  painter.setFont(chart_font());
  paint_scale(painter);
  paint_selected_step(painter);
  paint_lines(painter);
  paint_step_axis(painter);
  Legend(legend_, legend_area().adjusted(6, 0, 0, 0)).paint(painter);
}

}  // namespace stepscope
