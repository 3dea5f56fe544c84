// When torch.compile was at work.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

struct Compilation {
  TimeRange time;
  std::string subject;        // A function's name, or "the backward pass".
  std::uint64_t earlier = 0;  // How often that was compiled before.
  StringId source{};          // Of the call that caused it.

  std::string verb() const { return earlier > 0 ? "Recompiling" : "Compiling"; }
  std::string title() const { return verb() + ' ' + subject; }
};

std::vector<Compilation> compilations_in(const History& history, TimeRange time);

}  // namespace stepscope
