// Gradients that shrink on their way back through the layers, until the first layers get next to nothing.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "model/analysis/findings/layer_stacks.h"
#include "model/analysis/findings/rules.h"
#include "model/analysis/findings/training_facts.h"
#include "model/analysis/findings/wording.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::string_view kKind = "vanishing";

// In powers of ten. Healthy layers differ by up to 4, as attention's queries and values do at the start. One
// drop may be a small factor that is there on purpose, such as a layer scale of 1e-6, so it has to be larger.
constexpr double kGradualFall = 4.5;
constexpr double kSuddenFall = 7;
constexpr double kBelowTheLoss = 7;
constexpr double kHysteresis = 1;  // An episode takes in the steps that miss those marks by less than this.
constexpr double kListedFall = 6;

constexpr std::size_t kFewestLayers = 4;
constexpr std::int64_t kMostProbes = 64;
constexpr std::int64_t kLongEpisodeSteps = 10;

// How gradients stand in one step. Norms are by layer, and 0 where there is none.
struct Profile {
  std::int64_t step = 0;
  double excess = -std::numeric_limits<double>::infinity();  // Powers of ten beyond the mark.
  const LayerStack* stack = nullptr;
  std::size_t first = 0;  // These two are layers.
  std::size_t top = 0;
  std::pair<std::size_t, std::size_t> steepest;  // The gradient is lost between these layers.
  bool is_everywhere = false;
  std::vector<double> norms;

  bool is_near() const { return excess > -kHysteresis; }
};

// From the first of these layers that has a gradient, to the one with the largest.
struct Fall {
  std::size_t first = 0;
  std::size_t top = 0;
  std::size_t layers = 0;
  double widest_gap = 0;
  std::pair<std::size_t, std::size_t> gap;  // The layers on either side of that.
};

Fall fall_over(std::span<const std::size_t> layers, const std::vector<double>& norms) {
  Fall fall;
  std::size_t latest = 0;
  for (const std::size_t layer : layers) {
    if (norms[layer] == 0) continue;
    const std::size_t previous = std::exchange(latest, layer);
    if (fall.layers++ == 0) fall.first = fall.top = layer;
    if (norms[layer] <= norms[fall.top]) continue;
    if (const double gap = std::log10(norms[layer] / norms[fall.top]); gap > fall.widest_gap) {
      fall.widest_gap = gap;
      fall.gap = {previous, layer};
    }
    fall.top = layer;
  }
  return fall;
}

void judge_stack(const LayerStack& stack, Profile& profile) {
  const std::vector<double>& norms = profile.norms;
  // A shortcut or a tied weight can keep the first layers' gradients up. Behind them only a steady fall
  // counts.
  const auto lowest = std::ranges::min_element(stack, {}, [&](std::size_t layer) {
    return norms[layer] > 0 ? norms[layer] : std::numeric_limits<double>::infinity();
  });
  for (const auto begin : {stack.begin(), lowest}) {
    const bool is_whole = begin == stack.begin();
    const Fall fall = fall_over({begin, stack.end()}, norms);
    if (fall.layers == 0) return;
    const double powers = std::log10(norms[fall.top] / norms[fall.first]);
    const bool is_gradual = fall.layers >= kFewestLayers && fall.widest_gap <= powers / (is_whole ? 2 : 4);
    const double excess = powers - (is_gradual ? kGradualFall : kSuddenFall);
    // Of two stacks with the same first layer, the outer has the higher top.
    if ((!is_whole && !is_gradual) || excess <= profile.excess) continue;
    profile.excess = excess;
    profile.stack = &stack;
    profile.first = fall.first;
    profile.top = fall.top;
    profile.steepest = is_gradual ? std::pair(fall.first, fall.top) : fall.gap;
  }
}

class VanishingRule {
 public:
  explicit VanishingRule(const Process& process)
      : process_(process), history_(process.history), layers_(find_layers(process)) {}

  bool has_depth() const { return !layers_.stacks.empty(); }

