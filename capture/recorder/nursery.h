// The newest allocations of one thread, its owner. Nearly all blocks are freed at once, by the thread that
// made them, and for those it takes no lock: only the owner fills a place, and only an empty one. The rest is
// AllocationTable's business.
//
// The shim compiles this too, since a call into the core for each allocation would cost as much again.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "capture/recorder/address_map.h"
#include "model/format/ids.h"

namespace stepscope {

class Nursery {
 public:
  // These two are for the owner. Where they return false they have done nothing, and the table must be told.
  bool try_add(const void* address, std::uint64_t bytes) {
    Place& place = place_of(address);
    if (place.address.load(kAcquire) != nullptr || last_id_ == id_limit_) [[unlikely]]
      return false;
    place.id.store(AllocationId(++last_id_), kRelease);
    place.bytes.store(bytes, kRelease);
    place.address.store(address, kRelease);
    const std::uint64_t live = add_to(owner_bytes_, bytes) + locked_bytes_.load(kAcquire);
    const std::uint64_t peak = peak_bytes_.load(kAcquire);
    if (live > peak) [[unlikely]]
      peak_bytes_.store(live, kRelease);
    return true;
  }

  bool try_remove(const void* address) {
    Place& place = place_of(address);
    if (place.address.load(kAcquire) != address || address == nullptr) [[unlikely]]
      return false;
    empty(place, owner_bytes_);
    return true;
  }

  bool has_unreported = false;  // The owner's note that it added blocks for which no event was written.

 private:
  friend class AllocationTable;

  static constexpr auto kAcquire = std::memory_order_acquire;
  static constexpr auto kRelease = std::memory_order_release;
  static constexpr int kPlaceBits = 9;

  // Emptied by whoever frees its block, or by the owner to make room. Others hold the table's lock.
  struct alignas(32) Place {
    std::atomic<const void*> address{nullptr};
    std::atomic<AllocationId> id{};
    std::atomic<std::uint64_t> bytes{0};
  };

  static std::uint64_t add_to(std::atomic<std::uint64_t>& count, std::uint64_t bytes) {
    const std::uint64_t sum = count.load(kAcquire) + bytes;
    count.store(sum, kRelease);
    return sum;
  }

  static void empty(Place& place, std::atomic<std::uint64_t>& count) {
    add_to(count, -place.bytes.load(kAcquire));
    place.address.store(nullptr, kRelease);
  }

  Place& place_of(const void* address) { return places_[spread(address) >> (64 - kPlaceBits)]; }
  std::uint64_t live_bytes() const { return owner_bytes_.load(kAcquire) + locked_bytes_.load(kAcquire); }

  std::uint64_t last_id_ = 0;
  std::uint64_t id_limit_ = 0;
  // The table's live bytes are the sum of these two, so that each has one writer. Either may wrap around.
  std::atomic<std::uint64_t> owner_bytes_{0};
  std::atomic<std::uint64_t> locked_bytes_{0};
  std::atomic<std::uint64_t> peak_bytes_{0};  // That the owner has seen.
  alignas(64) std::array<Place, std::size_t{1} << kPlaceBits> places_;
};

// How the thread that began the recording finds its nursery. It keeps its recorder, and so the nursery,
// alive.
class NurseryLink {
 public:
  // Null on any other thread.
  Nursery* of_this_thread() const {
    Nursery* nursery = nursery_.load(std::memory_order_acquire);  // First: a new one comes after cut().
    return thread_.load(std::memory_order_acquire) == __builtin_thread_pointer() ? nursery : nullptr;
  }

  void lead_this_thread_to(Nursery& nursery) {
    cut();
    nursery_ = &nursery;
    thread_ = __builtin_thread_pointer();
  }
  void cut() { thread_ = nullptr; }
  void cut_for_this_thread() {
    const void* own = __builtin_thread_pointer();
    thread_.compare_exchange_strong(own, nullptr);
  }

 private:
  std::atomic<Nursery*> nursery_{nullptr};
  std::atomic<const void*> thread_{nullptr};
};

}  // namespace stepscope

extern "C" __attribute__((visibility("default"))) stepscope::NurseryLink ss_nursery_link;  // In the core.
