// The spans and allocations of some Detail frames.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "model/store/snapshot.h"

namespace stepscope {

// Copies are cheap and stay as they were. Only the original may be added to.
struct PageContent {
  std::map<LaneKey, Lane> lanes;
  AllocationLog allocations;
  std::map<std::int32_t, AllocationLog> device_allocations;
  bool is_intact = true;  // False if some frames could not be read again.

  // Adds the spans to `totals` too, unless it is null. Returns how many made no sense and were left out.
  std::uint64_t add(Detail&& detail, Totals* totals);
};

using PageContentPtr = std::shared_ptr<const PageContent>;

// Replaces the process's lanes and allocation logs. Those that it had stay, though they may be empty.
void join_contents(std::span<const PageContent* const> contents, Process& process);

}  // namespace stepscope
