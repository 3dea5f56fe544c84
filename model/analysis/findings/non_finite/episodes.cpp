#include "model/analysis/findings/non_finite/episodes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "model/format/digest.h"
#include "model/store/anomalies.h"

namespace stepscope::non_finite {
namespace {

// Each skip halves the scale, so a live run may yet recover from many. One that has ended will not.
constexpr std::int64_t kMostSkipsWhileLive = 32;
constexpr std::int64_t kMostSkipsAtEnd = 5;

bool has_bad_loss(const Step& step) { return step.loss && !std::isfinite(*step.loss); }

// A gradient that is still scaled has yet to pass the scaler's check, as with a compiled optimizer.
bool has_bad_gradient(const History& history, std::int64_t step) {
  return std::ranges::any_of(history.gradients | std::views::keys, [&](ParameterId parameter) {
    const GradientSample* sample = history.gradient_at(parameter, step);
    return sample != nullptr && sample->statistics.nans + sample->statistics.infinities > 0 &&
           (sample->loss_scale == 1 || sample->point != ReadPoint::BackwardEnd);
  });
}

bool is_bad(const History& history, std::int64_t number) {
  const Step& step = history.steps[number];
  if (has_bad_loss(step)) return true;
  // The norm of huge finite gradients overflows too.
  return !step.skipped && step.gradient_norm && !std::isfinite(*step.gradient_norm) &&
         has_bad_gradient(history, number);
}

// There is no norm if one gradient cannot be read, and looking at each in every step would take too long.
bool is_bad_without_norm(const History& history, std::int64_t number) {
  return number >= 0 && !history.steps[number].gradient_norm && !history.steps[number].skipped &&
         has_bad_gradient(history, number);
}

// Through the buckets that follow it, for as long as each of their steps was bad.
void extend(const StepLog& steps, Episode& episode) {
  while (const CompactedSteps* bucket = steps.bucket_of(episode.last + 1)) {
    const Digest& digest = *bucket->digest;
    const std::uint64_t bad = std::max(digest.loss.non_finite, digest.gradient_norm.non_finite);
    if (std::cmp_less(bad, digest.step_count())) {
      episode.end_is_known = bad == 0;
      return;
    }
    episode.last = bucket->end_step - 1;
    episode.all_skipped &= std::cmp_equal(digest.skipped_steps, digest.step_count());
  }
}

}  // namespace

std::optional<std::int64_t> first_unexamined_step(const StepLog& steps,
                                                  const std::vector<Episode>& episodes) {
  for (const CompactedSteps& bucket : steps.compacted()) {
    for (const ValueDigest* values : {&bucket.digest->loss, &bucket.digest->gradient_norm}) {
      if (values->non_finite == 0) continue;
      const std::int64_t step = values->first_non_finite_step;
      const auto episode = std::ranges::lower_bound(episodes, step - 1, {}, &Episode::last);
      if (episode == episodes.end() || episode->first > step) return step;
    }
  }
  return std::nullopt;
}

std::vector<Episode> find_episodes(const Process& process) {
  const History& history = process.history;
  const auto count = std::ssize(history.steps);
  std::vector<Episode> episodes;
  for (const Step& exact : history.steps.exact()) {
    const std::int64_t step = exact.number;
    if (!is_bad(history, step) && (step + 1 < count || !is_bad_without_norm(history, step))) continue;
    if (episodes.empty() || episodes.back().last != step - 1) {
      const bool is_hidden = is_bad_without_norm(history, step - 1);
      episodes.push_back({.first = is_hidden ? step - 1 : step, .all_skipped = !is_hidden});
    }
    episodes.back().last = step;
    episodes.back().all_skipped &= exact.skipped;
    extend(history.steps, episodes.back());
  }

  const std::int64_t first_skip = first_of_final_skips(history.steps);
  const bool is_covered = !episodes.empty() && episodes.back().last >= first_skip;
  if (!is_covered && count - first_skip > (process.ended ? kMostSkipsAtEnd : kMostSkipsWhileLive)) {
    episodes.push_back({first_skip, count - 1, true});
  }
  // What follows the training may count as one more step.
  std::int64_t latest = count - 1;
  while (latest > history.steps.latest_stretch_begin() && !history.steps[latest].loss &&
         !history.steps[latest].gradient_norm && !history.steps[latest].skipped)
    --latest;
  if (!episodes.empty()) episodes.back().lasts = episodes.back().last >= latest;
  return episodes;
}

}  // namespace stepscope::non_finite
