// A gradient norm that grows by orders of magnitude while the loss gets no better, or is huge from the start.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <set>

#include "model/analysis/findings/rate_jumps.h"
#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"
#include "model/store/norm_rises.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "exploding";

constexpr double kLeastGrowth =
    30;  // With a loss that grows kTenfold. After a jump of the rate, kTenfold will do.
constexpr double kTellingGrowth = 100;  // With a loss that doubles, or that the gradient dwarfs.
constexpr double kViolentGrowth = 1e4;  // Tells even if it is over within a few steps.
constexpr double kTenfold = 10;
// ResNet-50 and ShuffleNet, on batches of four, start at up to 8,000 times their loss.
constexpr double kHugeBesideLoss = 3e4;
constexpr double kHuge = 1e7;  // Summed and scaled losses bring norms of about 1e5.
constexpr std::int64_t kLongEpisodeSteps = 10;

struct Explosion {
  std::int64_t onset = 0;
  std::optional<NormPoint> foot;  // None if it is there from the start.
  NormPoint peak;
  std::optional<std::int64_t> recovery_step;
  Severity severity = Severity::Warning;
  std::optional<RateJump> jump;
};

// The highest that the norm and the loss have been for several steps running.
struct Highs {
  double norm = 0;
  double loss = 0;
  std::size_t next = 0;

  void extend_to(const std::vector<NormPoint>& series, std::size_t last) {
    for (; next <= last; ++next) {
      norm = std::max(norm, median_until(series, next, &NormPoint::norm));
      loss = std::fmax(loss, median_until(series, next, &NormPoint::loss));
    }
  }
};

// A norm also rises steeply when a model leaves a plateau or meets a new task, but then either the loss falls
// or both only return to where they have been.
bool is_explosion(const std::vector<NormPoint>& series, NormRise rise, const Highs& highs, bool rate_jumped) {
  const NormPoint& peak = series[rise.peak];
  const double growth = peak.level / median_until(series, rise.foot, &NormPoint::norm);
  const double loss_before = median_until(series, rise.foot, &NormPoint::loss);
  const double loss_growth = peak.loss / loss_before;
  if (growth < (rate_jumped && loss_growth >= kTenfold ? kTenfold : kLeastGrowth)) return false;
  if (peak.level < kTenfold * highs.norm && !(peak.loss >= kTenfold * highs.loss)) return false;
  if (std::isnan(loss_growth)) return growth >= kViolentGrowth;
  // Near a pole, such as log's at zero, the NaN is the fault and the large gradient only its herald.
  if (peak.precedes_overflow)
    return loss_growth >= kTenfold && (rise.peak > rise.foot + 1 || growth >= kViolentGrowth);
  if (loss_growth >= kTenfold) return true;
  const bool dwarfs_loss = loss_growth > 0.5 && peak.level >= kTellingGrowth * loss_before;
  return growth >= kTellingGrowth && (loss_growth >= 2 || dwarfs_loss);
}

Explosion measure(const std::vector<NormPoint>& series, NormRise rise, std::optional<RateJump> jump) {
  const double usual_norm = median_until(series, rise.foot, &NormPoint::norm);
  const double usual_loss = median_until(series, rise.foot, &NormPoint::loss);
  // The first gradient to feel a new rate is that of the next step.
  Explosion explosion{.onset = jump ? jump->step + 1 : series[rise.foot + 1].step,
                      .foot = series[rise.foot],
                      .peak = series[rise.peak],
                      .jump = jump};
  for (std::size_t at = rise.foot + 1; at < series.size(); ++at) {
    const NormPoint& point = series[at];
    if (point.norm > explosion.peak.norm) explosion.peak = point;
    if (at > rise.peak && std::max(point.level, point.norm) < kTenfold * usual_norm &&
        !(point.loss > 2 * usual_loss)) {
      explosion.recovery_step = point.step;
      break;
    }
  }
  const bool fed_itself =
      explosion.peak.step > explosion.onset && series[rise.peak].level >= kViolentGrowth * usual_norm;
  if (explosion.recovery_step && *explosion.recovery_step - explosion.onset < kLongEpisodeSteps &&
      !fed_itself && !jump)
    explosion.severity = Severity::Info;
  return explosion;
}

