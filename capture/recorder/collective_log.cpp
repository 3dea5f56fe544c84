#include "capture/recorder/collective_log.h"

#include <algorithm>
#include <utility>

#include "capture/recorder/definition_table.h"

namespace stepscope {

GroupId CollectiveLog::find_group(std::string_view name, std::string_view backend) {
  const std::scoped_lock lock(mutex_);
  const auto counts = by_name_.find(name);
  if (counts == by_name_.end()) return GroupId::None;
  const auto group = std::ranges::find(counts->second.groups, backend, &Group::backend);
  return group == counts->second.groups.end() ? GroupId::None : group->id;
}

GroupId CollectiveLog::define_group(GroupDefinition group, std::uint64_t earlier_collectives) {
  const std::scoped_lock lock(mutex_);
  if (last_group_id_ == kMostGroups) return GroupId::None;
  const GroupId id{++last_group_id_};
  Counts& counts = by_name_.try_emplace(group.name, Counts{.collectives = earlier_collectives}).first->second;
  counts.groups.push_back({id, group.backend});
  by_id_[id] = &counts;
  group.id = id;
  if (generation_ > 1) group.name += '#' + std::to_string(generation_);
  definitions_.define(std::move(group));
  return id;
}

void CollectiveLog::forget_groups() {
  const std::scoped_lock lock(mutex_);
  if (!by_name_.empty()) ++generation_;
  by_id_.clear();
  by_name_.clear();
}

bool CollectiveLog::count(Collective& call) {
  const auto counts = by_id_.find(call.group);
  if (counts == by_id_.end()) return false;
  if (!is_point_to_point(call.kind)) {
    last_sequence_ = call.sequence = ++counts->second->collectives;
  } else if (call.peer >= 0) {
    call.sequence = ++counts->second->messages[{call.kind, call.peer}];
  }
  return true;
}

void CollectiveLog::skip(Collective call) {
  const std::scoped_lock lock(mutex_);
  count(call);
}

std::uint64_t CollectiveLog::begin(Collective call, bool runs_on_host) {
  const std::scoped_lock lock(mutex_);
  if (!count(call) || open_.size() >= kMostOpen) {
    ++dropped_;
    return 0;
  }
  // A receive may be posted long before its message is wanted.
  const bool is_busy = runs_on_host && !is_point_to_point(call.kind);
  if (is_busy) {
    add_busy_time(call.begin_ns);
    ++busy_calls_;
  }
  call.number = ++last_number_;
  open_[call.number] = {call, is_busy};
  return call.number;
}

void CollectiveLog::end(std::uint64_t number, CollectiveState state, std::int64_t end_ns) {
  const std::scoped_lock lock(mutex_);
  const auto entry = open_.extract(number);
  if (entry.empty()) return;
  OpenCall& open = entry.mapped();
  if (open.is_busy) {
    add_busy_time(end_ns);
    --busy_calls_;
  }
  open.call.state = state;
  open.call.end_ns = end_ns;
  if (ended_.size() < kMostWaiting || open.was_sent) return ended_.push_back(open.call);
  ++dropped_;
}

void CollectiveLog::add_busy_time(std::int64_t time_ns) {
  time_ns = std::max(time_ns, busy_counted_until_ns_);
  busy_ns_ = busy_ns_.value_or(0) + (busy_calls_ > 0 ? time_ns - busy_counted_until_ns_ : 0);
  busy_counted_until_ns_ = time_ns;
}

std::uint64_t CollectiveLog::last_sequence() {
  const std::scoped_lock lock(mutex_);
  return last_sequence_;
}

std::optional<std::int64_t> CollectiveLog::take_busy_ns(std::int64_t time_ns) {
  const std::scoped_lock lock(mutex_);
  if (!busy_ns_) return std::nullopt;
  add_busy_time(time_ns);
  return std::exchange(*busy_ns_, 0);
}

std::vector<Collective> CollectiveLog::take(std::int64_t time_ns, bool recording_ends) {
  std::unique_lock lock(mutex_);
  std::vector<Collective> calls = std::exchange(ended_, {});
  for (auto& [number, open] : open_) {
    if (!recording_ends && (open.was_sent || time_ns - open.call.begin_ns < kOpenAfterNs)) continue;
    open.was_sent = true;
    open.call.end_ns = std::max(time_ns, open.call.begin_ns);
    calls.push_back(open.call);
  }
  lock.unlock();
  std::ranges::stable_sort(calls, {}, &Collective::end_ns);
  return calls;
}

}  // namespace stepscope
