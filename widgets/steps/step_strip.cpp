#include "widgets/steps/step_strip.h"

#include <QMenu>
#include <QPainter>

#include <algorithm>
#include <cmath>

#include "model/format/trace_gaps.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/finding_marks.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/series_line.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/theme.h"
#include "widgets/steps/step_bars.h"

namespace stepscope {
namespace {

constexpr StringId kLoss = StringId::None;
constexpr std::size_t kCurvesShownAtFirst = 4;
constexpr int kMarginScales = 2;  // Further curves give their scale in the legend.
constexpr int kDetailMarksPx = 4;

Extent loss_point(const Step& step) {
  return step.loss ? Extent::of_value(step.number, *step.loss) : Extent::of_mark(step.number, 0);
}

const ValueDigest* digest_of_curve(const CompactedSteps& bucket, StringId name) {
  return name == kLoss ? &bucket.digest->loss : bucket.digest->logged_as(name);
}

Extent logged_point(const LoggedValue& logged, std::size_t /*index*/) {
  return Extent::of_value(logged.step, logged.value);
}

// These two give the latest without a step.
std::optional<double> loss_at(const History& history, std::optional<std::int64_t> step) {
  const auto index = static_cast<std::size_t>(step.value_or(std::ssize(history.steps) - 1));
  return index < history.steps.size() ? history.steps[index].loss : std::nullopt;
}

std::optional<double> logged_at(const History& history, StringId name, std::optional<std::int64_t> step) {
  const auto log = history.logged.find(name);
  if (log == history.logged.end()) return std::nullopt;
  const auto& values = log->second;
  const auto after = step ? std::ranges::upper_bound(values, *step, {}, &LoggedValue::step) : values.end();
  if (after == values.begin() || (step && after[-1].step != *step)) return std::nullopt;
  return after[-1].value;
}

QString range_label(const Extent& extent) {
  if (!extent.has_value()) return {};
  if (extent.minimum == extent.maximum) return value_label(extent.minimum);
  return QStringLiteral("%1 to %2").arg(value_label(extent.minimum), value_label(extent.maximum));
}

// Where a time lies on the step axis.
double position_of(const History& history, std::int64_t time_ns) {
  const std::int64_t number = history.steps.first_ending_after(time_ns);
  const auto whole = static_cast<double>(number);
  if (number == std::ssize(history.steps) || time_ns <= history.steps[number].time.begin_ns) return whole;
  const TimeRange time = history.steps[number].time;
  const CompactedSteps* bucket = history.steps.bucket_of(number);
  const auto steps = static_cast<double>(bucket != nullptr ? bucket->end_step - number : 1);
  return whole +
         (steps * static_cast<double>(time_ns - time.begin_ns) / static_cast<double>(time.duration_ns()));
}

}  // namespace

StepStrip::StepStrip(Session& session, QWidget* parent) : StepChart(session, true, parent) {
  setAccessibleName(QStringLiteral("Steps"));
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
  connect(&session, &Session::visible_range_changed, this, qOverload<>(&QWidget::update));
  connect(&session, &Session::diagnosis_changed, this, qOverload<>(&QWidget::update));
  view_changed();
}

QSize StepStrip::sizeHint() const { return {800, (2 * text_height()) + 102}; }
QSize StepStrip::minimumSizeHint() const { return {320, (2 * text_height()) + 86}; }

StepStrip::Curve& StepStrip::curve(StringId name) {
  const auto [found, is_new] = curves_.try_emplace(name);
  if (is_new) {
    found->second.name = name == kLoss ? QStringLiteral("loss") : display_text(process_->catalog.text(name));
    found->second.colour = curves_.size() - 1;
    found->second.shown = curves_.size() <= kCurvesShownAtFirst;
  }
  return found->second;
}

void StepStrip::view_changed() {
  auto process = session().process();
  if (process == process_) return;
  if (!process || !process_ || process->stream != process_->stream) curves_.clear();
  process_ = std::move(process);
  if (!process_) {
    durations_ = {};
    return;
  }
  const History& history = process_->history;
  durations_.update(history.steps, step_duration_point, bucket_durations);
  curve(kLoss);
  for (const auto& [name, values] : history.logged) curve(name);
  for (const CompactedSteps& bucket : history.steps.compacted()) {
    for (const LoggedDigest& logged : bucket.digest->logged) curve(logged.name);
  }
  for (auto& [name, each] : curves_) {
    const auto read_bucket = [curve_name = name](const CompactedSteps& bucket) {
      const ValueDigest* values = digest_of_curve(bucket, curve_name);
      return values != nullptr ? Extent::of_digest(*values) : Extent();
    };
    if (name == kLoss) {
      each.series.update(history.steps, loss_point, read_bucket);
      continue;
    }
    const auto log = history.logged.find(name);
    each.series.update(log != history.logged.end() ? log->second : AppendLog<LoggedValue>(), logged_point);
    each.series.update_compacted(history.steps, read_bucket);
  }
}

QString StepStrip::legend_value(StringId name) const {
  const History& history = process_->history;
  const auto step = session().selection().step;
  if (const CompactedSteps* bucket = step ? history.steps.bucket_of(*step) : nullptr) {
    const ValueDigest* values = digest_of_curve(*bucket, name);
    if (values != nullptr && !values->empty()) return digest_label(*values, *step, value_label);
  }
  const auto value = name == kLoss ? loss_at(history, step) : logged_at(history, name, step);
  return value ? value_label(*value) : QStringLiteral("–");
}

std::vector<StringId> StepStrip::curve_names() const {
  std::vector<StringId> names;
  for (const auto& [name, each] : curves_) {
    if (each.series.extent(0, axis().step_count()) != Extent{}) names.push_back(name);
  }
  return names;
}

Extent StepStrip::scale_of(const Curve& curve) const {
  const StepBuckets buckets = axis().buckets();
  return curve.series.extent(buckets.first_step, buckets.end_step());
}

QRect StepStrip::curve_area() const {
  QRect area = plot_area();
  const bool any =
      std::ranges::any_of(curve_names(), [this](StringId name) { return curves_.at(name).shown; });
  area.setHeight(any ? area.height() * 42 / 100 : 0);
  return area;
}

QRect StepStrip::bar_area() const {
  return plot_area().adjusted(0, curve_area().height() + 3, 0, -kDetailMarksPx);
}

Legend StepStrip::bar_legend() const {
  std::vector<LegendEntry> entries;
  entries.reserve(kPhaseCount);
  for (const Phase phase : kPhases) entries.push_back({phase_name(phase), theme().phase(phase)});
  entries.push_back({QStringLiteral("other"), theme().other_phase});
  const Extent all = durations_.extent(0, axis().step_count());
  if (all.has(SeriesMarks::kDetailed))
    entries.push_back({QStringLiteral("detailed"), theme().muted_text, Swatch::Underline});
  if (all.has(SeriesMarks::kSkipped)) entries.push_back({QStringLiteral("skipped"), theme().warning});
  if (all.has(SeriesMarks::kNonFinite)) entries.push_back({QStringLiteral("NaN/Inf"), theme().non_finite});
  return {std::move(entries), legend_area().adjusted(legend_area().width() / 4, 0, 0, 0), Qt::AlignRight};
}

Legend StepStrip::curve_legend() const {
  std::vector<LegendEntry> entries;
  int shown = 0;
  for (const StringId name : curve_names()) {
    const Curve& each = curves_.at(name);
    QString value = legend_value(name);
    const Extent scale = scale_of(each);
    if (each.shown && ++shown > kMarginScales && scale.minimum < scale.maximum) {
      value += QStringLiteral(" (%1)").arg(range_label(scale));
    }
    entries.push_back({each.name, theme().series(each.colour), Swatch::Line, value, each.shown});
  }
  QRect area = legend_area();
  area.setRight(bar_legend().bounds().left() - 16);
  return {std::move(entries), area};
}

std::vector<FindingPin> StepStrip::finding_pins() const {
  if (!process_ || !session().diagnosis()) return {};
  return place_finding_pins(*session().diagnosis(), process_->stream, axis(), plot_area());
}

std::optional<Extent> StepStrip::durations_at(QPoint position) const {
  const QRect plot = plot_area();
  if (position.y() < plot.top() || position.x() < plot.left() || position.x() > plot.right())
    return std::nullopt;
  const StepBuckets buckets = axis().buckets();
  const auto bucket = axis().bucket_at(buckets, position.x() + 0.5);
  if (!bucket) return std::nullopt;
  // A bar a pixel wide is too small to aim at.
  const std::int64_t reach = buckets.width > 1 ? 1 : 0;
  return durations_.extent(buckets.begin_of(*bucket - reach), buckets.begin_of(*bucket + 1 + reach));
}

// Among compacted steps there is no zooming in on the tip of a curve, so pointing at it must do.
std::optional<std::int64_t> StepStrip::peak_at(QPoint position) const {
  constexpr double kReachPx = 3;
  if (process_->history.steps.compacted().empty() || !curve_area().contains(position)) return std::nullopt;
  const auto step_at = [&](double x) { return static_cast<std::int64_t>(axis().position_at(x)); };
  std::optional<std::int64_t> peak;
  double highest_share = 0.5;
  for (const auto& [name, each] : curves_) {
    const Extent here =
        each.series.extent(step_at(position.x() - kReachPx), step_at(position.x() + kReachPx) + 1);
    if (!each.shown || !here.has_value()) continue;
    const Extent scale = scale_of(each);
    const double share = (here.maximum - here.minimum) / (scale.maximum - scale.minimum);
    if (!(share > highest_share)) continue;
    highest_share = share;
    peak = here.maximum_step;
  }
  return peak;
}

QString StepStrip::step_hover_text(const Extent& durations, std::int64_t step) const {
  TooltipTable table = step_tooltip(process_->history, step);
  for (const auto& [name, each] : curves_) {
    if (name == kLoss || !each.shown) continue;
    const Extent logged = each.series.extent(step, step + 1);
    table.row(each.name,
              logged.has(SeriesMarks::kNonFinite) ? QStringLiteral("NaN or Inf") : range_label(logged));
  }
  if (axis().buckets().width > 1 && step == telling_step(durations)) {
    table.row(QStringLiteral("of the steps here"), durations.has(SeriesMarks::kNonFinite)
                                                       ? QStringLiteral("the first with NaN or Inf")
                                                       : QStringLiteral("the slowest"));
  }
  return table.html();
}

QString StepStrip::hover(std::optional<QPoint> position) {
  const auto durations = position ? durations_at(*position) : std::nullopt;
  hovered_step_ =
      durations ? std::optional(peak_at(*position).value_or(telling_step(*durations))) : std::nullopt;
  update();
  const auto entry = position ? curve_legend().entry_at(*position) : std::nullopt;
  const auto pin = position ? pin_at(finding_pins(), *position) : std::nullopt;
  setCursor(entry || pin ? Qt::PointingHandCursor : Qt::ArrowCursor);
  if (pin) return pin->tooltip();
  if (durations) return step_hover_text(*durations, *hovered_step_);
  if (!entry) return {};
  const Curve& each = curves_.at(curve_names()[*entry]);
  return TooltipTable(each.name)
      .row(QStringLiteral("in view"), range_label(scale_of(each)))
      .row(QStringLiteral("click"), each.shown ? QStringLiteral("to hide") : QStringLiteral("to show"))
      .html();
}

void StepStrip::click(QPoint position) {
  const Legend legend = curve_legend();
  if (const auto pin = pin_at(finding_pins(), position)) {
    go_to_finding(session(), *pin->findings.front());
  } else if (const auto entry = legend.entry_at(position)) {
    toggle(curve_names()[*entry]);
  } else if (legend.overflow_area().contains(position)) {
    offer_all_curves(position);
  } else if (const auto durations = durations_at(position)) {
    choose_step(peak_at(position).value_or(telling_step(*durations)));
  }
}

void StepStrip::toggle(StringId name) {
  if (const auto found = curves_.find(name); found != curves_.end())
    found->second.shown = !found->second.shown;
  update();
}

void StepStrip::offer_all_curves(QPoint position) {
  auto* menu = new QMenu(this);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  for (const StringId name : curve_names()) {
    const Curve& each = curves_.at(name);
    const QString label =
        fontMetrics().elidedText(each.name, Qt::ElideMiddle, 400).replace(u'&', QStringLiteral("&&"));
    QAction* action = menu->addAction(label + u'\t' + legend_value(name));
    action->setCheckable(true);
    action->setChecked(each.shown);
    connect(action, &QAction::triggered, this, [this, name] { toggle(name); });
  }
  menu->popup(mapToGlobal(position));
}

void StepStrip::paint_visible_range(QPainter& painter) const {
  const auto& range = session().visible_range();
  if (!range) return;
  const QRectF plot = plot_area();
  const double left = axis().x_of(position_of(process_->history, range->begin_ns));
  const double right = axis().x_of(position_of(process_->history, range->end_ns));
  const double width = std::max(5.0, right - left);
  const QRectF area = QRectF((left + right - width) / 2, plot.top(), width, plot.height()) & plot;
  if (area.isEmpty()) return;
  painter.fillRect(area, with_alpha(theme().selection, 0.13F));
  painter.fillRect(QRectF(area.left(), area.top() - 2, area.width(), 2), theme().selection);
}

void StepStrip::paint_curves(QPainter& painter) const {
  const QRectF area = QRectF(curve_area()).adjusted(0, 4, 0, -3);
  const StepBuckets buckets = axis().buckets();
  int shown = 0;
  for (const StringId name : curve_names()) {
    const Curve& each = curves_.at(name);
    if (!each.shown) continue;
    const Extent scale = scale_of(each);
    const QColor colour = theme().series(each.colour);
    const auto y_of = [&](double value) {
      // Halved, since the difference of two finite values may overflow.
      const double range = (scale.maximum / 2) - (scale.minimum / 2);
      return area.bottom() -
             ((range > 0 ? ((value / 2) - (scale.minimum / 2)) / range : 0.5) * area.height());
    };
    if (++shown <= kMarginScales && scale.has_value()) {
      const Qt::Edge side = shown == 1 ? Qt::LeftEdge : Qt::RightEdge;
      paint_scale_label(painter, side, y_of(scale.maximum), value_label(scale.maximum), colour);
      if (scale.minimum < scale.maximum) {
        paint_scale_label(painter, side, y_of(scale.minimum) - 3, value_label(scale.minimum), colour);
      }
    }
    const std::vector<Extent> extents = each.series.reduce(buckets);
    painter.setClipRect(plot_area());
    paint_series_line(painter, axis(), buckets, extents, y_of, {colour});
    for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
      if (!extents[bucket].has(SeriesMarks::kNonFinite)) continue;
      painter.fillRect(QRectF(axis().centre_of(buckets, bucket) - 1.5, plot_area().top(), 3, 4),
                       theme().non_finite);
    }
    painter.setClipping(false);
  }
}

