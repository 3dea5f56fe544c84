#include "model/analysis/memory/growth.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "model/analysis/memory/bindings.h"

namespace stepscope {
namespace {

// Blocks from this many earlier steps must be alive: a loop carries one over, and prefetching two.
constexpr std::size_t kGenerations = 3;
// A block that is replaced by a larger one, as by torch.cat, must have grown in this many steps in a row.
constexpr std::size_t kRises = 7;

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

  std::uint64_t bytes_of(const GroupKey& key) const {
    const auto pile = piles.find(key);
    return pile != piles.end() ? pile->second.group.bytes : 0;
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
  GrowthFinder(const History& history, const RunMemory& memory) : history_(history), memory_(memory) {
    for (const StepMemoryPtr& part : memory.steps) {
      const bool finished = part->step >= 0 && part->step < std::ssize(history.steps);
      if (finished && part->complete && part->time == history.steps[part->step].time)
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

  std::optional<GrowthGroup> piling_up(const GroupKey& key, const Pile& pile) {
    const auto newest = pile.bytes_by_step.rbegin();
    const bool has_fresh = newest->first == steps_.back();
    if (pile.bytes_by_step.size() < kGenerations + (has_fresh ? 1 : 0)) return std::nullopt;
    // A window over the last few steps lets an old block go for each new one.
    const Survivors& before = survivors_at(std::next(newest)->first);
    const auto earlier = before.piles.find(key);
    if (earlier != before.piles.end() && earlier->second.group.count >= pile.group.count) return std::nullopt;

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

  std::optional<GrowthGroup> swelling(const GroupKey& key, const Pile& pile) {
    // One that has blocks from earlier steps is a window that is still filling or full.
    if (steps_.size() <= kRises || pile.bytes_by_step.begin()->first != steps_.back()) return std::nullopt;
    const auto steps = std::span(steps_).last(kRises + 1);
    std::uint64_t bytes = pile.group.bytes;
    for (std::size_t i = kRises; i-- > 0;) {
      const std::uint64_t before = survivors_at(steps[i]).bytes_of(key);
      if (before >= std::exchange(bytes, before)) return std::nullopt;
    }
    GrowthGroup group = pile.group;
    group.first_step = steps.front();
    group.last_step = steps.back();
    group.bytes_per_step =
        static_cast<double>(group.bytes - bytes) / static_cast<double>(steps.back() - steps.front());
    return group;
  }

  const History& history_;
  const RunMemory& memory_;
  std::vector<std::int64_t> steps_;  // Finished, wholly detailed and complete.
  std::map<std::int64_t, Survivors> survivors_;
};

// Compares the lowest values of the last two quarters, which a passing rise does not move.
std::optional<double> live_bytes_trend(const AppendLog<Step>& steps) {
  const auto quarter = std::ssize(steps) / 4;
  if (quarter < 2) return std::nullopt;
  const auto lowest_before = [&](auto end) {
    std::optional<std::uint64_t> lowest;
    for (const Step& step : std::ranges::subrange(end - quarter, end)) {
      if (step.live_bytes && (!lowest || *step.live_bytes < *lowest)) lowest = step.live_bytes;
    }
    return lowest;
  };
  const std::optional<std::uint64_t> earlier = lowest_before(steps.end() - quarter);
  const std::optional<std::uint64_t> later = lowest_before(steps.end());
  if (!earlier || !later) return std::nullopt;
  return (static_cast<double>(*later) - static_cast<double>(*earlier)) / static_cast<double>(quarter);
}

}  // namespace

MemoryGrowth find_growth(const Process& process, const RunMemory& memory) {
  MemoryGrowth growth = GrowthFinder(process.history, memory).find();
  growth.live_bytes_per_step = live_bytes_trend(process.history.steps);
  return growth;
}

}  // namespace stepscope
