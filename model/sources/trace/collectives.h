// The collectives of a trace, from the arguments of its `record_param_comms` operators.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/format/distributed.h"
#include "model/sources/trace/event.h"
#include "model/store/time_range.h"

namespace stepscope::trace {

class Collectives {
 public:
  void add(const Event& event, TimeRange time, std::uint32_t row);  // Any event.

  std::vector<GroupDefinition> groups() const;
  // `threads` are those of the rows. Without torch's own numbers, each group's are counted from the first
  // here.
  std::vector<Collective> take(const std::vector<ThreadId>& threads);

 private:
  GroupId group_of(const Event& event);

  std::map<std::string, GroupDefinition> groups_;
  std::vector<Collective> calls_;  // `thread` holds the row.
};

}  // namespace stepscope::trace
