#include "model/store/ingest/distributed_ingest.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "model/store/time_range.h"

namespace stepscope {
namespace {

// Twice this many may be held, at 64 bytes each.
constexpr std::size_t kCollectivesInAll = std::size_t{1} << 19;
constexpr std::size_t kFewestCollectivesEach = 4096;
constexpr std::size_t kMostOpen = 4096;
constexpr std::size_t kMostDefinitions = 4096;

// Scrambled, since every 2^n-th collective could always be the same one of a step.
int rarity_of(const Collective& call) { return std::countl_zero(call.sequence * 0x9e37'79b9'7f4a'7c15); }

template <typename Id, typename Definition>
void define(std::map<Id, Definition>& known, std::vector<Definition>& definitions) {
  for (Definition& definition : definitions) {
    const Id id = definition.id;
    if (id != Id::None && known.size() < kMostDefinitions) known[id] = std::move(definition);
  }
}

}  // namespace

std::size_t DistributedIngest::collectives_kept(std::size_t processes) {
  return std::max(kFewestCollectivesEach, kCollectivesInAll / std::max<std::size_t>(processes, 1));
}

void DistributedIngest::add(Definitions& definitions) {
  changed_ = changed_ || !definitions.groups.empty() || !definitions.placements.empty();
  define(state_.groups, definitions.groups);
  define(state_.placements, definitions.placements);
}

void DistributedIngest::add(const std::vector<Collective>& calls, std::size_t kept) {
  changed_ = changed_ || !calls.empty();
  for (Collective call : calls) {
    call.begin_ns = clamp_time(call.begin_ns);
    call.end_ns = std::max(call.begin_ns, clamp_time(call.end_ns));
    if (call.state == CollectiveState::Open) {
      if (open_.size() < kMostOpen) open_[call.number] = call;
      continue;
    }
    open_.erase(call.number);
    state_.collectives.push_back(call);
    if (call.state == CollectiveState::Completed && waits_for_all(call)) sample(call);
  }
  if (state_.collectives.size() <= 2 * kept) return;
  const std::size_t forgotten = state_.collectives.size() - kept;
  state_.forgotten_collectives += forgotten;
  const AppendLog<Collective> all = std::exchange(state_.collectives, {});
  for (std::size_t i = forgotten; i < all.size(); ++i) state_.collectives.push_back(all[i]);
}

void DistributedIngest::sample(const Collective& call) {
  if (rarity_of(call) < sample_bits_) return;
  state_.clock_samples.push_back(call);
  while (state_.clock_samples.size() > kMostClockSamples) {
    ++sample_bits_;
    const auto all = std::exchange(state_.clock_samples, {});
    for (const Collective& each : all) {
      if (rarity_of(each) >= sample_bits_) state_.clock_samples.push_back(each);
    }
  }
}

bool DistributedIngest::set(MissingShards missing) {
  MissingShards& known = state_.missing_shards;
  if (missing.readings == known.readings && missing.ranks == known.ranks) return false;
  known = std::move(missing);
  return changed_ = true;
}

std::shared_ptr<const Distributed> DistributedIngest::publish() {
  if (!std::exchange(changed_, false)) return published_;
  state_.open.clear();
  for (const Collective& call : std::views::values(open_)) state_.open.push_back(call);
  std::ranges::stable_sort(state_.open, {}, &Collective::begin_ns);
  published_ = std::make_shared<const Distributed>(state_);
  return published_;
}

}  // namespace stepscope
