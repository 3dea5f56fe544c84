#include "model/store/ingest/compaction.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>
#include <utility>

#include "model/format/observation_kind.h"
#include "model/store/digests.h"

namespace stepscope {
namespace {

// Shares of the budget. The rest fills up until the next compaction.
constexpr double kLatestShare = 1.0 / 4;
constexpr double kFirstShare = 1.0 / 16;
constexpr double kIslandShare = 1.0 / 8;
constexpr double kBucketShare = 3.0 / 16;
constexpr double kWindowShare = 1.0 / 64;

constexpr std::int64_t kFewestLatestSteps = 16;  // Values from a device come late.
constexpr std::int64_t kFewestFirstSteps = 4;
constexpr std::int64_t kMostFirstSteps = 128;
constexpr std::int64_t kLeastMargin = 6;  // On each side of an anomaly. The rules compare with five steps.
constexpr std::int64_t kWidestMargin = 48;
constexpr std::int64_t kMostIslandSteps = 8192;
constexpr std::int64_t kFewestBuckets = 16;
constexpr std::int64_t kMostBuckets = 4096;  // At least one for each pixel of a wide screen.
constexpr std::size_t kFewEntries = 64;      // So few are kept wherever they lie.

template <typename Entry, std::size_t kBlockSize>
std::size_t bytes_of(const AppendLog<Entry, kBlockSize>& log) {
  std::size_t each = sizeof(Entry);
  if constexpr (std::is_same_v<Entry, HistogramSample>) {
    if (!log.empty())
      each += sizeof(Histogram) + (log.back().histogram->counts.size() * sizeof(std::uint64_t));
  }
  return log.size() * each;
}

template <typename Key, typename Log>
std::size_t bytes_of(const std::map<Key, Log>& logs) {
  std::size_t bytes = 0;
  for (const Log& log : logs | std::views::values) bytes += bytes_of(log);
  return bytes;
}

std::size_t exact_bytes(const History& history) {
  return bytes_of(history.steps.exact()) + bytes_of(history.phases) + bytes_of(history.gradients) +
         bytes_of(history.gradients_before_clipping) + bytes_of(history.gradient_histograms) +
         bytes_of(history.weights) + bytes_of(history.weight_histograms) + bytes_of(history.observations) +
         bytes_of(history.device_memory) + bytes_of(history.logged) + bytes_of(history.hyperparameters) +
         bytes_of(history.bindings) + bytes_of(history.detail_windows) + bytes_of(history.drops);
}

std::size_t bucket_bytes(std::size_t gradients, std::size_t logged, std::size_t devices) {
  return sizeof(CompactedSteps) + sizeof(Digest) + (gradients * sizeof(GradientDigest)) +
         (logged * sizeof(LoggedDigest)) + (devices * sizeof(DeviceDigest));
}

std::size_t bucket_bytes(const CompactedSteps& bucket) {
  const Digest& digest = *bucket.digest;
  return bucket_bytes(digest.gradients.size(), digest.logged.size(), digest.devices.size());
}

std::int64_t how_many(std::size_t budget_bytes, double share, double bytes_each) {
  return static_cast<std::int64_t>(std::min(1e15, static_cast<double>(budget_bytes) * share / bytes_each));
}

double step_bytes(const History& history) {
  return std::max<double>(sizeof(Step),
                          static_cast<double>(exact_bytes(history)) /
                              static_cast<double>(std::max<std::size_t>(1, history.steps.exact().size())));
}

// Those that stay exact, by their first step. The last reaches to the end.
std::vector<StepSpan> choose_exact(const History& history, std::size_t budget_bytes) {
  const std::int64_t count = std::ssize(history.steps);
  const double each = step_bytes(history);
  const std::int64_t latest = std::max(kFewestLatestSteps, how_many(budget_bytes, kLatestShare, each));
  std::vector<StepSpan> kept = choose_islands(history, budget_bytes);
  kept.push_back(
      {0, std::clamp(how_many(budget_bytes, kFirstShare, each), kFewestFirstSteps, kMostFirstSteps)});
  kept.push_back({std::max<std::int64_t>(0, count - latest), count});
  std::ranges::sort(kept, {}, &StepSpan::first_step);
  return kept;
}

std::int64_t bucket_width(const History& history, std::size_t budget_bytes) {
  std::size_t each =
      bucket_bytes(history.gradients.size(), history.logged.size(), history.device_memory.size());
  for (const CompactedSteps& bucket : history.steps.compacted()) each = std::max(each, bucket_bytes(bucket));
  const std::int64_t most = std::clamp(how_many(budget_bytes, kBucketShare, static_cast<double>(each)),
                                       kFewestBuckets, kMostBuckets);
  return static_cast<std::int64_t>(std::bit_ceil((history.steps.size() / most) + 1));
}

// Buckets begin at multiples of their width, unless an island is in the way, so that pairs merge as it
// doubles.
std::vector<CompactedSteps> make_buckets(const History& history, const std::vector<StepSpan>& kept,
                                         std::int64_t width) {
  const auto known = history.steps.compacted();
  std::vector<CompactedSteps> parts(known.begin(), known.end());
  const auto add_between = [&](std::int64_t first_step, std::int64_t end_step) {
    while (first_step < end_step) {
      const std::int64_t cut = std::min(end_step, ((first_step / width) + 1) * width);
      parts.emplace_back(digest_of(history, first_step, cut));
      first_step = cut;
    }
  };
  for (const StepLog::Stretch& stretch : history.steps.stretches()) {
    std::int64_t next = stretch.front().number;
    const std::int64_t end_step = stretch.back().number + 1;
    for (const StepSpan& island : kept) {
      add_between(next, std::min(island.first_step, end_step));
      next = std::max(next, island.end_step);
    }
  }
  std::ranges::sort(parts, {}, &CompactedSteps::first_step);

  std::vector<CompactedSteps> buckets;
  for (auto first = parts.begin(); first != parts.end();) {
    auto end = first + 1;
    while (end != parts.end() && end->first_step == end[-1].end_step &&
           (end->end_step - 1) / width == first->first_step / width)
      ++end;
    buckets.push_back(end == first + 1 ? *first : CompactedSteps(merged({first, end})));
    first = end;
  }
  return buckets;
}

template <typename Logs>
void keep_exact_steps(Logs& logs, const StepLog& steps) {
  for (auto& log : logs | std::views::values)
    log.keep_if([&](const auto& entry) { return steps.bucket_of(entry.step) == nullptr; });
  std::erase_if(logs, [](const auto& entry) { return entry.second.empty(); });
}

// Of values that hold until the next: those of exact steps, and those that exact steps begin with.
template <typename Log, typename BucketOf>
void keep_in_force(Log& log, const StepLog& steps, BucketOf bucket_of) {
  std::size_t next = 0;
  const Log all = log;
  log.keep_if([&](const auto& entry) {
    const CompactedSteps* bucket = bucket_of(entry);
    ++next;
    if (next == 1 || next == all.size() || bucket == nullptr) return true;
    const CompactedSteps* later = bucket_of(all[next]);
    return later == nullptr || !steps.exact_in(bucket->end_step, later->first_step).empty();
  });
}

bool is_compacted(const StepLog& steps, TimeRange time) {
  const CompactedSteps* first = steps.bucket_at(time.begin_ns + 1);
  const CompactedSteps* last = first != nullptr ? steps.bucket_at(time.end_ns) : nullptr;
  return last != nullptr && steps.exact_in(first->end_step, last->first_step).empty();
}

void absorb(const Drop& drop, Drop& into) {
  into.begin_ns = std::min(into.begin_ns, drop.begin_ns);
  into.end_ns = std::max(into.end_ns, drop.end_ns);
  add_saturating(into.spans, drop.spans);
  add_saturating(into.other_records, drop.other_records);
}

void merge_drops(History& history) {
  std::vector<Drop> drops;
  const CompactedSteps* last_bucket = nullptr;
  for (const Drop& drop : history.drops) {
    const CompactedSteps* bucket = history.steps.bucket_at(drop.end_ns);
    if (bucket != history.steps.bucket_at(drop.begin_ns)) bucket = nullptr;
    if (std::exchange(last_bucket, bucket) != bucket || bucket == nullptr) {
      drops.push_back(drop);
    } else {
      absorb(drop, drops.back());
    }
  }
  history.drops = {};
  for (const Drop& drop : drops) history.drops.push_back(drop);
}

// Notices and refusals are findings wherever they lie.
void thin_observations(History& history) {
  std::map<ObservationKind, std::size_t> counts;
  history.observations.keep_if([&](const Observation& seen) {
    if (history.steps.bucket_at(seen.time_ns) == nullptr) return true;
    const bool is_routine = seen.kind == ObservationKind::InactiveUnits ||
                            seen.kind == ObservationKind::DetailRequested ||
                            seen.kind == ObservationKind::NonFiniteModuleOutput;
    return !is_routine && ++counts[seen.kind] <= kFewEntries;
  });
}

void thin_logs(History& history, std::size_t budget_bytes) {
  const StepLog& steps = history.steps;
  keep_exact_steps(history.gradients, steps);
  keep_exact_steps(history.gradients_before_clipping, steps);
  keep_exact_steps(history.gradient_histograms, steps);
  keep_exact_steps(history.weights, steps);
  keep_exact_steps(history.weight_histograms, steps);
  keep_exact_steps(history.logged, steps);
  const auto by_time = [&](const auto& entry) { return steps.bucket_at(entry.time_ns); };
  for (auto& log : history.bindings | std::views::values) keep_in_force(log, steps, by_time);
  for (auto& log : history.device_memory | std::views::values) keep_in_force(log, steps, by_time);
  for (auto& log : history.hyperparameters | std::views::values) {
    if (log.size() <= kFewEntries) continue;
    keep_in_force(log, steps, [&](const HyperparameterValue& value) { return steps.bucket_of(value.step); });
  }
  history.phases.keep_if([&](const PhaseInterval& phase) { return !is_compacted(steps, phase.time); });
  // The operators of compacted steps may still be there to look at.
  std::int64_t surplus =
      std::ssize(history.detail_windows) - how_many(budget_bytes, kWindowShare, sizeof(TimeRange));
  history.detail_windows.keep_if(
      [&](TimeRange window) { return !is_compacted(steps, window) || surplus-- <= 0; });
  merge_drops(history);
  thin_observations(history);
}

}  // namespace

std::size_t history_bytes(const History& history) {
  std::size_t bytes = exact_bytes(history);
  for (const CompactedSteps& bucket : history.steps.compacted()) bytes += bucket_bytes(bucket);
  return bytes;
}

std::vector<StepSpan> choose_islands(const History& history, std::size_t budget_bytes) {
  constexpr std::int64_t kLeastRoom = 3 * ((2 * kLeastMargin) + 1);
  constexpr std::int64_t kIslandsToFit = 8;
  const std::int64_t room =
      std::clamp(how_many(budget_bytes, kIslandShare, step_bytes(history)), kLeastRoom, kMostIslandSteps);
  const std::int64_t margin = std::clamp(room / (2 * kIslandsToFit), kLeastMargin, kWidestMargin);
  std::vector<StepSpan> islands;
  std::set<std::int64_t> taken;
  for (const StepSpan anomaly : find_anomalies(history)) {
    const std::int64_t end_step = anomaly.first_step + std::min(anomaly.count(), room / 3) + margin;
    const auto steps =
        history.steps.exact_in(std::max<std::int64_t>(0, anomaly.first_step - margin), end_step);
    const auto fresh =
        std::ranges::count_if(steps, [&](const Step& step) { return !taken.contains(step.number); });
    if (steps.empty() || std::ssize(taken) + fresh > room) continue;
    for (const Step& step : steps) taken.insert(step.number);
    if (fresh > 0) islands.push_back({steps.front().number, steps.back().number + 1});
  }
  return islands;
}

void compact(History& history, std::size_t budget_bytes) {
  if (history.steps.empty()) return;
  history.steps.compact(
      make_buckets(history, choose_exact(history, budget_bytes), bucket_width(history, budget_bytes)));
  if (history.steps.compacted_count() > 0) thin_logs(history, budget_bytes);
}

std::size_t most_entries(std::size_t budget_bytes, std::size_t entry_bytes) {
  constexpr std::size_t kAlwaysAllowed = 4096;
  return std::max(kAlwaysAllowed, budget_bytes / 4 / entry_bytes);
}

void forget_crowded_records(History& history, std::size_t budget_bytes) {
  const auto surplus_of = [&](const auto& log, std::size_t log_count) {
    const std::size_t most = most_entries(budget_bytes / log_count, sizeof(log[0]));
    return log.size() > most ? log.size() - (most / 2) : 0;
  };
  const auto forget_oldest = [&](auto& log, std::size_t log_count) {
    const std::size_t surplus = surplus_of(log, log_count);
    if (surplus == 0) return;
    history.forgotten_records += surplus;
    log.keep_if([&, index = std::size_t{0}](const auto& /*entry*/) mutable { return index++ >= surplus; });
  };
  const auto forget_in_each = [&](auto& logs) {
    for (auto& log : logs | std::views::values) forget_oldest(log, logs.size());
  };
  forget_oldest(history.observations, 1);
  forget_oldest(history.detail_windows, 1);
  forget_in_each(history.device_memory);
  forget_in_each(history.bindings);
  forget_in_each(history.logged);
  forget_in_each(history.hyperparameters);

  const std::size_t surplus = surplus_of(history.drops, 1);
  if (surplus == 0) return;
  const auto drops = std::exchange(history.drops, {});
  Drop oldest = drops.front();
  for (std::size_t index = 1; index <= surplus; ++index) absorb(drops[index], oldest);
  history.drops.push_back(oldest);
  for (std::size_t index = surplus + 1; index < drops.size(); ++index) history.drops.push_back(drops[index]);
}

}  // namespace stepscope
