// The pieces of a table that every operator consults, where a mutex and malloc cost more than the lookup.
#pragma once

#include <atomic>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace stepscope {

// For sections of a few dozen nanoseconds.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) {
      while (held_.load(std::memory_order_relaxed)) std::this_thread::yield();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

// Reuses the nodes of erased entries.
template <typename Address, typename Value>
class AddressMap {
 public:
  using Entries = std::unordered_map<Address, Value>;

  const Entries& entries() const { return entries_; }

  // The address must not be in the map.
  void insert(Address address, const Value& value) {
    if (spare_.empty()) return void(entries_.emplace(address, value));
    spare_.back().key() = address;
    spare_.back().mapped() = value;
    entries_.insert(std::move(spare_.back()));
    spare_.pop_back();
  }

  Entries::const_iterator erase(Entries::const_iterator entry) {
    spare_.push_back(entries_.extract(entry++));
    return entry;
  }

 private:
  Entries entries_;
  std::vector<typename Entries::node_type> spare_;
};

}  // namespace stepscope
