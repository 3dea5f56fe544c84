// One thread's operator names, found by content: PyTorch's names can be temporaries.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "capture/recorder/abi.h"

namespace stepscope {

class NameCache {
 public:
  const ss_name* find(const char* name, const char* overload) {
    // An operator's name nearly always lies where it did last time, which spares hashing it.
    const Entry*& guess = by_address_[reinterpret_cast<std::uintptr_t>(name) % by_address_.size()];
    if (guess != nullptr && guess->is(name, overload)) return &guess->ids;
    const auto entry = entries_.find(hash(name, overload));
    if (entry == entries_.end() || !entry->second.is(name, overload)) return nullptr;
    guess = &entry->second;
    return &guess->ids;
  }

  void insert(std::string_view name, std::string_view overload, ss_name ids) {
    if (entries_.size() >= kMaxEntries) *this = {};
    entries_[hash(name, overload)] = {std::string(name), std::string(overload), ids};
  }

 private:
  struct Entry {
    std::string name;
    std::string overload;
    ss_name ids;
    bool is(const char* other_name, const char* other_overload) const {
      return std::strcmp(name.c_str(), other_name) == 0 && std::strcmp(overload.c_str(), other_overload) == 0;
    }
  };

  static std::size_t hash(std::string_view name, std::string_view overload) {
    const std::hash<std::string_view> hasher;
    return hasher(name) + (overload.empty() ? 0 : 3 * hasher(overload));
  }

  static constexpr std::size_t kMaxEntries = 8192;
  std::unordered_map<std::size_t, Entry> entries_;
  std::array<const Entry*, 509> by_address_{};
};

}  // namespace stepscope
