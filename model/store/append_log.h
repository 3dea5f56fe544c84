// A list whose copies are cheap and stay as they were while the original grows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>

namespace stepscope {

// Copies share blocks. Only the original may be appended to: it writes past the end that any copy knows,
// so readers need no lock.
template <typename T, std::size_t kBlockSize = 256>
class AppendLog {
 public:
  class Iterator {
   public:
    using iterator_concept = std::random_access_iterator_tag;
    using iterator_category = std::random_access_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const AppendLog* log, difference_type index) : log_(log), index_(index) {}
    const T& operator*() const { return (*log_)[static_cast<std::size_t>(index_)]; }
    const T* operator->() const { return &**this; }
    const T& operator[](difference_type count) const { return *(*this + count); }
    Iterator& operator+=(difference_type count) { return *this = *this + count; }
    Iterator& operator-=(difference_type count) { return *this += -count; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return (*this += 1) - 1; }
    Iterator operator--(int) { return (*this -= 1) + 1; }
    friend Iterator operator+(Iterator at, difference_type count) { return {at.log_, at.index_ + count}; }
    friend Iterator operator+(difference_type count, Iterator at) { return at + count; }
    friend Iterator operator-(Iterator at, difference_type count) { return at + -count; }
    friend difference_type operator-(Iterator left, Iterator right) { return left.index_ - right.index_; }
    auto operator<=>(const Iterator&) const = default;

   private:
    const AppendLog* log_ = nullptr;
    difference_type index_ = 0;
  };

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](std::size_t index) const { return blocks_[index / kBlockSize][index % kBlockSize]; }
  const T& front() const { return (*this)[0]; }
  const T& back() const { return (*this)[size_ - 1]; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, static_cast<std::ptrdiff_t>(size_)}; }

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
