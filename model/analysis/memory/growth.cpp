#include "model/analysis/memory/growth.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <tuple>

#include "model/analysis/memory/bindings.h"
#include "model/format/digest.h"

namespace stepscope {
namespace {

// Blocks from this many earlier steps must be alive: a loop carries one over, and prefetching two.
constexpr std::size_t kGenerations = 3;
// A block that is replaced by a larger one, as by torch.cat, must have grown this many times in a row.
constexpr std::size_t kRises = 7;
// Growth has stopped once it has paused this many times longer than it ever did.
constexpr std::ptrdiff_t kPatience = 2;
// How many detailed steps before a pile's oldest block are searched for a pile that was emptied.
constexpr std::ptrdiff_t kLookBack = 8;
// A rise of less than this share may be a change of batch.
constexpr double kTellingRise = 0.25;

using GroupKey = std::tuple<StringId, ModuleId, StringId, StringId>;

struct Pile {
  GrowthGroup group;
  std::map<std::int64_t, std::uint64_t> bytes_by_step;  // By the step that made them.
};

// What is alive at the end of a step, other than what set-up made and the model's own tensors.
struct Survivors {
  std::map<GroupKey, Pile> piles;
  std::uint64_t untraced_count = 0;
  std::uint64_t untraced_bytes = 0;

  const Pile* pile_of(const GroupKey& key) const {
    const auto pile = piles.find(key);
    return pile != piles.end() ? &pile->second : nullptr;
  }
};

Survivors survivors_of(const History& history, const StepMemory& memory) {
  const std::int64_t end_ns = memory.time.end_ns;
  std::set<AllocationId> bound{AllocationId::None};
  for (const Binding& binding : bindings_during(history, {end_ns, end_ns})) bound.insert(binding.allocation);
  Survivors survivors;
  for (const MemoryBlock& block : memory.alive_at(end_ns)) {
    if (bound.contains(block.allocation)) continue;
    if (!block.allocated_ns) {
      ++survivors.untraced_count;
      survivors.untraced_bytes += block.bytes;
    } else if (const std::optional<std::int64_t> step = history.step_at(*block.allocated_ns)) {
      auto& [group, bytes_by_step] =
          survivors.piles[{block.maker.name, block.maker.module, block.maker.source, block.holder.name}];
      if (group.example.allocation < block.allocation) group.example = block;
      ++group.count;
      group.bytes += block.bytes;
      bytes_by_step[*step] += block.bytes;
    }
  }
  return survivors;
}

class GrowthFinder {
 public:
  GrowthFinder(const Process& process, const RunMemory& memory)
      : process_(process), history_(process.history), memory_(memory) {
    for (const StepMemoryPtr& part : memory.steps) {
      const bool finished = part->step >= 0 && part->step < std::ssize(history_.steps);
      if (finished && part->complete && part->time == history_.steps[part->step].time)
        steps_.push_back(part->step);
    }
  }

  MemoryGrowth find() {
    if (steps_.size() <= kGenerations) return {};
    const Survivors& now = survivors_at(steps_.back());
    MemoryGrowth growth{steps_.back(), {}, now.untraced_count, now.untraced_bytes};
    for (const auto& [key, pile] : now.piles) {
      std::optional<GrowthGroup> group = piling_up(key, pile);
      if (!group) group = swelling(key, pile);
      if (group) growth.groups.push_back(*group);
    }
    std::ranges::sort(growth.groups, std::greater(), [](const GrowthGroup& group) {
      return std::pair(group.bytes, group.example.allocation);
    });
    return growth;
  }

 private:
  const Survivors& survivors_at(std::int64_t step) {
    const auto [entry, is_new] = survivors_.try_emplace(step);
    const StepMemoryPtr memory = memory_.of_step(step);
    if (is_new && memory) entry->second = survivors_of(history_, *memory);
    return entry->second;
  }

  std::ptrdiff_t watched_before(std::int64_t step) const {
    return std::ranges::lower_bound(steps_, step) - steps_.begin();
  }

