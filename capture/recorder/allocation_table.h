// One allocator's allocations made since recording began that are still live. Any thread.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "capture/recorder/address_map.h"
#include "capture/recorder/nursery.h"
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
  explicit AllocationTable(std::uint64_t ids_above = 0) : last_id_(ids_above) {}

  Allocation add(const void* address, std::uint64_t bytes);
  std::optional<Allocation> remove(const void* address);

  // The same, but quicker, for the one thread that owns the nursery.
  Allocation add_as_owner(const void* address, std::uint64_t bytes);
  std::optional<Allocation> remove_as_owner(const void* address);

  bool contains(const void* address);
  std::vector<Allocation> live();  // By ID.
  std::size_t size() { return live().size(); }
  MemoryUse take_use();  // Starts a new peak.

  alignas(64) Nursery nursery;

 private:
  struct Held {
    AllocationId id{};
    std::uint64_t bytes = 0;
  };

  void make_room_for(const void* address);
  std::optional<Allocation> forget(const void* address);

  SpinLock lock_;
  AddressMap<const void*, Held> others_;
  std::uint64_t peak_bytes_ = 0;
  std::uint64_t last_id_;
};

}  // namespace stepscope