  std::optional<Finding> find(const std::stop_token& stop) {
    const AppendLog<Step>& exact = history_.steps.exact();
    const std::int64_t count = std::ssize(exact);
    // An odd stride does not keep in time with what a script does every 2, 4 or 8 steps.
    const std::int64_t stride = (count / kMostProbes) | 1;
    std::vector<Profile> episode;
    std::optional<Finding> passed;
    std::int64_t sound_step = -1;
    for (std::int64_t at = 0; at < count && !stop.stop_requested();) {
      const std::int64_t step = exact[at].number;
      if (std::optional<Profile> profile = profile_at(step, sound_step < 0); profile && profile->is_near()) {
        episode.push_back(std::move(*profile));
      } else if (profile) {
        if (auto finding = judge(episode, sound_step, step)) passed = std::move(finding);
        episode.clear();
        sound_step = step;
      }
      const std::int64_t last_steps = count - static_cast<std::int64_t>(kFewestSteps);
      at = at >= last_steps ? at + 1 : std::min(at + stride, last_steps);
    }
    std::optional<Finding> lasting = judge(episode, sound_step, std::nullopt);
    return lasting ? lasting : passed;
  }

 private:
  // None for a step that says nothing. Gradients that are tiny everywhere count only from the start, since
  // later that is what convergence looks like.
  std::optional<Profile> profile_at(std::int64_t number, bool is_from_the_start) const {
    const Step& step = history_.steps[number];
    if (step.skipped || !std::isfinite(step.gradient_norm.value_or(0))) return std::nullopt;
    Profile profile{.step = number, .norms = layer_norms(history_, layers_, number)};
    const auto has_norm = [](double norm) { return norm > 0; };
    if (std::ranges::count_if(profile.norms, has_norm) < 2) return std::nullopt;
    for (const LayerStack& stack : layers_.stacks) judge_stack(stack, profile);
    if (profile.is_near() || !is_from_the_start || !step.loss || profile.stack == nullptr) return profile;

    const auto top = std::ranges::max_element(profile.norms);
    // Clipping may have scaled them all down.
    const double largest = std::max(*top, step.norm_before_clipping.value_or(0));
    const double excess = std::log10(std::min(std::abs(*step.loss), 1.0) / largest) - kBelowTheLoss;
    if (profile.norms.size() >= kFewestLayers && excess > profile.excess) {
      profile.excess = excess;
      profile.is_everywhere = true;
      profile.stack = &layers_.stacks.front();
      profile.first = std::ranges::find_if(profile.norms, has_norm) - profile.norms.begin();
      profile.top = top - profile.norms.begin();
      profile.steepest = {profile.first, profile.top};
    }
    return profile;
  }

  std::int64_t onset_between(std::int64_t sound_step, std::int64_t vanished_step) const {
    const StepLog::Stretch between = history_.steps.exact_in(sound_step + 1, vanished_step);
    std::int64_t sound = -1;
    std::int64_t vanished = std::ssize(between);
    while (sound + 1 < vanished) {
      const std::int64_t middle = std::midpoint(sound, vanished);
      const std::optional<Profile> profile = profile_at(between[middle].number, sound_step < 0 && sound < 0);
      (profile && profile->is_near() ? vanished : sound) = middle;
    }
    return vanished < std::ssize(between) ? between[vanished].number : vanished_step;
  }

  std::optional<Finding> judge(std::vector<Profile>& episode, std::int64_t sound_step,
                               std::optional<std::int64_t> recovery_step) const {
    if (episode.size() < kFewestSteps) return std::nullopt;
    const std::int64_t first_step = episode.front().step;
    const std::int64_t last_step = episode.back().step;
    const auto middle = episode.begin() + (std::ssize(episode) / 2);
    std::ranges::nth_element(episode, middle, {}, &Profile::excess);
    if (middle->excess < 0) return std::nullopt;
    const std::int64_t onset = onset_between(sound_step, first_step);
    const std::int64_t steps = last_step - onset + 1;
    if (recovery_step && steps < kLongEpisodeSteps) return std::nullopt;

    Finding finding = describe(*middle);
    finding.step = onset;
    finding.evidence.push_back(count_evidence("steps that it lasted", steps));
    if (recovery_step) {
      finding.message += fmt::format(" By step {} they had recovered.", *recovery_step);
      if (2 * steps < std::ssize(history_.steps)) finding.severity = Severity::Info;
    }
    name_operator(*middle, finding);
    return finding;
  }