  // Takes the steps that added to a group, in order. Only detailed steps can show a pause.
  bool goes_on(const auto& made_in) const {
    std::ptrdiff_t latest = watched_before(made_in.front());
    std::ptrdiff_t longest_gap = 1;
    for (const std::int64_t step : made_in) {
      const std::ptrdiff_t previous = std::exchange(latest, watched_before(step));
      longest_gap = std::max(longest_gap, latest - previous);
    }
    return std::ssize(steps_) - 1 - latest <= kPatience * longest_gap;
  }

  bool is_higher_than_before(const GroupKey& key, const Pile& pile) {
    const auto was_as_high = [&](std::int64_t step) {
      const Pile* earlier = survivors_at(step).pile_of(key);
      return earlier != nullptr && earlier->group.count >= pile.group.count;
    };
    // A window over the last few steps lets an old block go for each new one.
    if (was_as_high(std::next(pile.bytes_by_step.rbegin())->first)) return false;
    // A list that is emptied now and then was at its longest just before its oldest block.
    const std::ptrdiff_t end = watched_before(pile.bytes_by_step.begin()->first);
    return std::ranges::none_of(std::span(steps_).first(end).last(std::min(end, kLookBack)), was_as_high);
  }

  std::optional<GrowthGroup> piling_up(const GroupKey& key, const Pile& pile) {
    const auto newest = pile.bytes_by_step.rbegin();
    const bool has_fresh = newest->first == steps_.back();
    if (pile.bytes_by_step.size() < kGenerations + (has_fresh ? 1 : 0)) return std::nullopt;
    if (!goes_on(std::views::keys(pile.bytes_by_step)) || !is_higher_than_before(key, pile))
      return std::nullopt;

    GrowthGroup group = pile.group;
    group.first_step = pile.bytes_by_step.begin()->first;
    group.last_step = newest->first;
    // The last step's blocks have not yet shown that they stay.
    const auto parts_before = [&](std::int64_t step) {
      return std::ranges::lower_bound(memory_.steps, step, {}, &StepMemory::step);
    };
    const auto watched =
        std::max<std::ptrdiff_t>(parts_before(steps_.back()) - parts_before(group.first_step), 1);
    group.bytes_per_step =
        static_cast<double>(group.bytes - (has_fresh ? newest->second : 0)) / static_cast<double>(watched);
    return group;
  }

  // The model's data also grows with the batch, but then it is not made from a block that it replaces.
  bool follows_the_batch(const MemoryBlock& block) const {
    if (block.category != MemoryCategory::Input && block.category != MemoryCategory::Activation) return false;
    const std::optional<SpanView> maker = process_.find_span(block.maker.span);
    const StepMemoryPtr step = memory_.at(block.maker.span.begin_ns);
    if (!maker || !step) return true;
    return std::ranges::none_of(maker->inputs, [&](const TensorUse& use) {
      const std::optional<MemoryBlock> read = step->find(use.allocation);
      return read && read->freed_ns && read->category != MemoryCategory::Parameter &&
             read->allocated_ns.value_or(kAllTime.begin_ns) <= step->time.begin_ns;
    });
  }

  std::optional<GrowthGroup> swelling(const GroupKey& key, const Pile& pile) {
    // One that has blocks from several steps is a window that is still filling or full.
    if (pile.bytes_by_step.size() > 1) return std::nullopt;
    const Pile* oldest = &pile;
    std::vector<std::int64_t> made_in{pile.bytes_by_step.begin()->first};
    while (made_in.size() <= kRises) {
      const std::ptrdiff_t end = watched_before(made_in.front());
      const Pile* before = end > 0 ? survivors_at(steps_[end - 1]).pile_of(key) : nullptr;
      if (before == nullptr || before->group.bytes >= oldest->group.bytes) return std::nullopt;
      oldest = before;
      made_in.insert(made_in.begin(), before->bytes_by_step.rbegin()->first);
    }
    GrowthGroup group = pile.group;
    group.first_step = made_in.front();
    group.last_step = made_in.back();
    if (group.first_step >= group.last_step || !goes_on(made_in) || follows_the_batch(group.example))
      return std::nullopt;
    group.bytes_per_step = static_cast<double>(group.bytes - oldest->group.bytes) /
                           static_cast<double>(group.last_step - group.first_step);
    return group;
  }

