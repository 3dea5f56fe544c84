// A list whose copies are cheap and stay as they were while the original grows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "model/format/index_iterator.h"

namespace stepscope {

// Copies share blocks. Only the original may be appended to: it writes past the end that any copy knows,
// so readers need no lock.
template <typename T, std::size_t kBlockSize = 256>
class AppendLog {
  struct Reach {
    const AppendLog* log = nullptr;
    const T& operator()(std::size_t index) const { return (*log)[index]; }
  };

 public:
  using Iterator = IndexIterator<const T, Reach>;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](std::size_t index) const { return blocks_[index / kBlockSize][index % kBlockSize]; }
  const T& front() const { return (*this)[0]; }
  const T& back() const { return (*this)[size_ - 1]; }
  Iterator begin() const { return {{this}, 0}; }
  Iterator end() const { return {{this}, size_}; }

  // How many leading entries are surely as in `earlier`, a copy that still exists.
  std::size_t unchanged_since(const AppendLog& earlier) const {
    const std::size_t common = std::min(size_, earlier.size_);
    if (blocks_ == earlier.blocks_) return common;
    std::size_t index = 0;
    while (index < common && &(*this)[index] == &earlier[index]) index += kBlockSize;
    return std::min(index, common);
  }

  void push_back(T value) {
    if (size_ % kBlockSize == 0) {
      if (block_count() == capacity_) copy_directory();
      blocks_[block_count()] = std::make_shared<T[]>(kBlockSize);
    }
    blocks_[size_ / kBlockSize][size_ % kBlockSize] = std::move(value);
    ++size_;
  }

  // These two leave copies as they were, at the price of a block and the directory: for rare corrections.
  void replace(std::size_t index, T value) {
    copy_directory();
    copy_block(index / kBlockSize);
    blocks_[index / kBlockSize][index % kBlockSize] = std::move(value);
  }
  void truncate(std::size_t size) {
    size_ = size;
    copy_directory();
    if (size_ % kBlockSize != 0) copy_block(size_ / kBlockSize);
  }
  // Asks about each entry once, in order. If any goes, those that stay move to new blocks.
  template <typename Predicate>
  void keep_if(Predicate keeps) {
    std::size_t index = 0;
    while (index < size_ && keeps((*this)[index])) ++index;
    if (index == size_) return;
    AppendLog kept;
    for (std::size_t earlier = 0; earlier < index; ++earlier) kept.push_back((*this)[earlier]);
    while (++index < size_) {
      if (keeps((*this)[index])) kept.push_back((*this)[index]);
    }
    *this = std::move(kept);
  }

 private:
  using Block = std::shared_ptr<T[]>;

  std::size_t block_count() const { return (size_ + kBlockSize - 1) / kBlockSize; }

  void copy_directory() {
    capacity_ = (2 * block_count()) + 1;
    auto copy = std::make_shared<Block[]>(capacity_);
    std::copy_n(blocks_.get(), block_count(), copy.get());
    blocks_ = std::move(copy);
  }

  void copy_block(std::size_t block) {
    auto copy = std::make_shared<T[]>(kBlockSize);
    std::copy_n(blocks_[block].get(), kBlockSize, copy.get());
    blocks_[block] = std::move(copy);
  }

  std::shared_ptr<Block[]> blocks_;
  std::size_t capacity_ = 0;
  std::size_t size_ = 0;
};

}  // namespace stepscope
