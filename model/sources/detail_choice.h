// Which processes of a live run are asked for their detail. Any thread may use it.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "model/format/ids.h"

namespace stepscope {

class DetailChoice {
 public:
  // Those in both lists are wanted. Those that only an earlier choice named are not.
  void choose(std::span<const StreamId> wanted, std::span<const StreamId> unwanted) {
    const std::scoped_lock lock(mutex_);
    for (auto& [stream, is_wanted] : choices_) is_wanted = false;
    for (const StreamId stream : unwanted) choices_[stream] = false;
    for (const StreamId stream : wanted) choices_[stream] = true;
  }

  // Of the streams that no choice has named, the first few that are asked about are wanted: a process without
  // steps shows only through its detail.
  bool wants(StreamId stream) {
    const std::scoped_lock lock(mutex_);
    if (const auto chosen = choices_.find(stream); chosen != choices_.end()) return chosen->second;
    if (first_.size() < kFirstStreams) first_.insert(stream);
    return first_.contains(stream);
  }

 private:
  static constexpr std::size_t kFirstStreams = 8;

  std::mutex mutex_;
  std::map<StreamId, bool> choices_;
  std::set<StreamId> first_;
};

}  // namespace stepscope