void StepStrip::paint_empty(QPainter& painter) const {
  if (process_ && process_->info.trace) {
    paint_empty_message(painter, rect(), QStringLiteral("No finished steps"),
                        display_text(why_trace_lacks(process_->info, TracePart::Steps)));
    return;
  }
  const bool more_to_come = session().live() || !process_;
  paint_empty_message(
      painter, rect(),
      more_to_come ? QStringLiteral("No finished steps yet") : QStringLiteral("No finished steps"),
      QStringLiteral("A step ends when the optimizer steps, or where the script calls stepscope.step()."));
}

void StepStrip::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  if (axis().step_count() == 0) {
    paint_empty(painter);
    return;
  }
  painter.setFont(chart_font());
  const StepBuckets buckets = axis().buckets();
  const std::vector<Extent> durations = durations_.reduce(buckets);
  const StepBars bars{process_->history, axis(), buckets, durations};
  const std::int64_t scale_ns = bar_scale_ns(durations);
  const QRect plot = plot_area();
  const QRect area = bar_area();

  painter.fillRect(area.left(), area.top(), area.width(), 1, theme().grid);
  paint_scale_label(painter, Qt::LeftEdge, area.top() + 5, duration_label(scale_ns), theme().muted_text);
  paint_scale_label(painter, Qt::LeftEdge, area.bottom() - 3, QStringLiteral("0"), theme().muted_text);
  paint_visible_range(painter);
  painter.setClipRect(plot);
  bars.paint_alarms(painter, plot, std::max(plot.top() + 5, area.top() - 5));
  bars.paint_bars(painter, area, scale_ns);
  bars.paint_detail_marks(painter, QRect(plot.left(), area.bottom() + 2, plot.width(), kDetailMarksPx - 2));
  if (hovered_step_) {
    const double width = std::max(1.0, axis().step_width_px());
    painter.fillRect(QRectF(axis().centre_of(*hovered_step_) - (width / 2), plot.top(), width, plot.height()),
                     with_alpha(theme().text, width > 3 ? 0.08F : 0.4F));
  }
  painter.setClipping(false);
  paint_selected_step(painter);
  paint_curves(painter);
  for (const FindingPin& pin : finding_pins())
    paint_finding_mark(painter, pin.area, pin.findings.front()->severity);
  paint_step_axis(painter);
  bar_legend().paint(painter);
  curve_legend().paint(painter);
}

}  // namespace stepscope
