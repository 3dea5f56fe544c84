#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace stepscope {

// Their median is not moved by the odd step that saved a checkpoint.
class RecentValues {
 public:
  void add(std::int64_t value) { values_[count_++ % values_.size()] = value; }
  std::size_t size() const { return std::min(count_, values_.size()); }

  std::int64_t median() const {  // 0 while there is none.
    auto sorted = values_;
    const auto middle = sorted.begin() + (size() / 2);
    std::nth_element(sorted.begin(), middle, sorted.begin() + size());
    return *middle;
  }

 private:
  std::array<std::int64_t, 32> values_{};
  std::size_t count_ = 0;
};

}  // namespace stepscope
