// A random-access iterator for containers that are made of blocks.
#pragma once

#include <compare>
#include <cstddef>
#include <iterator>
#include <type_traits>

namespace stepscope {

// `Reach` is a small value that gives the element at an index when called.
template <typename Element, typename Reach>
class IndexIterator {
 public:
  using iterator_category = std::random_access_iterator_tag;
  using value_type = std::remove_const_t<Element>;
  using difference_type = std::ptrdiff_t;
  using pointer = Element*;
  using reference = Element&;

  IndexIterator() = default;
  IndexIterator(Reach reach, std::size_t index) : reach_(reach), index_(index) {}
  Element& operator*() const { return reach_(index_); }
  Element* operator->() const { return &**this; }
  Element& operator[](difference_type count) const { return *(*this + count); }
  IndexIterator& operator+=(difference_type count) { return *this = *this + count; }
  IndexIterator& operator-=(difference_type count) { return *this += -count; }
  IndexIterator& operator++() { return *this += 1; }
  IndexIterator& operator--() { return *this -= 1; }
  IndexIterator operator++(int) { return (*this += 1) - 1; }
  IndexIterator operator--(int) { return (*this -= 1) + 1; }
  friend IndexIterator operator+(IndexIterator at, difference_type count) {
    return {at.reach_, at.index_ + count};
  }
  friend IndexIterator operator+(difference_type count, IndexIterator at) { return at + count; }
  friend IndexIterator operator-(IndexIterator at, difference_type count) { return at + -count; }
  friend difference_type operator-(IndexIterator left, IndexIterator right) {
    return static_cast<difference_type>(left.index_ - right.index_);
  }
  bool operator==(const IndexIterator& other) const { return index_ == other.index_; }
  std::strong_ordering operator<=>(const IndexIterator& other) const { return index_ <=> other.index_; }

 private:
  Reach reach_;
  std::size_t index_ = 0;
};

}  // namespace stepscope