std::optional<Explosion> huge_from_the_start(const std::vector<NormPoint>& series) {
  const auto is_huge = [](const NormPoint& point) {
    return point.norm >= kHugeBesideLoss * std::fmax(point.loss, 1) ||
           (point.norm >= kHuge && point.norm >= point.loss / kTenfold);
  };
  const auto count = static_cast<std::size_t>(std::ranges::count_if(series, is_huge));
  const auto start = std::span(series).first(std::min(series.size(), kFewestSteps));
  const bool stays =
      count >= kFewestSteps && 2 * count >= series.size() && std::ranges::count_if(start, is_huge) >= 2;
  const bool overflows = count == series.size() && count > 0 && series.back().precedes_overflow;
  if ((!stays && !overflows) || !is_huge(series.front()) || std::isnan(series.front().loss))
    return std::nullopt;
  return Explosion{series.front().step, std::nullopt, series.front()};
}

// Those that together make up most of the step's norm, largest first.
std::vector<ParameterId> largest_gradients(const History& history, std::int64_t step) {
  constexpr double kMost = 0.9;
  std::vector<std::pair<double, ParameterId>> squares;
  double total = 0;
  for (const auto& [id, log] : history.gradients) {
    const GradientSample* sample = history.gradient_before_clipping_at(id, step);
    if (sample == nullptr) sample = history.gradient_at(id, step);
    if (sample == nullptr || !(sample->statistics.sum_squares > 0)) continue;
    total += squares.emplace_back(sample->statistics.sum_squares, id).first;
  }
  std::ranges::sort(squares, std::greater());
  std::vector<ParameterId> largest;
  for (double sum = 0; largest.size() < squares.size() && sum <= kMost * total;) {
    sum += squares[largest.size()].first;
    largest.push_back(squares[largest.size()].second);
  }
  return largest;
}

// A script that goes on to another model or task may find the gradients far larger, though they never grew.
bool comes_with_a_new_optimizer(const History& history, const std::vector<NormPoint>& series, NormRise rise) {
  const NormPoint& first = series[rise.foot + 1];
  return series[rise.peak].level < kLeastGrowth * first.norm &&
         std::ranges::any_of(
             history.hyperparameters | std::views::values,
             [&](const auto& values) { return values.front().step == first.step; });
}

std::optional<Explosion> find_growth(const Process& process, const std::vector<NormPoint>& series,
                                     double factor, Highs highs) {
  constexpr std::int64_t kBlurSteps = 5;  // Noise blurs the foot by a few steps.
  std::optional<Explosion> passing;
  for (const NormRise rise : find_rises(series, factor)) {
    highs.extend_to(series, rise.foot);
    const std::int64_t foot_step = series[rise.foot].step;
    const std::int64_t peak_step = series[rise.peak].step;
    const auto jump =
        rate_jump_in(process, foot_step - kBlurSteps, std::min(foot_step + kBlurSteps, peak_step - 1));
    if (!is_explosion(series, rise, highs, jump.has_value()) ||
        comes_with_a_new_optimizer(process.history, series, rise)) {
      continue;
    }
    const Explosion explosion = measure(series, rise, jump);
    if (explosion.severity != Severity::Info) return explosion;
    if (!passing) passing = explosion;
  }
  return passing;
}

