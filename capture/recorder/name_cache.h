// One thread's operator names, found by content: PyTorch's names can be temporaries.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "capture/recorder/abi.h"

namespace stepscope {

class NameCache {
 public:
  const ss_name* find(std::string_view name, std::string_view overload) const {
    const auto entry = entries_.find(hash(name, overload));
    if (entry == entries_.end() || entry->second.name != name || entry->second.overload != overload) {
      return nullptr;
    }
    return &entry->second.ids;
  }

  void insert(std::string_view name, std::string_view overload, ss_name ids) {
    if (entries_.size() >= kMaxEntries) entries_.clear();
    entries_[hash(name, overload)] = {std::string(name), std::string(overload), ids};
  }

 private:
  struct Entry {
    std::string name;
    std::string overload;
    ss_name ids;
  };

  static std::size_t hash(std::string_view name, std::string_view overload) {
    const std::hash<std::string_view> hasher;
    return hasher(name) + (overload.empty() ? 0 : 3 * hasher(overload));
  }

  static constexpr std::size_t kMaxEntries = 8192;
  std::unordered_map<std::size_t, Entry> entries_;
};

}  // namespace stepscope
