// The pieces of a table that every operator consults, where a mutex and malloc cost more than the lookup.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace stepscope {

// For sections of a few dozen nanoseconds.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() {
    do {
      while (held_.load(std::memory_order_relaxed)) std::this_thread::yield();
    } while (held_.exchange(true, std::memory_order_acquire));
  }

  std::atomic<bool> held_{false};
};

// A hash whose top bits are good.
template <typename Address>
std::uint64_t spread(Address address) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return std::bit_cast<std::uint64_t>(address) * kGoldenRatio;
}

// Open addressing in one array, so that a lookup touches one cache line and an insertion allocates nothing.
// The address is a pointer or an ID. A null one is never held.
template <typename Address, typename Value>
class AddressMap {
 public:
  std::size_t size() const { return size_; }

  // Valid until the map next changes.
  Value* find(Address address) {
    Entry& entry = entries_[place_of(address)];
    return entry.address != Address{} ? &entry.value : nullptr;
  }

  // Adds Value{} if the address is new. It must not be null.
  Value& operator[](Address address) {
    if (size_ * kSparseness > mask_) [[unlikely]]
      grow();
    Entry& entry = entries_[place_of(address)];
    if (entry.address == Address{}) {
      entry.address = address;
      ++size_;
    }
    return entry.value;
  }

  std::optional<Value> take(Address address) {
    std::size_t hole = place_of(address);
    if (entries_[hole].address == Address{}) return std::nullopt;
    std::optional<Value> taken = std::move(entries_[hole].value);
    // Whatever had to go past this place moves back, so that no search ends early.
    for (std::size_t at = (hole + 1) & mask_; entries_[at].address != Address{}; at = (at + 1) & mask_) {
      if (((at - home_of(entries_[at].address)) & mask_) < ((at - hole) & mask_)) continue;
      entries_[hole] = std::move(entries_[at]);
      hole = at;
    }
    entries_[hole] = {};
    --size_;
    return taken;
  }

  // `visit(address, value)` must not change the map.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) {
      if (entry.address != Address{}) visit(entry.address, entry.value);
    }
  }

 private:
  struct Entry {
    Address address{};
    Value value{};
  };

  static constexpr std::size_t kSparseness = 3;  // Places for each entry, at least.
  static constexpr std::size_t kFirstPlaces = 64;

  std::size_t home_of(Address address) const { return spread(address) >> shift_; }

  // Where the address is, or else the free place where it belongs.
  std::size_t place_of(Address address) const {
    std::size_t at = home_of(address);
    while (entries_[at].address != address && entries_[at].address != Address{}) at = (at + 1) & mask_;
    return at;
  }

  [[gnu::noinline]] void grow() {
    std::vector<Entry> before = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
    mask_ = entries_.size() - 1;
    --shift_;
    for (Entry& entry : before) {
      if (entry.address != Address{}) entries_[place_of(entry.address)] = std::move(entry);
    }
  }

  std::vector<Entry> entries_ = std::vector<Entry>(kFirstPlaces);
  std::size_t mask_ = kFirstPlaces - 1;
  int shift_ = std::countl_zero(std::uint64_t{kFirstPlaces - 1});
  std::size_t size_ = 0;
};

}  // namespace stepscope