// Each stretch of exact steps is judged by itself, but for the highs that came before it.
std::optional<Explosion> find_explosion(const Process& process, const std::stop_token& stop) {
  std::optional<Explosion> passing;
  Highs highs;
  for (const StepLog::Stretch& steps : process.history.steps.stretches()) {
    const std::vector<NormPoint> series = norm_series(steps, stop);
    if (series.empty()) continue;
    if (auto huge = steps.front().number == 0 ? huge_from_the_start(series) : std::nullopt) return huge;
    // The smaller factor alone would cut a slow rise into pieces, each too small to tell.
    std::optional<Explosion> found = find_growth(process, series, kLeastGrowth, highs);
    if (!found) found = find_growth(process, series, kTenfold, highs);
    if (found && found->severity != Severity::Info) return found;
    if (!passing) passing = found;
    if (steps.back().number + 1 == std::ssize(process.history.steps)) break;
    highs.extend_to(series, series.size() - 1);
    highs.next = 0;
  }
  return passing;
}

void explain_growth(const Explosion& explosion, Finding& finding) {
  const NormPoint& foot = *explosion.foot;
  const NormPoint& peak = explosion.peak;
  finding.message = fmt::format("The gradient norm grows {}, from {} at step {} to {} at step {}.",
                                factor_text(peak.norm / foot.norm), value_text(foot.norm), foot.step,
                                value_text(peak.norm), peak.step);
  finding.advice = "Lower the learning rate or warm it up, and check the data at that step.";
  const std::optional<RateJump>& jump = explosion.jump;
  if (!jump) return;
  finding.message = fmt::format("The learning rate jumps from {:g} to {:g} at step {}. {}", jump->from,
                                jump->to, jump->step, finding.message);
  finding.evidence.push_back(factor_evidence("rise of the learning rate", jump->to / jump->from));
  finding.advice = fmt::format("Check the schedule at step {}, and keep the rate lower.", jump->step);
}

Finding describe(const Process& process, const Explosion& explosion) {
  const NormPoint& peak = explosion.peak;
  const Step& peak_step = process.history.steps[peak.step];
  const bool is_clipped = peak_step.gradient_norm && *peak_step.gradient_norm < peak.norm / 2;
  Finding finding{
      .kind = std::string(kKind),
      .severity = explosion.severity,
      .step = explosion.onset,
      .title = explosion.severity == Severity::Info ? "A burst of large gradients" : "Exploding gradients"};
  for (const std::optional<NormPoint>& point : {explosion.foot, std::optional(peak)}) {
    if (!point) continue;
    finding.evidence.push_back(number_evidence(
        fmt::format("gradient norm{} at step {}", is_clipped ? " before clipping" : "", point->step),
        point->norm));
    if (const auto loss = process.history.steps[point->step].loss)
      finding.evidence.push_back(number_evidence(fmt::format("loss at step {}", point->step), *loss));
  }
  if (explosion.foot) {
    explain_growth(explosion, finding);
  } else {
    finding.message = fmt::format("The gradient norm is {} from the first step.", value_text(peak.norm));
    finding.advice =
        "Initialise the weights at a smaller scale, normalise the inputs, or add normalisation layers.";
  }
  if (is_clipped) {
    finding.message +=
        fmt::format(" Clipping holds it at {}, which hides that.", value_text(*peak_step.gradient_norm));
  } else {
    finding.advice += " clip_grad_norm_() limits the damage.";
  }
  if (explosion.recovery_step)
    finding.message += fmt::format(" It has come down by step {}.", *explosion.recovery_step);

  finding.parameters = largest_gradients(process.history, peak.step);
  if (finding.parameters.empty()) return finding;
  std::set<std::string> listed;
  for (const ParameterId parameter : finding.parameters) {
    const std::string path = layer_path(process.catalog, parameter);
    if (listed.insert(path).second) finding.where.push_back(path);
  }
  const ParameterId largest = finding.parameters.front();
  finding.module = owner_of(process.catalog, largest);
  finding.source = forward_line(process, largest, *finding.step);
  if (const auto node = accumulation_of(process, largest, *finding.step)) finding.span = node->span.ref();
  return finding;
}

}  // namespace

void check_exploding(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  if (!can_judge_norms(process, kKind, diagnosis)) return;
  if (const auto explosion = find_explosion(process, stop))
    diagnosis.findings.push_back(describe(process, *explosion));
}

}  // namespace stepscope
