#pragma once

#include <stop_token>
#include <string>

#include "capture/retention/allowance.h"

namespace stepscope {

// A stream that is being made smaller, by its own process or another. Whoever writes or removes a file
// updates `files`.
struct StreamOnDisk {
  std::string folder;
  StreamId id{};
  StreamFiles files;
  Allowance allowance;
  std::stop_token stop;
};

}  // namespace stepscope
