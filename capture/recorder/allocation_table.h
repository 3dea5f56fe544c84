// The CPU allocations made since recording began that are still live. Any thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/format/ids.h"

namespace stepscope {

struct Allocation {
  AllocationId id{};
  const void* address = nullptr;
  std::uint64_t bytes = 0;
};

struct MemoryUse {
  std::uint64_t live_bytes = 0;
  std::uint64_t peak_bytes = 0;
};

// A deleter is told only the address, so sizes have to be remembered even in light steps.
class AllocationTable {
 public:
  Allocation add(const void* address, std::uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    Allocation& allocation = live_[address];
    use_.live_bytes += bytes - allocation.bytes;
    use_.peak_bytes = std::max(use_.peak_bytes, use_.live_bytes);
    return allocation = {AllocationId(++last_id_), address, bytes};
  }

  std::optional<Allocation> remove(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto node = live_.extract(address);
    if (node.empty()) return std::nullopt;
    use_.live_bytes -= node.mapped().bytes;
    return node.mapped();
  }

  std::vector<Allocation> live() {
    const std::lock_guard lock(mutex_);
    std::vector<Allocation> result;
    result.reserve(live_.size());
    for (const auto& entry : live_) result.push_back(entry.second);
    return result;
  }

  std::size_t size() {
    const std::lock_guard lock(mutex_);
    return live_.size();
  }

  // Starts a new peak.
  MemoryUse take_use() {
    const std::lock_guard lock(mutex_);
    return std::exchange(use_, {use_.live_bytes, use_.live_bytes});
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, Allocation> live_;
  MemoryUse use_;
  std::uint64_t last_id_ = 0;
};

}  // namespace stepscope
