// Quick ways to sort a frame's spans into lanes and totals.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "model/store/lane.h"
#include "model/store/totals.h"

namespace stepscope {

// A frame asks for the same few entries of a map over and over.
template <typename Value>
class RecentEntries {
 public:
  template <typename Find>
  Value& at(std::uint64_t key, Find find) {
    auto& [known, value] = entries_[(key * 0x9E3779B97F4A7C15U) >> (64 - kBits)];
    if (value == nullptr || known != key) std::tie(known, value) = std::pair(key, &find());
    return *value;
  }

 private:
  static constexpr unsigned kBits = 9;
  std::array<std::pair<std::uint64_t, Value*>, std::size_t{1} << kBits> entries_{};
};

template <typename Value>
class ByLane {
 public:
  Value& of(const Span& span) {
    const LaneKey key{span.thread, track_of(span.kind), span.depth};
    const std::uint64_t packed =
        (std::uint64_t{raw(key.thread)} << 32U) | (raw(key.track) << 16U) | key.depth;
    return recent_.at(packed, [&]() -> Value& { return all[key]; });
  }

  std::map<LaneKey, Value> all;

 private:
  RecentEntries<Value> recent_;
};

// As Totals::add(), and quicker for the two kinds that most spans are.
class TotalsAdder {
 public:
  explicit TotalsAdder(Totals& totals) : totals_(totals) {}

  void add(const Span& span) {
    const bool is_call = span.kind == SpanKind::RuntimeCall;
    if (span.kind != SpanKind::Operator && !is_call) return totals_.add(span);
    ++totals_.spans;
    const auto find = [&]() -> TimeTotal& {
      return (is_call ? totals_.runtime_calls : totals_.operators)[span.name];
    };
    recent_.at((std::uint64_t{raw(span.name)} * 2) + (is_call ? 1 : 0), find).add(span);
  }

 private:
  Totals& totals_;
  RecentEntries<TimeTotal> recent_;
};

// In the order in which an index stores them.
inline constexpr std::array kNamedTotals{&Totals::operators, &Totals::ranges, &Totals::kernels,
                                         &Totals::runtime_calls};

inline void add_totals(Totals& sum, const Totals& more) {
  add_saturating(sum.spans, more.spans);
  for (const auto named : kNamedTotals) {
    for (const auto& [name, total] : more.*named) {
      TimeTotal& into = (sum.*named)[name];
      add_saturating(into.count, total.count);
      add_saturating(into.total_ns, total.total_ns);
      add_saturating(into.self_ns, total.self_ns);
    }
  }
  for (const auto& [module, total] : more.modules) {
    ModuleTotal& into = sum.modules[module];
    add_saturating(into.calls, total.calls);
    add_saturating(into.forward_ns, total.forward_ns);
    add_saturating(into.backward_ns, total.backward_ns);
  }
}

inline void clamp_times(Span& span) {
  span.begin_ns = clamp_time(span.begin_ns);
  span.end_ns = std::max(span.begin_ns, clamp_time(span.end_ns));
  span.self_ns = std::clamp<std::int64_t>(span.self_ns, 0, span.duration_ns());
}

}  // namespace stepscope
