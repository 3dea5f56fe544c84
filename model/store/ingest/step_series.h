#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace stepscope {

// Writes logs of values that carry a step's number. Those of the open step show at once, and get another
// number if a step turns out to have ended before them.
template <typename Logs>
class StepSeries {
 public:
  using Key = Logs::key_type;
  using Value = Logs::mapped_type::Iterator::value_type;

  explicit StepSeries(Logs& logs) : logs_(logs) {}

  void add(const Key& key, std::int64_t time_ns, Value value) {
    auto& log = logs_[key];
    if (!log.empty()) value.step = std::max(value.step, log.back().step);
    log.push_back(std::move(value));
    unsettled_times_[key].push_back(time_ns);
  }

  // To call when steps have ended, the last of them at `settled_ns`.
  template <typename StepOf>
  void renumber(std::int64_t settled_ns, StepOf step_of) {
    for (auto& [key, times] : unsettled_times_) {
      auto& log = logs_[key];
      const std::size_t first = log.size() - times.size();
      std::vector<Value> tail(log.begin() + static_cast<std::ptrdiff_t>(first), log.end());
      bool changed = false;
      std::int64_t step = first > 0 ? log[first - 1].step : 0;
      for (std::size_t i = 0; i < tail.size(); ++i) {
        step = std::max(step, step_of(times[i]));
        changed = std::exchange(tail[i].step, step) != step || changed;
      }
      if (changed) {
        log.truncate(first);
        for (Value& value : tail) log.push_back(std::move(value));
      }
      times.erase(times.begin(),
                  std::ranges::find_if(times, [&](std::int64_t time_ns) { return time_ns > settled_ns; }));
    }
    std::erase_if(unsettled_times_, [](const auto& entry) { return entry.second.empty(); });
  }

  void move_all_to_step_zero() {
    for (auto& [key, log] : logs_) {
      for (Value value : std::exchange(log, {})) {
        value.step = 0;
        log.push_back(std::move(value));
      }
    }
  }

  // To call when the oldest entries of the logs may have gone.
  void follow_logs() {
    for (auto& [key, times] : unsettled_times_) {
      const std::size_t size = logs_[key].size();
      if (times.size() > size) times.erase(times.begin(), times.end() - static_cast<std::ptrdiff_t>(size));
    }
  }

  // Calls `visit(key, value, time_ns)` for each entry, with no time for those whose step is certain.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [key, log] : logs_) {
      const auto times = unsettled_times_.find(key);
      const std::size_t settled = log.size() - (times != unsettled_times_.end() ? times->second.size() : 0);
      for (std::size_t index = 0; index < log.size(); ++index)
        visit(key, log[index],
              index < settled ? std::nullopt : std::optional(times->second[index - settled]));
    }
  }

  void add_settled(const Key& key, Value value) {
    auto& log = logs_[key];
    if (!log.empty()) value.step = std::max(value.step, log.back().step);
    log.push_back(std::move(value));
  }

 private:
  Logs& logs_;
  std::map<Key, std::vector<std::int64_t>> unsettled_times_;  // Of the last entries of each log.
};

}  // namespace stepscope
