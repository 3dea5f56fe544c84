// The recorder's tables are capped, and a capture says which of them filled up. Any thread.
#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/format/summary.h"

namespace stepscope {

class TableLimits {
 public:
  // Notes "more than MOST WHAT: OUTCOME", the first time.
  void reached(std::string_view what, std::uint64_t most, std::string_view outcome);
  void take(std::vector<Observation>& into);

 private:
  std::mutex mutex_;
  std::set<std::string, std::less<>> noted_;
  std::vector<Observation> waiting_;
};

}  // namespace stepscope