  // Those that vanished, from the input on. One whose gradient has underflowed to zero is among them.
  std::vector<std::size_t> vanished_layers(const Profile& profile) const {
    std::vector<std::size_t> vanished;
    const double limit = profile.norms[profile.top] * std::pow(10, -kListedFall);
    for (const std::size_t layer : *profile.stack) {
      const GradientSample* sample = history_.gradient_at(layers_.layers[layer].front(), profile.step);
      if (sample == nullptr || sample->state != GradientState::Measured) continue;
      const bool is_sound = !profile.is_everywhere && layer != profile.first && profile.norms[layer] > limit;
      if (is_sound && layer > profile.first) break;
      if (is_sound) continue;
      vanished.push_back(layer);
    }
    return vanished;
  }

  std::string name_of(std::size_t layer) const {
    return layer_text(process_.catalog, layers_.layers[layer].front());
  }

  Finding describe(const Profile& profile) const {
    Finding finding{.kind = std::string(kKind), .title = "Vanishing gradients"};
    for (const std::size_t layer : vanished_layers(profile)) {
      std::ranges::copy(layers_.layers[layer], std::back_inserter(finding.parameters));
      std::string path = layer_path(process_.catalog, layers_.layers[layer].front());
      if (finding.where.empty() || finding.where.back() != path) finding.where.push_back(std::move(path));
    }
    const auto norm_evidence = [&](std::size_t layer) {
      return number_evidence(fmt::format("gradient norm of {} at step {}", name_of(layer), profile.step),
                             profile.norms[layer]);
    };
    finding.evidence = {norm_evidence(profile.first), norm_evidence(profile.top)};
    if (profile.is_everywhere) {
      const double loss = *history_.steps[profile.step].loss;
      finding.message = fmt::format(
          "No layer has a gradient norm above {} while the loss is {}, so the model "
          "barely learns.",
          value_text(profile.norms[profile.top]), value_text(loss));
      finding.evidence.push_back(number_evidence("loss", loss));
      finding.advice =
          "Initialise the weights at a scale that keeps the signal's size (Kaiming or Xavier), and "
          "check the scale of the inputs.";
      return finding;
    }
    const double fall = profile.norms[profile.top] / profile.norms[profile.first];
    const auto place = [&](std::size_t layer) { return std::ranges::lower_bound(*profile.stack, layer); };
    const std::int64_t depth = place(profile.top) - place(profile.first);
    finding.message = fmt::format(
        "The gradient shrinks {} on its way back from {} to {}, so next to nothing "
        "reaches the first {}.",
        factor_text(fall), name_of(profile.top), name_of(profile.first),
        finding.where.size() > 1 ? counted(finding.where.size(), "layer") : "layer");
    finding.evidence.push_back(count_evidence("layers from one to the other", depth));
    finding.evidence.push_back(
        factor_evidence("mean fall for each layer", std::pow(fall, 1 / static_cast<double>(depth))));
    finding.advice =
        "Add residual connections or normalisation, use an activation that does not saturate "
        "(ReLU, GELU), and initialise the weights to suit it.";
    return finding;
  }

  // Of the backward nodes where the gradient is lost, the activation that occurs most.
  void name_operator(const Profile& profile, Finding& finding) const {
    const Catalog& catalog = process_.catalog;
    const ParameterId first = layers_.layers[profile.first].front();
    const StepRanges detailed = covered_steps(process_).wholly;
    const std::int64_t step =
        first_step_from(detailed, *finding.step).value_or(detailed.empty() ? 0 : detailed.back()[1]);
    const auto end = accumulation_of(process_, layers_.layers[profile.steepest.first].front(), step);
    const auto begin = accumulation_of(process_, layers_.layers[profile.steepest.second].front(), step);
    if (begin && end) {
      const TimeRange between{profile.is_everywhere ? history_.steps[step].time.begin_ns : begin->span.end_ns,
                              end->span.begin_ns};
      if (const auto node = commonest_activation(process_, between)) {
        point_at(finding, process_, *node);
        finding.message += fmt::format(" On the way it passes {}.", site_text(process_, *node));
        if (step < *finding.step) finding.span = {};
      }
    }
    if (finding.source.empty()) finding.source = forward_line(process_, first, step);
    finding.module = owner_of(catalog, first);
  }

  const Process& process_;
  const History& history_;
  Layers layers_;
};

}  // namespace

void check_vanishing(const Process& process, Diagnosis& diagnosis, std::stop_token stop) {
  if (!can_judge_norms(process, kKind, diagnosis)) return;
  VanishingRule rule(process);
  if (!rule.has_depth()) return;
  if (auto finding = rule.find(stop)) diagnosis.findings.push_back(std::move(*finding));
}

}  // namespace stepscope
