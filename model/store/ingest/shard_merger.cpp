#include "model/store/ingest/shard_merger.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "model/store/clock_drift.h"
#include "model/store/ingest/shard_sums.h"

namespace stepscope {
namespace {

// Two runs can agree in launcher, ranks and turn. But no rank reads a gradient before its peers have started,
// which tells them apart if the hosts' wall clocks agree this well.
constexpr std::int64_t kWallClockSlackNs = 60'000'000'000;

using Ranks = std::vector<std::int32_t>;  // Ascending.

// Which shards a reading has. Nearly always the same as in the one before.
struct Layout {
  struct Row {
    ParameterId parameter{};
    PlacementId placement{};
    std::size_t rank_set = 0;
    std::size_t name = 0;
    std::uint64_t elements = 0;  // Of the whole parameter.
  };
  std::shared_ptr<const Structure> structure;
  std::vector<const Ranks*> rank_sets;
  std::vector<Row> rows;
};

struct Sums {
  std::map<std::size_t, ShardSums> by_name;
  std::set<std::int32_t> ranks;  // That have added theirs.
};

struct Held {
  StreamId stream{};
  GradientReading reading;  // Without its shards.
  std::shared_ptr<const Layout> layout;
  std::vector<std::shared_ptr<const Sums>> sums;  // For each rank set.
  std::size_t open_gatherings = 0;
  bool was_shown = false;
};

using Occasion = std::tuple<std::uint64_t, ReadPoint, const Ranks*, std::string>;  // Turn, point, ranks, job.

// The readings of one occasion.
struct Gathering {
  Occasion occasion;
  std::string clock;            // Of the first to come, as are the next two.
  std::int64_t started_ns = 0;  // By the wall clock.
  std::int64_t read_ns = 0;
  std::shared_ptr<Sums> sums = std::make_shared<Sums>();
  std::vector<std::shared_ptr<Held>> waiting;
  std::size_t rows = 0;
};

struct StreamState {
  std::map<ReadPoint, std::shared_ptr<const Layout>> layouts;
  std::set<std::pair<std::int64_t, Held*>> waiting;  // By time.
  std::size_t unshown = 0;
  std::uint64_t given_up = 0;
  std::set<std::int32_t> absent_ranks;
};

bool has_shard(const GradientReading& reading) {
  return std::ranges::any_of(reading.rows, &GradientRow::is_shard);
}

void add_absent_ranks(const Held& held, std::set<std::int32_t>& absent) {
  for (std::size_t i = 0; i < held.sums.size(); ++i)
    std::ranges::set_difference(*held.layout->rank_sets[i], held.sums[i]->ranks,
                                std::inserter(absent, absent.end()));
}

// Returns whether every shard was there.
bool add_whole_rows(const Held& held, GradientReading& reading) {
  bool is_whole = true;
  for (const Layout::Row& row : held.layout->rows) {
    GradientRow& whole = reading.rows.emplace_back(GradientRow{
        .parameter = row.parameter, .state = GradientState::Unreadable, .placement = row.placement});
    const ShardSums& sums = held.sums[row.rank_set]->by_name.at(row.name);
    if (sums.shards != held.layout->rank_sets[row.rank_set]->size() ||
        sums.statistics.count != row.elements) {
      is_whole = false;
      continue;
    }
    whole.state = GradientState::Measured;
    whole.statistics = sums.statistics;
    whole.histogram = sums.histogram;
  }
  return is_whole;
}

}  // namespace

class ShardMerger::Impl {
 public:
  explicit Impl(std::size_t most_rows) : most_rows_(most_rows) {}

