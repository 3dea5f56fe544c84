#include "widgets/timeline/camera.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "model/analysis/inventory.h"
#include "model/analysis/open_items.h"

namespace stepscope {
namespace {

constexpr std::int64_t kMinViewNs = 20;
constexpr std::int64_t kMarginDivisor = 50;
constexpr std::int64_t kRollingViewNs = 2'000'000'000;  // Where there is no step to stand on.
constexpr std::int64_t kStepsSampled = 200;
constexpr double kMinRevealedPx = 6;

bool is_all(const Process& process, TimeRange range, Availability availability) {
  return std::ranges::all_of(process.coverage(range),
                             [&](const Coverage& part) { return part.availability == availability; });
}

// As during validation, when the last finished step would be old news.
bool is_busy_outside_steps(const Process& process) {
  const StepLog& steps = process.history.steps;
  if (steps.empty()) return true;
  const TimeRange last = steps.back().time;
  if (process.time.end_ns - last.end_ns < kRollingViewNs + last.duration_ns()) return false;
  if (likely_hang(process)) return true;
  return std::ranges::any_of(process.lanes, [&](const auto& lane) {
    return lane.second.span_at(process.time.end_ns, kRollingViewNs).has_value();
  });
}

std::int64_t middle_of(TimeRange range) { return std::midpoint(range.begin_ns, range.end_ns); }

}  // namespace

std::optional<std::int64_t> typical_step(const Process& process) {
  const StepLog& steps = process.history.steps;
  std::vector<std::int64_t> candidates;
  if (process.evicted) {
    if (const auto kept = nearest_step_in_capture(process, std::ssize(steps) - 2)) return kept;
  }
  for (const Step& step : steps.exact()) {
    if (std::ssize(candidates) == kStepsSampled) break;
    if (step.detail == StepDetail::Full) candidates.push_back(step.number);
  }
  if (candidates.empty()) {
    if (const auto partial = process.history.nearest_detailed_step(0)) return partial;
    for (const Step& step : steps.exact() | std::views::take(kStepsSampled))
      candidates.push_back(step.number);
  }
  if (candidates.empty()) return std::nullopt;
  std::ranges::stable_sort(candidates, {}, [&](std::int64_t step) { return steps[step].time.duration_ns(); });
  return candidates[(candidates.size() - 1) / 2];
}

std::optional<std::int64_t> newest_detailed_step(const Process& process) {
  const StepLog& steps = process.history.steps;
  std::int64_t looked_at = 0;
  for (std::int64_t step = std::ssize(steps) - 1;
       step >= steps.latest_stretch_begin() && looked_at < kStepsSampled; --step) {
    if (steps[step].detail != StepDetail::Full) continue;
    ++looked_at;
    const auto is_loading = [](const Coverage& part) { return part.availability == Availability::Loading; };
    if (std::ranges::none_of(process.coverage(steps[step].time), is_loading)) return step;
  }
  return process.history.nearest_detailed_step(std::ssize(steps) - 1);
}

void Camera::place(std::int64_t begin_ns, std::int64_t duration_ns) {
  const std::int64_t margin_ns = std::max(kMinViewNs, bounds_.duration_ns() / kMarginDivisor);
  const TimeRange limits{bounds_.begin_ns - margin_ns, bounds_.end_ns + margin_ns};
  duration_ns = std::clamp(duration_ns, kMinViewNs, limits.duration_ns());
  // Up to half of the view may lie beyond the run's end, so that the newest step can stand at the left.
  shows_all_ = duration_ns == limits.duration_ns();
  const std::int64_t latest_ns =
      shows_all_ ? limits.begin_ns
                 : std::max(limits.end_ns - duration_ns, bounds_.end_ns - (duration_ns / 2));
  begin_ns = std::clamp(begin_ns, limits.begin_ns, std::max(limits.begin_ns, latest_ns));
  view_ = {begin_ns, begin_ns + duration_ns};
}

void Camera::place_around(TimeRange range) {
  const std::int64_t margin_ns = std::max(kMinViewNs, range.duration_ns() / kMarginDivisor);
  place(range.begin_ns - margin_ns, range.duration_ns() + (2 * margin_ns));
}

void Camera::set_bounds(TimeRange bounds) { bounds_ = bounds; }

void Camera::shift(std::int64_t by_ns) {
  view_ = {view_.begin_ns + by_ns, view_.end_ns + by_ns};
  if (followed_begin_ns_) *followed_begin_ns_ += by_ns;
}

void Camera::open_on(const Process& process, std::optional<std::int64_t> step) {
  if (!step || *step >= std::ssize(process.history.steps)) step = typical_step(process);
  place_around(step ? process.history.steps[*step].time : bounds_);
}

void Camera::show(TimeRange range) {
  place_around(range);
  placed_ = true;
  zoomed_ = false;
  followed_begin_ns_.reset();
}

void Camera::show_all() {
  show(bounds_);
  zoomed_ = true;
}

void Camera::bring_into_view(TimeRange span, double width_px) {
  const double share = static_cast<double>(span.duration_ns()) / static_cast<double>(view_.duration_ns());
  if (share > 1) {
    show(span);
  } else if (share * width_px < kMinRevealedPx) {
    // Wide enough for its name, with its neighbours around it.
    const std::int64_t duration_ns = std::max(kMinViewNs, span.duration_ns()) * 8;
    show({middle_of(span) - (duration_ns / 2), middle_of(span) + (duration_ns / 2)});
  } else if (!view_.contains(span.begin_ns) || !view_.contains(span.end_ns)) {
    move_to(middle_of(span) - (view_.duration_ns() / 2));
  }
  placed_ = true;
}

void Camera::zoom(double factor, std::int64_t anchor_ns) {
  const auto before = static_cast<double>(view_.duration_ns());
  const double after = std::clamp<double>(before / factor, kMinViewNs, kAllTime.end_ns);
  place(anchor_ns - std::llround(static_cast<double>(anchor_ns - view_.begin_ns) * after / before),
        std::llround(after));
  placed_ = zoomed_ = true;
}

void Camera::move_to(std::int64_t begin_ns) {
  place(begin_ns, view_.duration_ns());
  placed_ = true;
  followed_begin_ns_.reset();
}

void Camera::follow_step(TimeRange step) {
  const std::int64_t duration_ns = view_.duration_ns();
  if (zoomed_) {
    const std::int64_t offset_ns = view_.begin_ns - followed_begin_ns_.value_or(view_.begin_ns);
    place(step.begin_ns + std::clamp(offset_ns, -duration_ns,
                                     std::max<std::int64_t>(0, step.duration_ns() - (duration_ns / 2))),
          duration_ns);
    return;
  }
  // The scale stays while the step fits well, so that steps can be compared by eye.
  const double share = static_cast<double>(step.duration_ns()) / static_cast<double>(duration_ns);
  const std::int64_t next_ns =
      share > 0.7 && share < 0.98 ? duration_ns : step.duration_ns() + (step.duration_ns() / 8);
  place(step.begin_ns - (next_ns / kMarginDivisor), next_ns);
}

void Camera::follow(const Process& process) {
  const StepLog& steps = process.history.steps;
  const std::int64_t duration_ns =
      zoomed_ ? view_.duration_ns() : std::min(kRollingViewNs, process.time.duration_ns());
  const TimeRange live_edge{process.time.end_ns - duration_ns, process.time.end_ns};
  placed_ = placed_ || !steps.empty();
  followed_step_.reset();
  if (zoomed_ && shows_all_) {
    place_around(bounds_);
  } else if (is_busy_outside_steps(process)) {
    place(live_edge.begin_ns, duration_ns);
  } else {
    const auto detailed = newest_detailed_step(process);
    const std::int64_t number = detailed.value_or(std::ssize(steps) - 1);
    const TimeRange step = steps[number].time;
    const bool spans_steps = zoomed_ && duration_ns / 3 > step.duration_ns();
    if (spans_steps && (!detailed || !is_all(process, live_edge, Availability::NotRecorded))) {
      place(live_edge.begin_ns, duration_ns);
      return;
    }
    follow_step(step);
    if (spans_steps) place(middle_of(step) - (duration_ns / 2), duration_ns);
    followed_step_ = number;
    followed_begin_ns_ = step.begin_ns;
  }
}

}  // namespace stepscope
