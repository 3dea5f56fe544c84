#include "capture/recorder/allocation_table.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace stepscope {
namespace {

constexpr std::uint64_t kIdsTakenAtOnce = 4096;

}  // namespace

Allocation AllocationTable::add(const void* address, std::uint64_t bytes) {
  if (address == nullptr) return {};
  const std::lock_guard lock(lock_);
  forget(address);  // In case its free went unseen.
  const auto id = AllocationId(++last_id_);
  others_[address] = {id, bytes};
  Nursery::add_to(nursery.locked_bytes_, bytes);
  peak_bytes_ = std::max(peak_bytes_, nursery.live_bytes());
  return {id, address, bytes};
}

std::optional<Allocation> AllocationTable::remove(const void* address) {
  if (address == nullptr) return std::nullopt;
  const std::lock_guard lock(lock_);
  return forget(address);
}

Allocation AllocationTable::add_as_owner(const void* address, std::uint64_t bytes) {
  while (!nursery.try_add(address, bytes)) make_room_for(address);
  return {AllocationId{nursery.last_id_}, address, bytes};
}

std::optional<Allocation> AllocationTable::remove_as_owner(const void* address) {
  if (!nursery.try_remove(address)) return remove(address);
  const Nursery::Place& emptied = nursery.place_of(address);
  return Allocation{emptied.id, address, emptied.bytes};
}

std::optional<Allocation> AllocationTable::forget(const void* address) {
  if (Nursery::Place& place = nursery.place_of(address); place.address == address) {
    const Allocation held{place.id, address, place.bytes};
    Nursery::empty(place, nursery.locked_bytes_);
    return held;
  }
  const std::optional<Held> held = others_.take(address);
  if (!held) return std::nullopt;
  Nursery::add_to(nursery.locked_bytes_, -held->bytes);
  return Allocation{held->id, address, held->bytes};
}

void AllocationTable::make_room_for(const void* address) {
  const std::lock_guard lock(lock_);
  if (nursery.last_id_ == nursery.id_limit_) {
    nursery.last_id_ = last_id_;
    nursery.id_limit_ = last_id_ += kIdsTakenAtOnce;
  }
  Nursery::Place& place = nursery.place_of(address);
  if (place.address == nullptr) return;
  const Held freed_unseen = std::exchange(others_[place.address], {place.id, place.bytes});
  Nursery::add_to(nursery.locked_bytes_, -freed_unseen.bytes);
  place.address.store(nullptr, std::memory_order_release);
}

bool AllocationTable::contains(const void* address) {
  const std::lock_guard lock(lock_);
  return others_.find(address) != nullptr || nursery.place_of(address).address == address;
}

std::vector<Allocation> AllocationTable::live() {
  std::vector<Allocation> result;
  {
    const std::lock_guard lock(lock_);
    result.reserve(others_.size() + nursery.places_.size());
    others_.for_each(
        [&](const void* address, Held held) { result.push_back({held.id, address, held.bytes}); });
    for (const Nursery::Place& place : nursery.places_) {
      const Allocation held{place.id, place.address, place.bytes};
      // The owner may have put another block there meanwhile.
      if (held.address != nullptr && place.id == held.id) result.push_back(held);
    }
  }
  std::ranges::sort(result, {}, &Allocation::id);
  return result;
}

MemoryUse AllocationTable::take_use() {
  const std::lock_guard lock(lock_);
  const std::uint64_t live = nursery.live_bytes();
  return {live, std::max({live, std::exchange(peak_bytes_, live), nursery.peak_bytes_.exchange(live)})};
}

}  // namespace stepscope
