// Sums over spans. They are integers, so the order in which spans arrive makes no difference.
#pragma once

#include <cstdint>
#include <map>

#include "model/format/detail.h"

namespace stepscope {

struct TimeTotal {
  std::uint64_t count = 0;
  std::int64_t total_ns = 0;  // With children.
  std::int64_t self_ns = 0;
};

struct ModuleTotal {
  std::uint64_t calls = 0;
  std::int64_t forward_ns = 0;  // With submodules, as is backward_ns.
  std::int64_t backward_ns = 0;
};

struct Totals {
  std::uint64_t spans = 0;
  std::map<StringId, TimeTotal> operators;  // Backward nodes and their wrappers too.
  std::map<StringId, TimeTotal> ranges;
  std::map<ModuleId, ModuleTotal> modules;
};

}  // namespace stepscope