  void hold(const Process& process, const Distributed& distributed, GradientReading reading) {
    const auto others = std::ranges::stable_partition(reading.rows, &GradientRow::is_shard);
    std::vector<GradientRow> shards(std::make_move_iterator(reading.rows.begin()),
                                    std::make_move_iterator(others.begin()));
    reading.rows.erase(reading.rows.begin(), others.begin());
    reading.rows.shrink_to_fit();
    reading.time_ns = clamp_time(reading.time_ns);

    StreamState& state = streams_[process.stream];
    std::shared_ptr<const Layout>& layout = state.layouts[reading.point];
    if (!layout || !describes(*layout, process.catalog, shards))
      layout = lay_out(process, distributed, shards);
    const auto held = std::make_shared<Held>(Held{process.stream, std::move(reading), layout});
    held->open_gatherings = layout->rank_sets.size();
    state.waiting.emplace(held->reading.time_ns, held.get());
    ++state.unshown;

    std::vector<Place> places;
    for (const Ranks* ranks : layout->rank_sets) {
      Gathering& gathering = places.emplace_back(gathering_for(process.info, held->reading, ranks))->second;
      gathering.sums->ranks.insert(process.info.rank.value_or(-1));
      gathering.waiting.push_back(held);
      held->sums.push_back(gathering.sums);
      count_rows(gathering, 1 + held->reading.rows.size());
    }
    for (std::size_t i = 0; i < shards.size(); ++i) {
      Gathering& gathering = places[layout->rows[i].rank_set]->second;
      const auto [sums, is_new] = gathering.sums->by_name.try_emplace(layout->rows[i].name);
      sums->second.add(shards[i]);
      if (is_new) count_rows(gathering, shards[i].histogram ? 3 : 1);
    }
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i]->second.sums->ranks.size() >= layout->rank_sets[i]->size()) close(places[i]);
    }
    while (rows_ > most_rows_) close(by_age_.begin());
  }

  void show_waiting() {
    for (auto& [stream, state] : streams_) {
      std::vector<GradientReading> shown;
      for (auto entry = state.waiting.rbegin(); state.unshown > 0; ++entry) {
        Held& held = *entry->second;
        if (std::exchange(held.was_shown, true)) continue;
        --state.unshown;
        add_whole_rows(held, shown.emplace_back(held.reading));
      }
      if (!shown.empty()) std::ranges::move(std::views::reverse(shown), std::back_inserter(ready_[stream]));
    }
  }

  Readings take_ready() { return std::exchange(ready_, {}); }

  MissingShards missing(StreamId stream, std::int64_t before_ns) const {
    const auto found = streams_.find(stream);
    if (found == streams_.end()) return {};
    const StreamState& state = found->second;
    std::set<std::int32_t> absent = state.absent_ranks;
    const auto recent = state.waiting.lower_bound({before_ns, nullptr});
    if (recent != state.waiting.begin()) {
      add_absent_ranks(*state.waiting.begin()->second, absent);
      add_absent_ranks(*std::prev(recent)->second, absent);
    }
    return {state.given_up + state.waiting.size() - std::distance(recent, state.waiting.end()),
            {absent.begin(), absent.end()}};
  }

 private:
  using Place = std::multimap<std::int64_t, Gathering>::iterator;

  static bool describes(const Layout& layout, const Catalog& catalog,
                        const std::vector<GradientRow>& shards) {
    return layout.structure == catalog.structure &&
           std::ranges::equal(layout.rows, shards, [](const Layout::Row& row, const GradientRow& shard) {
             return row.parameter == shard.parameter && row.placement == shard.placement;
           });
  }

  std::shared_ptr<const Layout> lay_out(const Process& process, const Distributed& distributed,
                                        const std::vector<GradientRow>& shards) {
    auto layout = std::make_shared<Layout>(Layout{process.catalog.structure});
    std::map<PlacementId, std::size_t> set_of;
    for (const GradientRow& shard : shards) {
      if (!set_of.contains(shard.placement)) {
        const Ranks* ranks = shard_ranks(process.info, distributed.placement(shard.placement));
        const auto known = std::ranges::find(layout->rank_sets, ranks);
        set_of[shard.placement] = known - layout->rank_sets.begin();
        if (known == layout->rank_sets.end()) layout->rank_sets.push_back(ranks);
      }
      const ParameterDefinition* parameter = process.catalog.parameter(shard.parameter);
      const ModuleDefinition* owner = parameter && !parameter->attributes.empty()
                                          ? process.catalog.module(parameter->attributes.front().module)
                                          : nullptr;
      const std::string name =
          (owner ? owner->model : "") + ':' + process.catalog.parameter_path(shard.parameter);
      layout->rows.push_back({shard.parameter, shard.placement, set_of[shard.placement],
                              names_.try_emplace(name, names_.size()).first->second,
                              process.catalog.element_count(parameter ? parameter->spec : SpecId::None)});
    }
    return layout;
  }

  // Empty, which no sums can satisfy, if the definitions are lost or make no sense.
  const Ranks* shard_ranks(const ProcessInfo& info, const PlacementDefinition* placement) {
    std::set<std::int32_t> ranks;
    if (placement) ranks.insert(placement->shard_ranks.begin(), placement->shard_ranks.end());
    if (!info.rank || !ranks.contains(*info.rank)) ranks.clear();
    return &*rank_sets_.emplace(ranks.begin(), ranks.end()).first;
  }

  Place gathering_for(const ProcessInfo& info, const GradientReading& reading, const Ranks* ranks) {
    Occasion occasion{reading.turn, reading.point, ranks, info.job};
    const std::int64_t started_ns = clamp_offset(info.wall_clock_ns);
    const std::int64_t read_ns = started_ns + clamp_offset(reading.time_ns - info.begin_ns);
    Place nearest = by_age_.end();
    const auto distance_ns = [&](Place place) { return std::abs((place->first / 2) - (read_ns / 2)); };
    const auto [first, last] = by_occasion_.equal_range(occasion);
    for (auto candidate = first; candidate != last; ++candidate) {
      const Gathering& other = candidate->second->second;
      const std::int64_t slack_ns = !info.clock.empty() && info.clock == other.clock ? 0 : kWallClockSlackNs;
      const bool fits = !other.sums->ranks.contains(info.rank.value_or(-1)) &&
                        read_ns + slack_ns >= other.started_ns && other.read_ns + slack_ns >= started_ns;
      if (fits && (nearest == by_age_.end() || distance_ns(candidate->second) < distance_ns(nearest)))
        nearest = candidate->second;
    }
    if (nearest != by_age_.end()) return nearest;
    const auto place = by_age_.emplace(read_ns, Gathering{occasion, info.clock, started_ns, read_ns});
    by_occasion_.emplace(std::move(occasion), place);
    return place;
  }

  void count_rows(Gathering& gathering, std::size_t rows) {
    gathering.rows += rows;
    rows_ += rows;
  }

  void close(Place place) {
    for (const std::shared_ptr<Held>& held : place->second.waiting) {
      if (--held->open_gatherings == 0) release(*held);
    }
    rows_ -= place->second.rows;
    auto entry = by_occasion_.lower_bound(place->second.occasion);
    while (entry->second != place) ++entry;
    by_occasion_.erase(entry);
    by_age_.erase(place);
  }

  void release(Held& held) {
    StreamState& state = streams_[held.stream];
    state.waiting.erase({held.reading.time_ns, &held});
    if (!held.was_shown) --state.unshown;
    if (add_whole_rows(held, ready_[held.stream].emplace_back(std::move(held.reading)))) return;
    ++state.given_up;
    add_absent_ranks(held, state.absent_ranks);
  }

  const std::size_t most_rows_;
  std::size_t rows_ = 0;
  std::map<std::string, std::size_t> names_;
  std::set<Ranks> rank_sets_;
  std::map<StreamId, StreamState> streams_;
  std::multimap<std::int64_t, Gathering> by_age_;  // By `read_ns`.
  std::multimap<Occasion, Place> by_occasion_;
  Readings ready_;
};

ShardMerger::ShardMerger(std::size_t most_rows) : impl_(std::make_unique<Impl>(most_rows)) {}
ShardMerger::~ShardMerger() = default;

bool ShardMerger::has_shards(const Summary& summary) {
  return std::ranges::any_of(summary.gradients, has_shard) ||
         std::ranges::any_of(summary.late_gradients, has_shard);
}

void ShardMerger::hold(const Process& process, const Distributed& distributed, Summary& summary) {
  for (std::vector<GradientReading>* readings : {&summary.gradients, &summary.late_gradients}) {
    for (GradientReading& reading : std::exchange(*readings, {})) {
      if (has_shard(reading)) {
        impl_->hold(process, distributed, std::move(reading));
      } else {
        readings->push_back(std::move(reading));
      }
    }
  }
}

void ShardMerger::show_waiting() { impl_->show_waiting(); }
ShardMerger::Readings ShardMerger::take_ready() { return impl_->take_ready(); }

MissingShards ShardMerger::missing(StreamId stream, std::int64_t before_ns) const {
  return impl_->missing(stream, before_ns);
}

}  // namespace stepscope