  const Process& process_;
  const History& history_;
  const RunMemory& memory_;
  std::vector<std::int64_t> steps_;  // Finished, wholly detailed and complete.
  std::map<std::int64_t, Survivors> survivors_;
};

std::optional<std::ranges::minmax_result<double>> live_extent(const StepLog& steps,
                                                              const AllocatorCounts& counts,
                                                              std::ptrdiff_t begin, std::ptrdiff_t end) {
  std::optional<std::ranges::minmax_result<double>> extent;
  const auto add = [&](double bytes) {
    if (!extent) extent = {bytes, bytes};
    extent = {std::min(extent->min, bytes), std::max(extent->max, bytes)};
  };
  for (const Step& step : steps.exact_in(begin, end)) {
    if (const auto live = counts.of_step(step).live) add(static_cast<double>(*live));
  }
  for (const CompactedSteps& bucket : steps.compacted_in(begin, end)) {
    const ValueDigest* live = counts.of_bucket(bucket, &StepBytes::live);
    if (live == nullptr) continue;
    if (live->minimum_step >= begin && live->minimum_step < end) add(live->minimum);
    if (live->maximum_step >= begin && live->maximum_step < end) add(live->maximum);
  }
  return extent;
}

// Compares the lowest values of the last two quarters, which a passing rise does not move.
void add_trend(const StepLog& steps, const AllocatorCounts& counts, MemoryGrowth& growth) {
  const std::ptrdiff_t count = std::ssize(steps);
  const std::ptrdiff_t quarter = count / 4;
  if (quarter < 2) return;
  const auto third = live_extent(steps, counts, count - (2 * quarter), count - quarter);
  const auto last = live_extent(steps, counts, count - quarter, count);
  const auto earlier = live_extent(steps, counts, 0, count - quarter);
  if (!third || !last || !earlier) return;
  const double rise = last->min - third->min;
  const double trend = rise / static_cast<double>(quarter);
  growth.live_bytes_per_step = trend;

  const double traced = growth.bytes_per_step();
  const bool is_untraced = trend > 2 * traced && static_cast<double>(growth.untraced_bytes) >= rise / 2;
  const bool goes_on = last->max - earlier->max >= rise / 4;
  // A small rise raises no alarm by itself, but it does correct one that the groups have raised.
  const bool tells = !growth.groups.empty() || trend * static_cast<double>(count) > kTellingRise * last->max;
  if (is_untraced && goes_on && tells) growth.untraced_bytes_per_step = trend - traced;
}

void add_later_peak(const History& history, const RunMemory& memory, MemoryGrowth& growth) {
  if (!growth.step || !memory.peak_step || memory.peak_step->step < std::ssize(history.steps)) return;
  const std::uint64_t bytes = memory.peak_step->peak.bytes.total();
  const auto usual = static_cast<double>(memory.of_step(*growth.step)->peak.bytes.total());
  if (static_cast<double>(bytes) > (1 + kTellingRise) * usual) growth.later_peak_bytes = bytes;
}

}  // namespace

double MemoryGrowth::bytes_per_step() const {
  double rate = untraced_bytes_per_step;
  for (const GrowthGroup& group : groups) rate += group.bytes_per_step;
  return rate;
}

MemoryGrowth find_growth(const Process& process, const RunMemory& memory) {
  MemoryGrowth growth = GrowthFinder(process, memory).find();
  add_trend(process.history.steps, {process.history, memory.allocator}, growth);
  add_later_peak(process.history, memory, growth);
  return growth;
}

}  // namespace stepscope
