// A queue that gives its memory back as it is used up, so that the store can grow into it.
// A std::deque's blocks are too small for that: those of different queues interleave and leave only crumbs.
#pragma once

#include <cstddef>
#include <vector>

#include "model/format/index_iterator.h"

namespace stepscope::trace {

template <typename T>
class BlockQueue {
  static constexpr std::size_t kBlockSize = 2048;
  using Block = std::vector<T>;

  template <typename Blocks>
  struct Reach {
    Blocks* blocks = nullptr;
    auto& operator()(std::size_t index) const { return blocks[index / kBlockSize][index % kBlockSize]; }
  };
  template <typename Value, typename Blocks>
  using Iterator = IndexIterator<Value, Reach<Blocks>>;

 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  const T& front() const { return *begin(); }
  const T& operator[](std::size_t index) const { return begin()[index]; }
  Iterator<T, Block> begin() { return {{blocks_.data()}, begin_}; }
  Iterator<T, Block> end() { return {{blocks_.data()}, end_}; }
  Iterator<const T, const Block> begin() const { return {{blocks_.data()}, begin_}; }
  Iterator<const T, const Block> end() const { return {{blocks_.data()}, end_}; }

  void push_back(const T& value) {
    // The first block grows as it fills, since many queues stay short.
    if (end_ % kBlockSize == 0) blocks_.emplace_back().reserve(end_ == 0 ? 0 : kBlockSize);
    blocks_.back().push_back(value);
    ++end_;
  }

  void pop_front() {
    if (++begin_ % kBlockSize == 0) blocks_[(begin_ / kBlockSize) - 1] = Block();
  }

 private:
  std::vector<Block> blocks_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace stepscope::trace
