#pragma once

#include <cstdint>
#include <map>

namespace stepscope {

// A set of sequence numbers, kept as ranges so that an unbroken run of any length costs one entry.
class SequenceSet {
 public:
  using Ranges = std::map<std::uint64_t, std::uint64_t>;  // From begin to end, which is not included.

  void insert(std::uint64_t sequence) { insert(sequence, sequence + 1); }
  void insert(std::uint64_t begin, std::uint64_t end);

  // The lowest number not in the set that is at least `from`.
  std::uint64_t first_missing(std::uint64_t from = 0) const;
  bool contains(std::uint64_t sequence) const { return first_missing(sequence) != sequence; }
  std::uint64_t size() const;
  // One past the highest member.
  std::uint64_t end() const { return ranges_.empty() ? 0 : ranges_.rbegin()->second; }
  const Ranges& ranges() const { return ranges_; }

  bool operator==(const SequenceSet&) const = default;

 private:
  Ranges ranges_;
};

}  // namespace stepscope
