// A collective in words. Not yet printable().
#pragma once

#include <string>

#include "model/store/distributed.h"
#include "model/store/snapshot.h"

namespace stepscope {

std::string group_text(const Process& process, GroupId group);  // "0 (default_pg): 4 ranks, gloo"
std::string size_text(const Collective& call);                  // Empty for a barrier.
std::string outcome_text(const Collective& call);

}  // namespace stepscope
