#include "widgets/gradients/gradient_text.h"

#include <QStringList>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "model/analysis/units.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/step_text.h"

namespace stepscope {
namespace {

QString read_point_label(ReadPoint point) {
  switch (point) {
    case ReadPoint::OptimizerEntry:
      return QStringLiteral("at the optimizer's step, after any clipping");
    case ReadPoint::BackwardEnd:
      return QStringLiteral("at the end of backward, before any clipping");
    case ReadPoint::SkippedStep:
      return QStringLiteral("at the overflow that made the scaler skip the step");
    case ReadPoint::BeforeClipping:
      break;
  }
  return QStringLiteral("as clipping began");
}

QString state_label(GradientState state, bool unused) {
  if (state == GradientState::Unreadable)
    return QStringLiteral(
        "unreadable: a subclass, not a real float, or no answer from its device or another rank");
  if (state == GradientState::Frozen) return QStringLiteral("None: the parameter is frozen");
  return unused ? QStringLiteral("None in every step: the parameter is unused") : QStringLiteral("None");
}

QString scale_label(double scale) {
  const bool is_whole = scale >= 1 && scale < 1e15 && scale == std::floor(scale);
  return is_whole ? count_label(static_cast<std::uint64_t>(scale)) : value_label(scale);
}

QString part_label(std::uint64_t part, std::uint64_t whole) {
  return QStringLiteral("%1 of %2 (%3)")
      .arg(count_label(part), count_label(whole),
           share_label(static_cast<double>(part) / static_cast<double>(whole)));
}

double rms_of(const Statistics& statistics) {
  return statistics.norm() / std::sqrt(static_cast<double>(statistics.count));
}

void add_non_finite(TooltipTable& table, const QString& prefix, const Statistics& statistics) {
  // A light reading on a device knows only that the norm is not finite.
  if (std::isnan(statistics.sum_squares) || statistics.finite_count() == statistics.count) {
    const bool finite = statistics.finite_count() == statistics.count;
    table.row(prefix + "NaN or Inf", finite ? QStringLiteral("none") : QStringLiteral("some; not counted"));
    return;
  }
  if (statistics.nans > 0) table.row(prefix + "NaN", part_label(statistics.nans, statistics.count));
  if (statistics.infinities > 0)
    table.row(prefix + "Inf", part_label(statistics.infinities, statistics.count));
}

void add_gradient(TooltipTable& table, const GradientSample& sample, const GradientSample* before_clipping) {
  const Statistics& statistics = sample.statistics;
  if (statistics.count == 0) {
    table.row(QStringLiteral("gradient"), QStringLiteral("has no elements"));
    return;
  }
  table.row(QStringLiteral("L2 norm"), value_label(statistics.norm()));
  if (before_clipping && before_clipping->state == GradientState::Measured)
    table.row(QStringLiteral("before clipping"), value_label(before_clipping->statistics.norm()));
  table.row(QStringLiteral("RMS"), value_label(rms_of(statistics)));
  if (statistics.full && statistics.finite_count() > 0) {
    const QString scope =
        statistics.finite_count() < statistics.count ? QStringLiteral(" of finite") : QString();
    table
        .row("mean, deviation" + scope,
             value_label(statistics.mean()) + ", " + value_label(statistics.deviation()))
        .row("minimum, maximum" + scope,
             value_label(statistics.minimum) + ", " + value_label(statistics.maximum));
  }
  if (statistics.full) table.row(QStringLiteral("zeros"), part_label(statistics.zeros, statistics.count));
  add_non_finite(table, {}, statistics);
  table.row(QStringLiteral("read"), read_point_label(sample.point));
  if (sample.loss_scale != 1)
    table.row(QStringLiteral("divided by loss scale"), scale_label(sample.loss_scale));
  if (sample.carried_over)
    table.row(QStringLiteral("includes"), QStringLiteral("an earlier gradient that was not cleared"));
  if (!statistics.full)
    table.row(QStringLiteral("other statistics"), QStringLiteral("not measured in this step"));
}

bool is_sampled(const WeightSample& weight) {
  return weight.update && weight.update->elements < weight.statistics.count;
}

void add_weight(TooltipTable& table, const WeightSample& weight) {
  const Statistics& statistics = weight.statistics;
  if (statistics.count == 0) return;
  table.row(QStringLiteral("weight's RMS"), value_label(rms_of(statistics)));
  if (statistics.full && statistics.zeros > 0)
    table.row(QStringLiteral("weight's zeros"), part_label(statistics.zeros, statistics.count));
  if (statistics.finite_count() < statistics.count) add_non_finite(table, "weight's ", statistics);
  if (!weight.update) return;
  QString ratio = value_label(weight.update->ratio());
  if (weight.update->change_sum_squares == 0) {
    ratio = QStringLiteral("0: no change");
  } else if (weight.update->before_sum_squares == 0) {
    ratio = QStringLiteral("undefined: the weight was zero");
  }
  if (is_sampled(weight))
    ratio += QStringLiteral(", in a sample of %1 elements").arg(count_label(weight.update->elements));
  table.row(QStringLiteral("update ÷ weight"), ratio);
}

void add_identity(TooltipTable& table, const Process& process, const ReadingPlace& place) {
  const Catalog& catalog = process.catalog;
  const ParameterDefinition* parameter = catalog.parameter(place.parameter);
  if (!parameter) return;
  QString type = display_text(catalog.spec_text(parameter->spec));
  const auto& steps = process.history.steps;
  const Binding* gradient = process.history.binding_at(
      {place.parameter, BindingRole::Gradient},
      place.step < std::ssize(steps) ? steps[place.step].time.end_ns : kAllTime.end_ns);
  const TensorSpec* spec = gradient ? catalog.spec(gradient->spec) : nullptr;
  if (spec && spec->layout == "sparse")
    type += QStringLiteral(", sparse gradient: absent elements count as zeros");
  table.row(QStringLiteral("tensor"), type);
  QStringList aliases;
  for (std::size_t index = 1; index < parameter->attributes.size(); ++index)
    aliases << display_text(catalog.attribute_path(parameter->attributes[index]));
  if (!aliases.isEmpty())
    table.row(QStringLiteral("tied with"), aliases.join(", ") + "; one gradient for all");
}

QStringList gradient_clauses(const History& history, std::int64_t step, bool before_clipping) {
  std::set<ReadPoint> points;
  std::set<double> scales;
  for (const auto& [parameter, samples] : history.gradients) {
    const GradientSample* sample = before_clipping ? history.gradient_before_clipping_at(parameter, step)
                                                   : history.gradient_at(parameter, step);
    if (!sample || sample->state != GradientState::Measured) continue;
    points.insert(sample->point);
    if (std::isfinite(sample->loss_scale)) scales.insert(sample->loss_scale);
  }
  QStringList clauses;
  if (scales.size() > 1) clauses << QStringLiteral("divided by each one's loss scale");
  if (scales.size() == 1 && *scales.begin() != 1)
    clauses << "divided by loss scale " + scale_label(*scales.begin());
  QStringList places;
  for (const ReadPoint point : points) places << read_point_label(point);
  if (!places.isEmpty()) clauses << "read " + places.join(", or ");
  return clauses;
}

// Only detailed steps tell which parameters are clipped, so the whole run speaks for the others.
bool is_clipped_in_part(const History& history, std::int64_t step) {
  const auto is_left_out = [&](ParameterId parameter) {
    const GradientSample* sample = history.gradient_at(parameter, step);
    return sample && sample->state == GradientState::Measured &&
           !history.gradients_before_clipping.contains(parameter);
  };
  return !history.gradients_before_clipping.empty() &&
         std::ranges::any_of(history.gradients | std::views::keys, is_left_out);
}

QStringList weight_clauses(const History& history, std::int64_t step, Metric metric) {
  if (metric != Metric::UpdateRatio) return {QStringLiteral("weights are read before the step's update")};
  std::uint64_t sampled = 0;
  for (const auto& [parameter, samples] : history.weights) {
    const WeightSample* weight = history.weight_at(parameter, step);
    if (!samples.empty() && is_sampled(weight ? *weight : samples.back())) ++sampled;
  }
  QStringList clauses{QStringLiteral("L2 norm of the update ÷ that of the weight")};
  if (sampled > 0)
    clauses << QStringLiteral("sampled elements for %1 of the tensors").arg(count_label(sampled));
  return clauses;
}

}  // namespace

QString count_label(std::uint64_t count) { return QString::fromStdString(count_text(count)); }

QString share_label(double share) {
  if (share < 1 && share > 0.999) return QStringLiteral("over 99.9%");
  return QString::number(100 * share, 'g', 3) + u'%';
}

QString unit_label(Metric metric) {
  if (counts_zeros(metric)) return QStringLiteral("zeros");
  if (counts_non_finite(metric)) return {};
  if (metric == Metric::UpdateRatio) return QStringLiteral("ratio");
  return metric == Metric::Rms || metric == Metric::WeightRms ? QStringLiteral("RMS")
                                                              : QStringLiteral("L2 norm");
}

// The two norms are summed in different precisions, so they differ a little where nothing was clipped.
bool was_clipped(const Step& step) {
  constexpr double kTolerance = 1.01;
  return step.norm_before_clipping && step.gradient_norm &&
         *step.norm_before_clipping > kTolerance * *step.gradient_norm;
}

TooltipTable reading_tooltip(const Process& process, const ReadingPlace& place, bool unused) {
  const History& history = process.history;
  const auto [parameter, step] = place;
  TooltipTable table(display_text(process.catalog.parameter_path(parameter)));
  add_identity(table, process, place);
  const bool skipped = step < std::ssize(history.steps) && history.steps[step].skipped;
  table.row(QStringLiteral("step"), QString::number(step) + (skipped ? ", skipped by GradScaler" : ""));
  const GradientSample* sample = history.gradient_at(parameter, step);
  if (const CompactedSteps* bucket = history.steps.bucket_of(step)) {
    if (const GradientDigest* gradient = bucket->digest->gradient_of(parameter))
      table.row(QStringLiteral("L2 norm"), digest_label(gradient->norm, step, value_label));
    table.row(QStringLiteral("compacted"), why_compacted(*bucket));
  } else if (!sample) {
    table.row(QStringLiteral("gradient"), QStringLiteral("not measured in this step"));
  } else if (sample->state == GradientState::Measured) {
    add_gradient(table, *sample, history.gradient_before_clipping_at(parameter, step));
  } else {
    table.row(QStringLiteral("gradient"), state_label(sample->state, unused));
  }
  if (const WeightSample* weight = history.weight_at(parameter, step)) add_weight(table, *weight);
  return table;
}

QString step_caption(const Process& process, std::int64_t step, Metric metric) {
  const History& history = process.history;
  const Step& facts = history.steps[step];
  QStringList clauses{QStringLiteral("Step %1").arg(step) + (facts.skipped ? ", skipped by GradScaler" : "")};
  if (const CompactedSteps* bucket = history.steps.bucket_of(step)) {
    const QString norm = digest_label(bucket->digest->gradient_norm, step, value_label);
    if (!norm.isEmpty()) clauses << "total norm " + norm;
    return (clauses << "compacted: " + why_compacted(*bucket)).join(" · ");
  }
  if (is_of_weights(metric)) return (clauses + weight_clauses(history, step, metric)).join(" · ");
  if (facts.gradient_norm) {
    clauses << "total norm " + value_label(*facts.gradient_norm);
    if (facts.norm_before_clipping) {
      clauses.back() += is_clipped_in_part(history, step) ? "; of the clipped part, " : ", ";
      clauses.back() += value_label(*facts.norm_before_clipping) + " before clipping";
    }
  }
  return (clauses + gradient_clauses(history, step, metric == Metric::NormBeforeClipping)).join(" · ");
}

QString unmeasured_hint(Metric metric) {
  if (metric == Metric::NormBeforeClipping)
    return QStringLiteral(
        "It is measured when the script clips with torch.nn.utils. Norm shows the gradients as they were "
        "read.");
  return QStringLiteral(
      "Only detailed steps have it, and not in captures from before Stepscope measured it. "
      "stepscope run --detail all details every step.");
}

}  // namespace stepscope
